"""Measurements that explain a learning curve. They draw no random number and change nothing."""

import math

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner, Rows

PROBE_SIZE = 128
DORMANT_BELOW = 0.025
"""A unit is dormant when its mean output is at most this share of its layer's."""


class Diagnostics(Struct):
    """Sums over the transitions replayed since the last reading."""

    buffer: Buffer
    is_huber: bool
    count: int
    loss: float
    value: float
    age: float

    def __init__(self, config: RunConfig, buffer: Buffer) -> None:
        super().__init__(buffer=buffer, is_huber=config.agent.loss == "huber")
        self._probe = Rows(observations=buffer.observations, slots=np.zeros(PROBE_SIZE, np.int32))

    @compiled
    def add(self, batch: Batch) -> None:
        newest, capacity = self.buffer.newest, self.buffer.capacity
        loss, value, age = 0.0, 0.0, 0
        for row in range(batch.size):
            error = abs(float(batch.errors[row]))
            inner = min(error, 1.0)
            loss += inner * (error - inner / 2) if self.is_huber else error * error
            value += batch.targets[row] + batch.errors[row]
            age += newest - batch.slots[row] + capacity * (batch.slots[row] > newest)
        self.count += batch.size
        self.loss += loss
        self.value += value
        self.age += age

    @compiled
    def spread(self, probe: Rows) -> None:
        """Point the probe at evenly spaced slots."""
        probe.size = min(PROBE_SIZE, self.buffer.filled)
        for row in range(probe.size):
            probe.slots[row] = row * self.buffer.filled // probe.size

    def read(self, learner: Learner) -> dict[str, float]:
        """Means since the last reading, which are NaN if there was no update."""
        sums = {"td_loss": self.loss, "mean_q": self.value, "sample_age": self.age}
        means = {name: total / (self.count or math.nan) for name, total in sums.items()}
        self.count = self.loss = self.value = self.age = 0
        return {**means, "dormant_share": self._dormant_share(learner)}

    def _dormant_share(self, learner: Learner) -> float:
        self.spread(self._probe)
        dormant = units = 0
        for layer in learner.activity(self._probe):
            limit = DORMANT_BELOW * sum(layer.tolist()) / layer.size
            if not math.isfinite(limit):
                return math.nan
            dormant += int(np.count_nonzero(layer <= limit))
            units += layer.size
        return dormant / (units or math.nan)
