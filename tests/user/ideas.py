"""A user's losses, exploration rules and metrics, sound and faulty, and a task for atoms."""

import gymnasium
import torch
from toys import Chain

from replay_study.jit import compiled
from replay_study.training.exploration import Exploration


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


def n_steps(batch):
    steps = batch.sequence
    target = batch.target_network(steps.next_observation[:, -1]).amax(1)
    for k in reversed(range(steps.reward.shape[1])):
        target = steps.reward[:, k] + steps.discount[:, k] * target
    return (batch.q.gather(1, steps.action[:, :1])[:, 0] - target) ** 2


def own_target(batch):
    target = batch.reward + batch.discount * batch.next_q.amax(1)
    return (batch.q.gather(1, batch.action[:, None])[:, 0] - target) ** 2


class CountingMomentum(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                state = self.state[parameter]
                state["step"] = state.get("step", 0) + 1
                state["mean"] = 0.9 * state.get("mean", 0) + 0.1 * parameter.grad
                parameter.data.add_(state["mean"], alpha=-group["lr"] / (1 - 0.9 ** state["step"]))


def freeze(live):
    live.network[0].requires_grad_(False)


def shrink(live, share=0.1):
    for array in live.weights.values():
        array *= 1 - share


def already_averaged(batch):
    return batch.q.mean()


def detached(batch):
    return batch.reward


def misspelt(batch):
    return batch.rewards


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
