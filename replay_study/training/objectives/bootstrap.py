"""Objectives that pull the chosen action's outputs towards those of the best next action."""

from typing import Any

from replay_study.config.schema import RunConfig
from replay_study.jit import Constant, Floats, aligned_floats, compiled
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner
from replay_study.training.objectives.base import (
    Objective,
    ask_about,
    best_action,
    copy_floats,
    find_stale,
)


class Bootstrap(Objective):
    """Whole targets are kept. With double selection, each next action's outputs are."""

    actions: Constant
    pitch: Constant
    is_double: bool
    targets: Floats

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner, **fields: Any) -> None:
        is_double = config.agent.name == "double_dqn" or config.agent.double
        super().__init__(
            config,
            buffer,
            learner,
            per_slot=learner.pitch * (learner.actions if is_double else 1),
            actions=learner.actions,
            pitch=learner.pitch,
            is_double=is_double,
            targets=aligned_floats(config.largest_batch * learner.pitch),
            **fields,
        )

    @compiled
    def aim(self, target: Floats, slot: int, following: Floats) -> None:
        """Write a slot's target, given the target network's outputs for the next action."""

    @compiled
    def prepare(self, batch: Batch) -> bool:
        find_stale(self, batch)
        if self.stale.size and not self.evaluate(self.stale, True):
            return False
        if self.is_double:
            return self.prepare_double(batch)
        if not self.keep_targets():
            return False
        targets, kept, slots = self.targets, self.kept, batch.slots
        for row in range(batch.size):
            copy_floats(targets[row * self.pitch :], kept[slots[row] * self.pitch :], self.pitch)
        return True

    @compiled
    def keep_targets(self) -> bool:
        stale = self.stale
        for row in range(stale.size):
            slot, first = stale.slots[row], row * self.actions
            best = first + best_action(stale.values[first:], self.actions)
            self.aim(self.kept[slot * self.pitch :], slot, stale.outputs[best * self.pitch :])
        return True

    @compiled
    def prepare_double(self, batch: Batch) -> bool:
        query, kept, width = self.stale, self.kept, self.actions * self.pitch
        for row in range(query.size):
            copy_floats(kept[query.slots[row] * width :], query.outputs[row * width :], width)
        ask_about(query, batch.slots, batch.size)
        if not self.evaluate(query, False):
            return False
        for row in range(batch.size):
            slot = batch.slots[row]
            best = slot * self.actions + best_action(
                query.values[row * self.actions :], self.actions
            )
            self.aim(self.targets[row * self.pitch :], slot, kept[best * self.pitch :])
        return True
