"""DQN: what happens between one environment step and the next."""

import math

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.bootstrap import Bootstrap, DoubleDqn, Dqn
from replay_study.training.buffer import Buffer
from replay_study.training.diagnostics import Diagnostics
from replay_study.training.environments import Environment
from replay_study.training.learner import Batch, Learner
from replay_study.training.policy import EpsilonGreedy, Greedy
from replay_study.training.randomness import Random
from replay_study.training.replay import ReplayRule, make_replay_rule
from replay_study.training.target import TargetRule


class Agent(Struct):
    learner: Learner
    policy: EpsilonGreedy
    buffer: Buffer
    replay: ReplayRule
    batch: Batch
    bootstrap: Bootstrap
    target: TargetRule
    diagnostics: Diagnostics
    is_diagnosed: bool

    start: int
    tau_numerator: int
    tau_denominator: int
    credit: int
    """Updates owed, times τ's denominator."""
    first_batch: int
    last_batch: int
    capacity: int
    learning_rate: float
    is_annealed: bool

    updates: int
    samples: int
    diverged_at: int
    """The step of the first Q value or parameter that was not finite, or 0."""

    def __init__(self, config: RunConfig, seed: int, env: Environment, learner: Learner) -> None:
        buffer = Buffer(config, env.raw_observation.size)
        bootstrap = {"dqn": Dqn, "double_dqn": DoubleDqn}[config.agent.name](
            config, buffer, learner
        )
        greedy, tau = Greedy(learner, env), config.exact_tau
        super().__init__(
            learner=learner,
            policy=EpsilonGreedy(config.agent.epsilon, greedy, Random(seed, "exploration")),
            buffer=buffer,
            replay=make_replay_rule(config, buffer, Random(seed, "replay")),
            batch=Batch(buffer, config.largest_batch),
            bootstrap=bootstrap,
            target=TargetRule(config.target, bootstrap),
            start=config.replay.start,
            tau_numerator=tau.numerator,
            tau_denominator=tau.denominator,
            first_batch=config.replay.batch_size,
            last_batch=config.largest_batch,
            capacity=config.replay.capacity,
            learning_rate=config.optimizer.lr,
            is_annealed=config.optimizer.schedule == "cosine",
        )

    @compiled
    def act(self, step: int) -> int:
        action = self.policy.action(step)
        if self.policy.greedy.diverged and self.diverged_at == 0:
            self.diverged_at = step
        return action

    @compiled
    def learn(self, step: int, progress: float) -> None:
        """Follow a stored step with its updates, to floor(τ * (step - start)) in all."""
        self.replay.added(self.buffer.newest)
        if step <= self.start or self.diverged_at:
            return
        growth = (self.last_batch - self.first_batch) * self.buffer.filled
        self.batch.size = self.first_batch + growth // self.capacity
        rate = self.learning_rate
        if self.is_annealed:
            rate *= (1 + math.cos(math.pi * progress)) / 2
        self.credit += self.tau_numerator
        while self.credit >= self.tau_denominator:
            self.credit -= self.tau_denominator
            if not self.update(rate, progress):
                self.diverged_at = step
                self.policy.greedy.diverged = True
                return
            self.target.after_update(step, self.updates)
        self.target.after_step(step)

    @compiled
    def update(self, learning_rate: float, progress: float) -> bool:
        batch = self.batch
        self.replay.sample(batch, progress)
        self.buffer.fetch(batch.slots, batch.size)
        if not (self.bootstrap.fill_targets(batch) and self.learner.fit(batch, learning_rate)):
            return False
        self.replay.replayed(batch)
        if self.is_diagnosed:
            self.diagnostics.add(batch)
        self.updates += 1
        self.samples += batch.size
        return True

    @compiled
    def end_episode(self, step: int, episodes: int) -> None:
        if step > self.start and not self.diverged_at:
            self.target.after_episode(episodes)

    def shrink_and_perturb(self, shrink: float) -> None:
        """Blend the network with a new one, and start the optimizer and the target afresh."""
        if self.diverged_at:
            return
        parameters = self.learner.parameters()
        for name, fresh in self.learner.draw_parameters().items():
            if np.issubdtype(fresh.dtype, np.floating):
                parameters[name] = shrink * parameters[name] + (1 - shrink) * fresh
        self.learner.restart(parameters)
        self.target.move(1.0)
