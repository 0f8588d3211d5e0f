"""The contract of an objective, and the keeping of what the target network has said."""

from typing import Any

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, Struct, aligned_floats, compiled, inline
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner, Query, are_finite


class Objective(Struct):
    """What is worked out for a slot is kept until the slot or the target network changes."""

    buffer: Buffer
    learner: Learner
    stale: Query
    kept: Floats
    epoch: int
    """Goes up whenever the target network changes."""

    def __init__(
        self, config: RunConfig, buffer: Buffer, learner: Learner, per_slot: int, **fields: Any
    ) -> None:
        super().__init__(
            buffer=buffer,
            learner=learner,
            stale=Query(buffer.next_observations, config.largest_batch, learner),
            kept=aligned_floats(buffer.capacity * per_slot),
            epoch=1,
            **fields,
        )

    @compiled
    def add_gradient(self, batch: Batch) -> bool:
        """Leave the mean weighted loss's gradient in the learner. False if it is not finite."""
        if not self.prepare(batch):
            return False
        learner = self.learner
        for first in range(0, batch.size, learner.chunk):
            rows = min(learner.chunk, batch.size - first)
            learner.forward(batch, first, rows)
            self.differentiate(batch, first, rows)
            learner.backward(batch, first, rows)
        return are_finite(batch.errors, batch.size)

    @compiled
    def prepare(self, batch: Batch) -> bool:
        """Work out the batch's targets. False if a Q value is not finite."""
        return True

    @compiled
    def differentiate(self, batch: Batch, first: int, rows: int) -> None:
        """Fill in these rows' slopes and errors, from their outputs."""

    @compiled
    def explain(self, batch: Batch) -> None:
        """Fill in the batch's losses and values."""

    @compiled
    def evaluate(self, query: Query, by_target: bool) -> bool:
        """Fill in the query's outputs and Q values. False if any is not finite."""
        return self.learner.evaluate(query, by_target)


@inline
def find_stale(objective: Objective, batch: Batch) -> None:
    """Put the batch's slots of which nothing current is kept into `stale`."""
    slots, stale, valued_in = batch.slots, objective.stale.slots, objective.buffer.valued_in
    count, epoch = 0, objective.epoch
    for row in range(batch.size):  # Without a branch, which could not be predicted.
        slot = stale[count] = slots[row]
        count += valued_in[slot] != epoch
    for row in range(count):
        valued_in[stale[row]] = epoch
    objective.stale.size = count


@inline
def best_action(values: Floats, actions: int) -> int:
    """The first of the highest."""
    best, highest = 0, values[0]
    for action in range(1, actions):
        # An `if` here would be a branch that is mispredicted half of the time.
        best += (action - best) * (values[action] > highest)
        highest = max(highest, values[action])
    return best


@inline
def copy_floats(to: Floats, source: Floats, count: int) -> None:
    for i in range(count):
        to[i] = source[i]


@inline
def ask_about(query: Query, slots: Any, count: int) -> None:
    query.size = count
    for row in range(count):
        query.slots[row] = slots[row]
