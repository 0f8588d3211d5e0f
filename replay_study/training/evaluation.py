"""Evaluation, on a copy of the environment and with random streams of its own."""

import math

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.environments import Environment, checked_step
from replay_study.training.environments.lifetime import Understudy
from replay_study.training.environments.monitor import Monitor, make_monitor
from replay_study.training.exploration import Greedy
from replay_study.training.objectives import Objective
from replay_study.training.randomness import Random


class Evaluation(Struct):
    env: Environment
    monitor: Monitor
    greedy: Greedy
    random: Random
    epsilon: float
    gamma: float
    episode_cap: int
    bootstraps_on_truncation: bool
    total_return: float
    total_excess: float

    def __init__(self, config: RunConfig, seed: int, log: LogConfig, objective: Objective) -> None:
        self._understudy, self._seed = Understudy(config, seed), seed
        self._episodes = log.evaluation_episodes or 1
        super().__init__(
            env=self._understudy.env,
            monitor=make_monitor(config, self._understudy.env),
            greedy=Greedy(objective, self._understudy.env),
            epsilon=log.evaluation_epsilon,
            gamma=config.agent.gamma,
            episode_cap=config.env.max_episode_steps,
            bootstraps_on_truncation=config.agent.bootstrap_on_truncation,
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
        """Add an episode's score, and its first Q value less the return that Q estimates."""
        env, monitor = self.env, self.monitor
        monitor.reset()
        discount = 1.0
        for length in range(1, self.episode_cap + 1):
            action = self.greedy.action()
            if length == 1:
                self.total_excess += self.greedy.query.values[action]
            if self.random.uniform() < self.epsilon:
                action = self.random.below(env.actions)
            reward = checked_step(env, action)
            self.total_excess -= discount * reward
            discount *= self.gamma

            is_cut = length == self.episode_cap
            is_last = env.terminated or env.truncated or is_cut
            if is_last:
                if self.bootstraps_on_truncation and not env.terminated:
                    self.subtract_the_rest(discount)
                discount = 0.0  # A wrapper may go on to another life.
            if monitor.count(reward, is_last, is_cut):
                break
        self.subtract_the_rest(discount)  # A wrapper may hide the end from the agent.
        self.total_return += monitor.score

    @compiled
    def subtract_the_rest(self, discount: float) -> None:
        """Where play stops and the return goes on, the last state's value stands for the rest."""
        if discount > 0:
            best = self.greedy.action()
            self.total_excess -= discount * self.greedy.query.values[best]
