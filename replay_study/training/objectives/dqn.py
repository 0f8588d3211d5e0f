"""DQN's squared or Huber loss on a Q value, and Munchausen DQN's soft target for it."""

import math
from typing import Any

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, compiled, inline
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner, Query
from replay_study.training.objectives.base import ask_about, best_action
from replay_study.training.objectives.bootstrap import Bootstrap


class Dqn(Bootstrap):
    is_huber: bool

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner, **fields: Any) -> None:
        super().__init__(config, buffer, learner, is_huber=config.agent.loss == "huber", **fields)

    @compiled
    def aim(self, target: Floats, slot: int, following: Floats) -> None:
        target[0] = _backup(self.buffer, slot, following[0])

    @compiled
    def keep_targets(self) -> bool:
        """Without a call for each row, which a small network would notice."""
        slots, values, kept, buffer = self.stale.slots, self.stale.values, self.kept, self.buffer
        for row in range(self.stale.size):
            own = values[row * self.actions :]
            kept[slots[row]] = _backup(buffer, slots[row], own[best_action(own, self.actions)])
        return True

    @compiled
    def differentiate(self, batch: Batch, first: int, rows: int) -> None:
        limit = np.float32(1.0 if self.is_huber else np.inf)
        scale = np.float32((1.0 if self.is_huber else 2.0) / batch.size)
        outputs, targets, weights = batch.outputs, self.targets, batch.weights
        errors, slopes = batch.errors, batch.slopes
        for row in range(first, first + rows):
            error = errors[row] = outputs[row] - targets[row]
            slopes[row] = min(max(error, -limit), limit) * weights[row] * scale

    @compiled
    def explain(self, batch: Batch) -> None:
        for row in range(batch.size):
            error = abs(float(batch.errors[row]))
            inner = min(error, 1.0)
            batch.losses[row] = inner * (error - inner / 2) if self.is_huber else error * error
            batch.values[row] = self.targets[row] + batch.errors[row]


class Munchausen(Dqn):
    """The reward gains the scaled log-probability of its action, and the next value is soft."""

    alpha: float
    temperature: float
    present: Query

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner) -> None:
        present = Query(buffer.observations, config.largest_batch, learner)
        super().__init__(config, buffer, learner, present=present, **vars(config.agent.munchausen))

    @compiled
    def keep_targets(self) -> bool:
        stale, present, buffer = self.stale, self.present, self.buffer
        ask_about(present, stale.slots, stale.size)
        if stale.size and not self.evaluate(present, True):
            return False
        for row in range(stale.size):
            slot, values = stale.slots[row], present.values[row * self.actions :]
            bonus = max(values[buffer.actions[slot]] - _soft_value(self, values), -1.0)
            following = _soft_value(self, stale.values[row * self.actions :])
            self.kept[slot] = (
                buffer.rewards[slot] + self.alpha * bonus + buffer.discounts[slot] * following
            )
        return True


@inline
def _backup(buffer: Buffer, slot: int, following: float) -> Any:
    return buffer.rewards[slot] + buffer.discounts[slot] * following


@inline
def _soft_value(agent: Munchausen, values: Floats) -> float:
    """`T * logsumexp(values / T)`"""
    best, others = best_action(values, agent.actions), 0.0
    for action in range(agent.actions):
        gap = np.float32((values[action] - values[best]) / agent.temperature)
        if action != best and gap > -30:
            others += math.exp(gap)
    soft: float = values[best] + agent.temperature * math.log1p(np.float32(others))
    return soft
