"""The fused learner: a fused network and an optimizer, over flat vectors of parameters."""

import math

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, Ints, aligned_floats, compiled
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
    network: Network
    reader: Network
    """Answers queries. It is a second network if they may come between forward and backward."""
    optimizer: Optimizer
    online: Floats
    target: Floats
    gradient: Floats
    max_grad_norm: float
    chosen: Ints

    def __init__(self, config: RunConfig, blueprint: Blueprint) -> None:
        self._config, learns_all = config.optimizer, config.agent.has_own_loss
        layout = blueprint.require_description("learner=fused"), blueprint.encoding, learns_all
        network = Network(*layout)
        super().__init__(
            config,
            blueprint,
            chunk=CHUNK,
            network=network,
            reader=Network(*layout) if learns_all else network,
            online=aligned_floats(network.length),
            target=aligned_floats(network.length),
            gradient=aligned_floats(network.length),
            max_grad_norm=config.optimizer.max_grad_norm or 0.0,
            chosen=np.zeros(CHUNK, np.int32),
        )
        self.restart(blueprint.draw())
        self.move_target(1.0)

    @compiled
    def evaluate(self, query: Query, by_target: bool) -> bool:
        vector, width = self.target if by_target else self.online, self.actions * self.pitch
        for first in range(0, query.size, CHUNK):
            rows = min(CHUNK, query.size - first)
            self.reader.evaluate(vector, query, first, rows, query.outputs[first * width :])
        return are_finite(query.outputs, query.size * width)

    @compiled
    def forward(self, batch: Batch, first: int, rows: int) -> None:
        network, outputs = self.network, batch.outputs[first * batch.width :]
        if self.learns_all:
            network.evaluate(self.online, batch, first, rows, outputs)
            return
        chosen, actions, slots = self.chosen, batch.actions, batch.slots[first:]
        for row in range(rows):
            chosen[row] = actions[slots[row]]
        network.body.forward(self.online, batch.observations, slots, rows)
        network.head.forward_chosen(self.online[network.head_at :], rows, chosen, outputs)

    @compiled
    def backward(self, batch: Batch, first: int, rows: int) -> None:
        network, slopes = self.network, batch.slopes[first * batch.width :]
        if first == 0:
            network.prepare(self.online)
        network.backward(self.online, self.gradient, rows, self.chosen, slopes)

    @compiled
    def step(self, learning_rate: float) -> bool:
        network = self.network
        if network.is_mixed or network.hole_count:  # A small network would notice the calls.
            network.settle_gradient(self.gradient)
        if self.max_grad_norm or self.measures_gradient:
            self.measure_and_clip_gradient()
        is_finite = self.optimizer.step(self.online, self.gradient, learning_rate)
        if network.is_mixed:
            network.settle(self.online)
        return is_finite

    @compiled
    def measure_and_clip_gradient(self) -> None:
        """As `torch.nn.utils.clip_grad_norm_`."""
        gradient, squares, size = self.gradient, broadcast(0.0), self.network.size
        for at in range(0, size, LANES):
            squares = fma(load(gradient, at), load(gradient, at), squares)
        self.gradient_norm = math.sqrt(total(squares))
        factor = self.max_grad_norm / (self.gradient_norm + 1e-6)
        if self.max_grad_norm and factor < 1:
            for at in range(0, size, LANES):
                store(gradient, at, factor * load(gradient, at))

    @compiled
    def move_target(self, rate: float) -> None:
        online, target = self.online, self.target
        if rate == 1:
            copy_bytes(target, online, 4 * self.network.length)
            return
        for at in range(0, self.network.size, LANES):
            old = load(target, at)
            store(target, at, flush(fma(rate, load(online, at) - old, old)))
        self.network.settle(target)

    def parameters(self) -> Parameters:
        return self.network.unpack(self.online)

    def restart(self, parameters: Parameters) -> None:
        self.online[:] = self.network.pack(parameters)
        self.optimizer = OPTIMIZERS[self._config.name](self._config, self.network.size)

    def renew(self, values: Parameters, where: Parameters) -> None:
        for name, mask in where.items():
            places = self.network.places[name][mask]
            self.online[places] = values[name][mask]
            for moments in self.optimizer.moments:
                moments[places] = 0
        self.network.settle(self.online)

    def features(self, rows: Rows) -> list[Floats]:
        return self.reader.features(self.online, rows)
