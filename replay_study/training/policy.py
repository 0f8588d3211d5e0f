"""How actions are chosen: greedily, and ε-greedily on a schedule."""

import math

from replay_study.config.schema import EpsilonConfig
from replay_study.jit import Struct, compiled
from replay_study.training.bootstrap import best_action
from replay_study.training.environments import Environment
from replay_study.training.learner import Learner, Query
from replay_study.training.randomness import Random

GEOMETRIC, EXPONENTIAL, LINEAR = range(3)
_SCHEDULES = {"geometric": GEOMETRIC, "exponential": EXPONENTIAL, "linear": LINEAR}


class Greedy(Struct):
    """The best action for what the environment shows now. Once diverged, the first action."""

    learner: Learner
    query: Query
    diverged: bool

    def __init__(self, learner: Learner, env: Environment) -> None:
        super().__init__(learner=learner, query=Query(env.raw_observation, 1, env.actions))

    @compiled
    def action(self) -> int:
        self.diverged = self.diverged or not self.learner.evaluate(self.query, False)
        return 0 if self.diverged else best_action(self.query.values, self.learner.actions)


class EpsilonGreedy(Struct):
    greedy: Greedy
    random: Random
    schedule: int
    start: float
    end: float
    pace: float
    """The geometric schedule's decay, or the others' steps."""
    epsilon: float

    def __init__(self, config: EpsilonConfig, greedy: Greedy, random: Random) -> None:
        super().__init__(
            greedy=greedy,
            random=random,
            schedule=_SCHEDULES[config.schedule],
            start=config.start,
            end=config.end,
            pace=config.steps or config.decay,
            epsilon=config.start,
        )

    @compiled
    def action(self, step: int) -> int:
        """Called once for each step, from 1."""
        span = self.start - self.end
        if self.schedule == GEOMETRIC:
            self.epsilon = max(self.epsilon * self.pace, self.end)
        elif self.schedule == EXPONENTIAL:
            self.epsilon = self.end + span * math.exp(-min(step / self.pace, 100.0))
        else:
            self.epsilon = self.end + span * max(1 - step / self.pace, 0.0)
        if self.random.uniform() < self.epsilon:
            return self.random.below(self.greedy.learner.actions)
        return self.greedy.action()
