"""Evaluation, on a copy of the environment and with random streams of its own."""

import math

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.environments import Environment, checked_reset, checked_step
from replay_study.training.environments.lifetime import Understudy
from replay_study.training.exploration import Greedy
from replay_study.training.objectives import Objective
from replay_study.training.randomness import Random


class Evaluation(Struct):
    env: Environment
    greedy: Greedy
    random: Random
    epsilon: float
    gamma: float
    episode_cap: int
    total_return: float
    total_excess: float

    def __init__(self, config: RunConfig, seed: int, log: LogConfig, objective: Objective) -> None:
        self._understudy, self._seed = Understudy(config, seed), seed
        self._episodes = log.evaluation_episodes or 1
        super().__init__(
            env=self._understudy.env,
            greedy=Greedy(objective, self._understudy.env),
            epsilon=log.evaluation_epsilon,
            gamma=config.agent.gamma,
            episode_cap=config.env.max_episode_steps,
        )

    def read(self, trained_on: Environment, diverged: bool) -> dict[str, float]:
        """Means over the same start states every time."""
        self.greedy.diverged, self.random = diverged, Random(self._seed, "evaluation actions")
        self.total_return = self.total_excess = 0.0
        with self._understudy.playing(trained_on), self.greedy.objective.learner.untouched():
            for _ in range(self._episodes):
                self.play()
        excess = math.nan if self.greedy.diverged else self.total_excess / self._episodes
        return {"return": self.total_return / self._episodes, "overestimation": excess}

    def close(self) -> None:
        self._understudy.close()

    @compiled
    def play(self) -> None:
        checked_reset(self.env)
        total, discount = 0.0, 1.0
        for step in range(self.episode_cap):
            action = self.greedy.action()
            if step == 0:
                self.total_excess += self.greedy.query.values[action]
            if self.random.uniform() < self.epsilon:
                action = self.random.below(self.env.actions)
            reward = checked_step(self.env, action)
            total += reward
            self.total_excess -= discount * reward
            discount *= self.gamma
            if self.env.terminated or self.env.truncated:
                break
        self.total_return += total
