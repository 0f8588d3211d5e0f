"""Take the measurements that explain a learning curve. They change nothing in a run."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.config.schema import Named
from replay_study.jit import Floats, Struct, compiled
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner
from replay_study.training.objectives import Objective
from replay_study.training.series import DIAGNOSTICS, PROBE_SIZE


class Sums(Struct):
    """Over the updates since the last reading, and the transitions that they replayed."""

    objective: Objective
    updates: int
    gradient: float
    samples: int
    loss: float
    value: float
    age: float

    @compiled
    def add(self, batch: Batch) -> None:
        self.objective.explain(batch)
        newest, capacity = self.objective.buffer.newest, self.objective.buffer.capacity
        loss, value, age = 0.0, 0.0, 0
        for row in range(batch.size):
            loss += batch.losses[row]
            value += batch.values[row]
            age += newest - batch.slots[row] + capacity * (batch.slots[row] > newest)
        self.updates += 1
        self.gradient += self.objective.learner.gradient_norm
        self.samples += batch.size
        self.loss += loss
        self.value += value
        self.age += age


class Reading:
    """A run at one moment, as diagnostics see it."""

    def __init__(self, sums: Sums) -> None:
        self.sums: Sums = sums
        self._learner: Learner = sums.objective.learner
        self._buffer: Buffer = sums.objective.buffer

    def per_sample(self, total: float) -> float:
        """NaN if there was no update."""
        return total / (self.sums.samples or math.nan)

    @cached_property
    def features(self) -> list[Floats]:
        return self.features_on(PROBE_SIZE)

    def features_on(self, rows: int) -> list[Floats]:
        """What leaves each activation, on evenly spaced observations. Empty if not finite."""
        layers = self._learner.features(self._buffer.spread(rows))
        return layers if all(np.isfinite(layer).all() for layer in layers) else []

    def weights(self) -> list[NDArray[Any]]:
        """The online network's parameters, without a module's buffers."""
        state = self._learner.parameters()
        return [state[name] for stage in self._learner.blueprint.stages for name in stage.names]


def diagnose(sums: Sums, step: int, metrics: tuple[Named, ...]) -> dict[str, float]:
    reading = Reading(sums)
    with sums.objective.learner.untouched():
        values = {name: diagnostic.read(reading) for name, diagnostic in DIAGNOSTICS.items()}
    if metrics:
        from replay_study.training.metrics import read_metrics

        values |= read_metrics(metrics, sums.objective.learner, sums.objective.buffer, step)
    return values
