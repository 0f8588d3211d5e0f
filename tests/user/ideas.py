"""A user's losses, exploration rules and metrics, sound and faulty, and a task for atoms."""

import gymnasium
import torch
from toys import Chain

from replay_study.jit import compiled
from replay_study.training.exploration import Exploration
from replay_study.training.objectives import CompiledLoss, Transition


class Gamble(Chain):
    """Action 1 pays 0 or 4, evenly."""

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward * 4 * self.np_random.integers(2), *rest


gymnasium.register("Gamble-v0", Gamble, max_episode_steps=10)


def reads_everything(batch, share=0.3):
    """It also mixes rows, so it must see the whole batch."""
    following = batch.next_target_q.gather(1, batch.next_q.argmax(1, keepdim=True))[:, 0]
    taken = batch.q.gather(1, batch.action[:, None])[:, 0]
    drift = ((batch.q - batch.target_q) ** 2).sum(1)
    return (taken - batch.reward - batch.discount * following) ** 2 + share * (drift + taken.std())


def reads_everything_by_row(batch):
    following = batch.next_target_q.gather(1, batch.next_q.argmax(1, keepdim=True))[:, 0]
    taken = batch.q.gather(1, batch.action[:, None])[:, 0]
    drift = ((batch.q - batch.target_q) ** 2).sum(1)
    return (taken - batch.reward - batch.discount * following) ** 2 + 0.3 * drift


class ReadsEverything(CompiledLoss):
    share: float = 0.3

    @compiled
    def loss(self, row: Transition) -> float:
        following = row.next_target_q()[self.best(row.next_q())]
        error = row.q[row.action] - row.reward - row.discount * following
        loss = error**2
        for action in range(self.actions):
            drift = row.q[action] - row.target_q()[action]
            loss += self.share * drift**2
            row.slopes[action] = 2 * self.share * drift
        row.slopes[row.action] += 2 * error
        return loss


def already_averaged(batch):
    return batch.q.mean()


def detached(batch):
    return batch.reward


def misspelt(batch):
    return batch.rewards


class Uncompiled(CompiledLoss):
    def loss(self, row):
        return 0.0


class Worst(Exploration):
    def choose(self, step):
        return int(self.q.argmin())


class Every(Exploration):
    period: int

    @compiled
    def choose(self, step: int) -> int:
        return step // self.period % self.actions


class OffTheEnd(Exploration):
    def choose(self, step):
        return self.actions


def largest_q(probe, scale=1):
    return scale * probe.network(probe.observations).max()


def vandal(probe):
    """It spoils all that it is given, and draws from torch's stream."""
    for parameter in probe.network.parameters():
        parameter.zero_()
    probe.observations.zero_()
    return torch.rand(1).item() + probe.step


def every_q(probe):
    return probe.network(probe.observations)


def mean_q(probe):
    return 0.0
