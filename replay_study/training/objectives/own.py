"""A user's own loss, compiled. The values that it may read are computed only if it does."""

import math
from abc import abstractmethod
from typing import Any

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, Struct, aligned_floats, compiled, inline
from replay_study.training.buffer import Buffer
from replay_study.training.choices import refuse_unknown_fields
from replay_study.training.learner import Batch, Learner, Query
from replay_study.training.objectives.base import Objective, ask_about, best_action, copy_floats

TARGET_Q, NEXT_Q, NEXT_TARGET_Q = range(3)


class Values(Objective):
    """Q values other than the batch's own outputs, for every row and action."""

    batch: Batch
    present: Query
    following: Query
    next_targets: Floats
    known: int
    """A bit for each kind of value that has been computed for this batch."""
    is_finite: bool

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner, batch: Batch) -> None:
        super().__init__(
            config,
            buffer,
            learner,
            per_slot=learner.actions,
            batch=batch,
            present=Query(buffer.observations, config.largest_batch, learner),
            following=Query(buffer.next_observations, config.largest_batch, learner),
            next_targets=aligned_floats(config.largest_batch * learner.actions),
        )

    @compiled
    def prepare(self, batch: Batch) -> bool:
        self.known, self.is_finite = 0, True
        return True

    @compiled
    def compute(self, kind: int) -> None:
        self.known |= 1 << kind
        batch, actions, stale, kept = self.batch, self.learner.actions, self.stale, self.kept
        if kind != NEXT_TARGET_Q:
            query = self.present if kind == TARGET_Q else self.following
            ask_about(query, batch.slots, batch.size)
            self.is_finite &= self.evaluate(query, kind == TARGET_Q)
            return
        self.is_finite &= self.evaluate_stale(batch)
        for row in range(stale.size):
            copy_floats(kept[stale.slots[row] * actions :], stale.values[row * actions :], actions)
        for row in range(batch.size):
            own = self.next_targets[row * actions :]
            copy_floats(own, kept[batch.slots[row] * actions :], actions)

    @compiled
    def explain(self, batch: Batch) -> None:
        for row in range(batch.size):
            batch.values[row] = batch.outputs[row * batch.width + batch.actions[batch.slots[row]]]


class Transition(Struct):
    """One row of a batch. Its arrays, and those that its methods give, have a value per action."""

    action: int
    reward: float
    discount: float
    """0 after termination, and γⁿ otherwise."""
    q: Floats
    slopes: Floats
    """Zeros, for the loss to overwrite with its derivative in each of `q`."""
    values: Values
    start: int

    @compiled
    def target_q(self) -> Floats:
        return _read(self, TARGET_Q, self.values.present.values)

    @compiled
    def next_q(self) -> Floats:
        return _read(self, NEXT_Q, self.values.following.values)

    @compiled
    def next_target_q(self) -> Floats:
        return _read(self, NEXT_TARGET_Q, self.values.next_targets)


@inline
def _read(row: Transition, kind: int, array: Floats) -> Floats:
    if not row.values.known >> kind & 1:
        row.values.compute(kind)
    return array[row.start :]


class CompiledLoss(Struct):
    """Subclass it, and write `loss`. `agent.loss_kwargs` sets the fields that you annotate."""

    actions: int

    def __init__(self, **fields: Any) -> None:
        refuse_unknown_fields(self, fields)
        super().__init__(**fields)

    @compiled
    @abstractmethod
    def loss(self, row: Transition) -> float:
        """Return the row's loss, and set `row.slopes`."""

    @compiled
    def best(self, values: Floats) -> int:
        """The first action with the highest value."""
        return best_action(values, self.actions)

    @compiled
    def highest(self, values: Floats) -> float:
        return float(values[best_action(values, self.actions)])


class RowByRow(Values):
    """Runs a `CompiledLoss`. A row's error, for priorities, is the root of its loss."""

    rule: CompiledLoss
    row: Transition

    def __init__(
        self, config: RunConfig, buffer: Buffer, learner: Learner, batch: Batch, rule: CompiledLoss
    ) -> None:
        super().__init__(config, buffer, learner, batch)
        self.rule, self.row = rule, Transition()

    @compiled
    def differentiate(self, batch: Batch, first: int, rows: int) -> None:
        row, buffer, actions = self.row, self.buffer, batch.width
        row.values = self  # Here, since in Python the cycle would keep a finished run in memory.
        for at in range(first * actions, (first + rows) * actions):
            batch.slopes[at] = 0
        for i in range(first, first + rows):
            slot, row.start = batch.slots[i], i * actions
            row.action = buffer.actions[slot]
            row.reward, row.discount = buffer.rewards[slot], buffer.discounts[slot]
            row.q, row.slopes = batch.outputs[row.start :], batch.slopes[row.start :]
            batch.losses[i] = self.rule.loss(row)
        for i in range(first, first + rows):
            batch.errors[i] = math.sqrt(abs(batch.losses[i])) if self.is_finite else math.nan
            weight = batch.weights[i] / batch.size
            for at in range(i * actions, (i + 1) * actions):
                batch.slopes[at] *= weight
