"""DQN: what happens between one environment step and the next."""

import math

from replay_study.config.schema import RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.buffer import Buffer
from replay_study.training.diagnostics import Sums
from replay_study.training.environments import Environment
from replay_study.training.exploration import Exploration, Greedy, make_exploration
from replay_study.training.learner import Batch, Learner
from replay_study.training.objectives import Objective
from replay_study.training.plasticity import Interventions
from replay_study.training.randomness import Random
from replay_study.training.replay import ReplayRule, make_replay_rule
from replay_study.training.target import TargetRule


class Agent(Struct):
    learner: Learner
    policy: Exploration
    buffer: Buffer
    replay: ReplayRule
    batch: Batch
    objective: Objective
    target: TargetRule
    interventions: Interventions
    sums: Sums
    is_diagnosed: bool

    start: int
    train_every: int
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

    def __init__(
        self, config: RunConfig, seed: int, env: Environment, objective: Objective
    ) -> None:
        learner, buffer = objective.learner, objective.buffer
        batch = Batch(buffer, config.largest_batch, learner.pitch)
        target = TargetRule(config.target, objective)
        tau = config.exact_tau
        super().__init__(
            learner=learner,
            policy=make_exploration(config, Greedy(objective, env), Random(seed, "exploration")),
            buffer=buffer,
            replay=make_replay_rule(config, buffer, Random(seed, "replay")),
            batch=batch,
            objective=objective,
            target=target,
            interventions=Interventions(config, target),
            start=config.replay.start,
            train_every=config.replay.train_every,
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
        is_due = self.train_every == 1 or step % self.train_every == 0
        while is_due and self.credit >= self.tau_denominator:
            self.credit -= self.tau_denominator
            if not self.update(rate, progress):
                self.diverged_at = step
                self.policy.greedy.diverged = True
                return
            self.target.after_update(step, self.updates)
            if self.updates == self.interventions.next_update and progress < 1:
                self.interventions.after_update(step, self.updates, progress)
        self.target.after_step(step)

    @compiled
    def update(self, learning_rate: float, progress: float) -> bool:
        batch = self.batch
        self.replay.sample(batch, progress)
        self.buffer.fetch(batch.slots, batch.size)
        batch.progress = progress
        if not (self.objective.add_gradient(batch) and self.learner.step(learning_rate)):
            return False
        self.replay.replayed(batch)
        if self.is_diagnosed:
            self.sums.add(batch)
        self.updates += 1
        self.samples += batch.size
        return True

    @compiled
    def end_episode(self, step: int, episodes: int) -> None:
        self.policy.episodes = episodes
        if step > self.start and not self.diverged_at:
            self.target.after_episode(episodes)

    def start_sums(self) -> None:
        """Add up what diagnostics need, from now on."""
        self.sums = Sums(objective=self.objective)
        self.is_diagnosed = self.learner.measures_gradient = True
