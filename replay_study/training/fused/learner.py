"""The fused learner: flat vectors of parameters, and the hand-tuned network over them."""

import math
from typing import Any

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, Ints, aligned_floats, compiled, inline
from replay_study.jit.arrays import copy_bytes
from replay_study.jit.lanes import LANES, broadcast, flush, fma, load, store, total
from replay_study.networks.description import Parameters
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Rows
from replay_study.training.fused.layer import CHUNK
from replay_study.training.fused.network import Network
from replay_study.training.fused.optimizers import OPTIMIZERS, Optimizer
from replay_study.training.learner import Batch, Learner, Query, are_finite


class FusedLearner(Learner):
    """A vector's first `size` floats are learned, and the target moves smoothly up to `blended`."""

    optimizer: Optimizer
    online: Floats
    target: Floats
    gradient: Floats
    size: int
    blended: int
    length: int
    max_grad_norm: float

    def __init__(self, config: RunConfig, blueprint: Blueprint, **fields: Any) -> None:
        limit = config.optimizer.max_grad_norm or 0.0
        super().__init__(blueprint, max_grad_norm=limit, **fields)
        self._config = config.optimizer

    @compiled
    def step(self, learning_rate: float) -> bool:
        return _descend(self, learning_rate)

    @compiled
    def measure_and_clip_gradient(self) -> None:
        """As `torch.nn.utils.clip_grad_norm_`."""
        gradient, squares, size = self.gradient, broadcast(0.0), self.size
        for at in range(0, size, LANES):
            squares = fma(load(gradient, at), load(gradient, at), squares)
        self.gradient_norm = math.sqrt(total(squares))
        factor = self.max_grad_norm / (self.gradient_norm + 1e-6)
        if self.max_grad_norm and factor < 1:
            for at in range(0, size, LANES):
                store(gradient, at, factor * load(gradient, at))

    @compiled
    def move_target(self, rate: float) -> None:
        online, target, blended = self.online, self.target, 0 if rate == 1 else self.blended
        for at in range(0, blended, LANES):
            old = load(target, at)
            store(target, at, flush(fma(rate, load(online, at) - old, old)))
        copy_bytes(target[blended:], online[blended:], 4 * (self.length - blended))

    def restart_optimizer(self) -> None:
        self.optimizer = OPTIMIZERS[self._config.name](self._config, self.size)


@inline
def _descend(learner: FusedLearner, learning_rate: float) -> bool:
    if learner.max_grad_norm or learner.measures_gradient:
        learner.measure_and_clip_gradient()
    return learner.optimizer.step(learner.online, learner.gradient, learning_rate)


class TunedLearner(FusedLearner):
    """For a plain built-in network, whose gradient comes from its layers."""

    network: Network
    chosen: Ints

    def __init__(self, config: RunConfig, blueprint: Blueprint) -> None:
        assert blueprint.description
        network = Network(blueprint.description, blueprint.encoding)
        super().__init__(
            config,
            blueprint,
            atoms=config.agent.atoms,
            chunk=CHUNK,
            network=network,
            online=network.pack(blueprint.draw()),
            target=aligned_floats(network.length),
            gradient=aligned_floats(network.length),
            size=network.size,
            blended=network.size,
            length=network.length,
            chosen=np.zeros(CHUNK, np.int32),
        )
        self.restart_optimizer()
        self.move_target(1.0)

    @compiled
    def evaluate(self, query: Query, by_target: bool) -> bool:
        vector, width = self.target if by_target else self.online, self.actions * self.pitch
        for first in range(0, query.size, CHUNK):
            rows = min(CHUNK, query.size - first)
            self.network.evaluate(vector, query, first, rows, query.outputs[first * width :])
        return are_finite(query.outputs, query.size * width)

    @compiled
    def forward(self, batch: Batch, first: int, rows: int) -> None:
        network, outputs = self.network, batch.outputs[first * self.pitch :]
        chosen, actions, slots = self.chosen, batch.actions, batch.slots[first:]
        for row in range(rows):
            chosen[row] = actions[slots[row]]
        network.body.forward(self.online, batch.observations, slots, rows)
        network.head.forward_chosen(self.online[network.head_at :], rows, chosen, outputs)

    @compiled
    def backward(self, batch: Batch, first: int, rows: int) -> None:
        network, slopes = self.network, batch.slopes[first * self.pitch :]
        if first == 0:
            network.prepare(self.online)
        network.backward(self.online, self.gradient, rows, self.chosen, slopes)

    @compiled
    def step(self, learning_rate: float) -> bool:
        network = self.network
        if network.is_mixed:  # A small network would notice the calls.
            network.settle_gradient(self.gradient)
        is_finite = _descend(self, learning_rate)
        if network.is_mixed:
            network.settle(self.online)
        return is_finite

    @compiled
    def move_target(self, rate: float) -> None:
        super().move_target(rate)
        if self.network.is_mixed:
            self.network.settle(self.target)

    def parameters(self) -> Parameters:
        return self.network.unpack(self.online)

    def load(self, parameters: Parameters) -> None:
        self.online[:] = self.network.pack(parameters)

    def clear_moments(self, name: str, mask: Any) -> None:
        for moments in self.optimizer.moments:
            moments[self.network.places[name][mask]] = 0

    def features(self, rows: Rows) -> list[Floats]:
        return self.network.features(self.online, rows)
