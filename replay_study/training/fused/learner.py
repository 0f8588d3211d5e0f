"""The fused learner: layers and an optimizer over flat parameter vectors."""

import math

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, Ints, aligned_floats, compiled
from replay_study.jit.arrays import as_floats, copy_bytes
from replay_study.jit.lanes import LANES, broadcast, flush, fma, load, store, total
from replay_study.training.environments import Environment
from replay_study.training.fused.layers import CHUNK, Dense, Head, Input, Layer
from replay_study.training.fused.optimizers import OPTIMIZERS, Optimizer
from replay_study.training.learner import Batch, Learner, Parameters, Query, Rows, draw_mlp
from replay_study.training.randomness import Random


class FusedLearner(Learner):
    body: Layer
    head: Head
    optimizer: Optimizer
    size: int
    online: Floats
    target: Floats
    gradient: Floats
    is_huber: bool
    max_grad_norm: float
    chosen: Ints
    slopes: Floats

    def __init__(self, config: RunConfig, env: Environment, random: Random) -> None:
        self._config, self._random = config.optimizer, random
        self._widths = [env.observation.size, *(config.agent.hidden or ()), env.actions]
        body: Layer = Input(env.observation.size)
        self._hidden: list[Dense] = []
        offset = 0
        for units in self._widths[1:-1]:
            body = layer = Dense(body, units, offset)
            self._hidden.append(layer)
            offset = layer.end
        head = Head(body, env.actions, offset)
        super().__init__(
            actions=env.actions,
            body=body,
            head=head,
            size=head.end,
            online=aligned_floats(head.end),
            target=aligned_floats(head.end),
            gradient=aligned_floats(head.end),
            is_huber=config.agent.loss == "huber",
            max_grad_norm=config.optimizer.max_grad_norm or 0.0,
            chosen=np.zeros(CHUNK, np.int32),
            slopes=aligned_floats(CHUNK),
        )
        parameters = self.draw_parameters()
        places = [place for layer in self._hidden for place in layer.positions()]
        self.positions = dict(zip(parameters, [*places, *head.positions()], strict=True))
        self.restart(parameters)
        self.move_target(1.0)

    @compiled
    def evaluate(self, query: Query, by_target: bool) -> bool:
        parameters = self.target if by_target else self.online
        for first in range(0, query.size, CHUNK):
            rows = min(CHUNK, query.size - first)
            self.body.forward(parameters, as_floats(query.observations), query.slots[first:], rows)
            self.head.all_values(parameters, rows, query.values[first * self.actions :])
        return self.are_finite(query.values, query.size * self.actions)

    @compiled
    def fit(self, batch: Batch, learning_rate: float) -> bool:
        self.differentiate(batch)
        if not self.are_finite(batch.errors, batch.size):
            return False
        if self.max_grad_norm:
            self.clip_gradient()
        return self.optimizer.step(self.online, self.gradient, learning_rate)

    @compiled
    def differentiate(self, batch: Batch) -> None:
        """Add the loss's gradient to `gradient`, and fill in the batch's errors."""
        online, chosen, slopes, actions = self.online, self.chosen, self.slopes, batch.actions
        limit = np.float32(1.0 if self.is_huber else np.inf)
        scale = np.float32((1.0 if self.is_huber else 2.0) / batch.size)
        self.body.prepare(online)
        for first in range(0, batch.size, CHUNK):
            rows = min(CHUNK, batch.size - first)
            slots, errors = batch.slots[first:], batch.errors[first:]
            targets, weights = batch.targets[first:], batch.weights[first:]
            for row in range(rows):
                chosen[row] = actions[slots[row]]
            self.body.forward(online, as_floats(batch.observations), slots, rows)
            self.head.chosen_values(online, rows, chosen, errors)
            for row in range(rows):
                errors[row] -= targets[row]
                slopes[row] = min(max(errors[row], -limit), limit) * weights[row] * scale
            self.head.backward(online, self.gradient, rows, chosen, slopes)

    @compiled
    def clip_gradient(self) -> None:
        """As `torch.nn.utils.clip_grad_norm_`."""
        gradient, squares = self.gradient, broadcast(0.0)
        for at in range(0, self.size, LANES):
            squares = fma(load(gradient, at), load(gradient, at), squares)
        factor = self.max_grad_norm / (math.sqrt(total(squares)) + 1e-6)
        if factor < 1:
            for at in range(0, self.size, LANES):
                store(gradient, at, factor * load(gradient, at))

    @compiled
    def move_target(self, rate: float) -> None:
        online, target = self.online, self.target
        if rate == 1:
            copy_bytes(target, online, 4 * self.size)
            return
        for at in range(0, self.size, LANES):
            old = load(target, at)
            store(target, at, flush(fma(rate, load(online, at) - old, old)))

    @compiled
    def are_finite(self, values: Floats, count: int) -> bool:
        finite = True
        for i in range(count):
            finite &= abs(values[i]) < np.float32(np.inf)
        return finite

    def parameters(self) -> Parameters:
        return {name: self.online[place] for name, place in self.positions.items()}

    def draw_parameters(self) -> Parameters:
        return draw_mlp(self._widths, self._random)

    def restart(self, parameters: Parameters) -> None:
        for name, place in self.positions.items():
            self.online[place] = parameters[name]
        self.optimizer = OPTIMIZERS[self._config.name](self._config, self.size)

    def activity(self, rows: Rows) -> list[Floats]:
        self.measure(rows)
        return [layer.activity[: layer.units].copy() for layer in self._hidden]

    @compiled
    def measure(self, probe: Rows) -> None:
        for first in range(0, probe.size, CHUNK):
            rows = min(CHUNK, probe.size - first)
            self.body.forward(self.online, as_floats(probe.observations), probe.slots[first:], rows)
            self.body.measure(rows, 1 / probe.size, first == 0)
