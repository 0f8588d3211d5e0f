"""The one training loop, for every environment and learner."""

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Doubles, Longs, Struct, compiled
from replay_study.training.agent import Agent
from replay_study.training.environments import Environment, checked_reset, checked_step

LOG_SIZE = 1024


class Loop(Struct):
    """Runs until the budget is spent and the episode in progress has ended."""

    env: Environment
    agent: Agent
    budget: int
    counts_episodes: bool
    episode_cap: int
    bootstraps_on_truncation: bool

    step: int
    episodes: int
    length: int
    total_reward: float
    finished: bool

    logged: int
    lengths: Longs
    returns: Doubles

    def __init__(self, config: RunConfig, env: Environment, agent: Agent) -> None:
        super().__init__(
            env=env,
            agent=agent,
            budget=config.episodes or config.steps,
            counts_episodes=config.episodes is not None,
            episode_cap=config.env.max_episode_steps,
            bootstraps_on_truncation=config.agent.bootstrap_on_truncation,
            lengths=np.empty(LOG_SIZE, np.int64),
            returns=np.empty(LOG_SIZE),
        )

    @compiled
    def advance(self, until: int) -> None:
        """Play up to step `until`, or less if the run finishes or the episode log fills."""
        env, agent = self.env, self.agent
        self.logged = 0
        while self.step < until and self.logged < LOG_SIZE and not self.finished:
            if self.length == 0:
                checked_reset(env)
            progress = self.progress()
            self.step += 1
            self.length += 1

            action = agent.act(self.step)
            agent.buffer.begin(env.raw_observation, action)
            reward = checked_step(env, action)
            is_last = env.terminated or env.truncated or self.length == self.episode_cap
            is_terminal = env.terminated or (is_last and not self.bootstraps_on_truncation)
            agent.buffer.complete(reward, env.raw_observation, is_terminal, is_last)
            agent.learn(self.step, progress)

            self.total_reward += reward
            if is_last:
                self.end_episode()

    @compiled
    def end_episode(self) -> None:
        self.lengths[self.logged], self.returns[self.logged] = self.length, self.total_reward
        self.logged += 1
        self.episodes += 1
        self.length, self.total_reward = 0, 0.0
        self.agent.end_episode(self.step, self.episodes)
        self.finished = self.progress() == 1.0

    @compiled
    def progress(self) -> float:
        """The share of the budget that is spent."""
        return min((self.episodes if self.counts_episodes else self.step) / self.budget, 1.0)
