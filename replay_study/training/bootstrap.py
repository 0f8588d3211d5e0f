"""TD targets. What the target network says of a slot is kept until either of them changes."""

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, Struct, compiled, inline
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner, Query


class Bootstrap(Struct):
    buffer: Buffer
    learner: Learner
    query: Query
    kept: Floats
    epoch: int
    """Goes up whenever the target network changes."""

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner, per_slot: int) -> None:
        super().__init__(
            buffer=buffer,
            learner=learner,
            query=Query(buffer.next_observations, config.largest_batch, learner.actions),
            kept=np.zeros(buffer.capacity * per_slot, np.float32),
            epoch=1,
        )

    @compiled
    def fill_targets(self, batch: Batch) -> bool:
        """False if a Q value is not finite."""
        return False

    @compiled
    def evaluate_stale(self, batch: Batch) -> bool:
        """Put the batch's slots of which nothing current is kept into `query`, with values."""
        slots, stale, valued_in = batch.slots, self.query.slots, self.buffer.valued_in
        count, epoch = 0, self.epoch
        for row in range(batch.size):  # Without a branch, which could not be predicted.
            slot = stale[count] = slots[row]
            count += valued_in[slot] != epoch
        for row in range(count):
            valued_in[stale[row]] = epoch
        self.query.size = count
        return count == 0 or self.learner.evaluate(self.query, True)


class Dqn(Bootstrap):
    """The target network both picks and values the next action, so whole targets are kept."""

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner) -> None:
        super().__init__(config, buffer, learner, per_slot=1)

    @compiled
    def fill_targets(self, batch: Batch) -> bool:
        if not self.evaluate_stale(batch):
            return False
        query, kept, actions = self.query, self.kept, self.learner.actions
        for row in range(query.size):
            values, slot = query.values[row * actions :], query.slots[row]
            kept[slot] = _target(self.buffer, slot, values[best_action(values, actions)])
        targets, slots = batch.targets, batch.slots
        for row in range(batch.size):
            targets[row] = kept[slots[row]]
        return True


class DoubleDqn(Bootstrap):
    """The online network picks the next action, so a value is kept for each."""

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner) -> None:
        super().__init__(config, buffer, learner, per_slot=learner.actions)

    @compiled
    def fill_targets(self, batch: Batch) -> bool:
        if not self.evaluate_stale(batch):
            return False
        query, kept, actions = self.query, self.kept, self.learner.actions
        for row in range(query.size):
            for action in range(actions):
                kept[query.slots[row] * actions + action] = query.values[row * actions + action]
        query.size = batch.size
        for row in range(batch.size):
            query.slots[row] = batch.slots[row]
        if not self.learner.evaluate(query, False):
            return False
        for row in range(batch.size):
            slot, action = batch.slots[row], best_action(query.values[row * actions :], actions)
            batch.targets[row] = _target(self.buffer, slot, kept[slot * actions + action])
        return True


@inline
def best_action(values: Floats, actions: int) -> int:
    """The first of the highest."""
    best, highest = 0, values[0]
    for action in range(1, actions):
        best += (action - best) * (values[action] > highest)
        highest = max(highest, values[action])
    return best


@inline
def _target(buffer: Buffer, slot: int, next_value: float) -> float:
    target: float = buffer.rewards[slot] + buffer.discounts[slot] * next_value
    return target
