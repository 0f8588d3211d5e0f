"""A PyTorch loss, run as its programs."""

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, Ints, aligned_floats, compiled
from replay_study.jit.lanes import LANES, pad
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, are_finite
from replay_study.training.objectives.base import Objective, find_stale
from replay_study.training.randomness import Random
from replay_study.training.traced.keeping import KEPT_ROWS
from replay_study.training.traced.learner import Actor, Routine, TracedLearner

_STORED = "observations", "next_observations", "actions", "rewards", "discounts"
_BY_ROW = "weights", "losses", "errors", "values", "progress"


class TracedObjective(Objective):
    """A program takes a fixed count of rows. Spare ones repeat the first, at a weight of 0."""

    resetting: Routine
    keeping: Routine
    learning: Routine
    valuer: Actor
    """For diagnostics, if the loss itself gives no Q values."""
    gives_values: bool
    keeps: bool
    rows: int
    slots: Ints
    sequence_slots: Ints
    is_real: Floats
    weights: Floats
    progress: Floats
    losses: Floats
    errors: Floats
    values: Floats

    def __init__(self, config: RunConfig, buffer: Buffer, blueprint: Blueprint) -> None:
        learner = TracedLearner(config, blueprint)
        programs, random = learner.programs, learner.random
        room = pad(programs.rows) + LANES
        steps = room * max(buffer.sequence_length, 1)
        slots, sequence_slots = np.zeros(room, np.int32), np.zeros(steps, np.int32)
        own = {name: aligned_floats(room) for name in _BY_ROW} | {"is_real": aligned_floats(steps)}
        arrays = {**learner.vectors, **own, "slots": slots, "sequence slots": sequence_slots}
        arrays |= {name: getattr(buffer, name) for name in _STORED}
        arrays |= {
            name: aligned_floats(buffer.capacity * n) for name, n in programs.kept_widths.items()
        }
        super().__init__(
            config,
            buffer,
            learner,
            per_slot=0,
            resetting=Routine(programs.reset, arrays, random),
            keeping=Routine(programs.keep, arrays, random),
            learning=Routine(programs.learn, arrays, random),
            valuer=Actor(programs.value, learner, Random(blueprint.first_seed, "values")),
            gives_values=programs.gives_values,
            keeps=bool(programs.kept_widths),
            rows=programs.rows,
            slots=slots,
            sequence_slots=sequence_slots,
            **own,
        )

    @compiled
    def add_gradient(self, batch: Batch) -> bool:
        self.resetting.run()
        if self.keeps:
            find_stale(self, batch)
            for first in range(0, self.stale.size, KEPT_ROWS):
                self.feed(self.stale.slots[first:], self.stale.size - first, KEPT_ROWS)
                self.keeping.run()
        self.progress[0], is_finite, size = batch.progress, True, np.float32(batch.size)
        for first in range(0, batch.size, self.rows):
            count = min(self.rows, batch.size - first)
            self.feed(batch.slots[first:], count, self.rows)
            given, weights = batch.weights[first:], self.weights
            for row in range(count):
                weights[row] = given[row] / size
            for row in range(count, self.rows):
                weights[row] = 0
            self.learning.run()
            errors, found = batch.errors[first:], self.errors
            for row in range(count):
                errors[row] = found[row]
            is_finite &= are_finite(self.losses, count) & are_finite(found, count)
            if self.learner.measures_gradient:
                self.note(batch, first, count)
        return is_finite

    @compiled
    def feed(self, given: Ints, count: int, rows: int) -> None:
        slots, count = self.slots, min(count, rows)
        for row in range(count):
            slots[row] = given[row]
        for row in range(count, rows):
            slots[row] = given[0]
        if self.buffer.sequence_length:
            self.buffer.follow(slots, rows, self.sequence_slots, self.is_real)

    @compiled
    def note(self, batch: Batch, first: int, count: int) -> None:
        for row in range(count):
            slot, value = self.slots[row], self.values[row]
            if not self.gives_values:
                value = self.valuer.values(batch.observations, slot)[batch.actions[slot]]
            batch.losses[first + row], batch.values[first + row] = self.losses[row], value
