"""The one training loop, for every environment and learner."""

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Doubles, Longs, Struct, compiled
from replay_study.training.agent import Agent
from replay_study.training.environments import Environment, checked_step
from replay_study.training.environments.monitor import Monitor, make_monitor

LOG_SIZE = 1024


class Loop(Struct):
    """Runs until the budget is spent and the episode in progress has ended."""

    env: Environment
    monitor: Monitor
    agent: Agent
    budget: int
    counts_episodes: bool
    episode_cap: int
    bootstraps_on_truncation: bool

    step: int
    episodes: int
    length: int
    finished: bool

    logged: int
    lengths: Longs
    returns: Doubles

    def __init__(self, config: RunConfig, env: Environment, agent: Agent) -> None:
        super().__init__(
            env=env,
            monitor=make_monitor(config, env),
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
        env, monitor, agent = self.env, self.monitor, self.agent
        self.logged = 0
        while self.step < until and self.logged < LOG_SIZE and not self.finished:
            if monitor.needs_reset:
                monitor.reset()
            progress = self.progress()
            self.step += 1
            self.length += 1

            action = agent.act(self.step)
            agent.buffer.begin(env.raw_observation, action)
            reward = checked_step(env, action)
            is_cut = self.length == self.episode_cap
            is_last = env.terminated or env.truncated or is_cut
            is_terminal = env.terminated or (is_last and not self.bootstraps_on_truncation)
            agent.buffer.complete(reward, env.raw_observation, is_terminal, is_last)
            agent.learn(self.step, progress)

            if monitor.count(reward, is_last, is_cut):
                self.end_episode()

    @compiled
    def end_episode(self) -> None:
        self.lengths[self.logged], self.returns[self.logged] = self.length, self.monitor.score
        self.logged += 1
        self.episodes += 1
        self.length = 0
        self.agent.end_episode(self.step, self.episodes)
        self.finished = self.progress() == 1.0

    @compiled
    def progress(self) -> float:
        """The share of the budget that is spent."""
        return min((self.episodes if self.counts_episodes else self.step) / self.budget, 1.0)
