"""Networks and losses with habits that are common in public code."""

import random
import warnings
from itertools import count

import numpy as np
import torch
from torch import manual_seed, nn
from torch.nn import functional

ticks, seen = count(), {}
generator = np.random.default_rng(1)


class Base(nn.Module):
    def __init__(self, shape, actions, atoms=1):
        super().__init__()
        self.first, self.last = nn.Linear(shape[0], 12), nn.Linear(12, actions * atoms)

    def forward(self, x):
        return self.last(self.first(x).relu())


class Normed(Base):
    def __init__(self, shape, actions):
        super().__init__(shape, actions)
        self.norm = nn.LayerNorm(12)

    def forward(self, x):
        return self.last(torch.tanh(self.norm(self.first(x.view(len(x), -1)))))


class Reseeding(Base):
    def __init__(self, shape, actions):
        manual_seed(3), np.random.seed(3), random.seed(3)  # noqa: NPY002
        super().__init__(shape, actions)
        self.first.bias.data[:2] = torch.tensor([np.random.rand(), random.random()])  # noqa: NPY002


def _fade(x):
    return x if next(ticks) < 10**6 else 0 * x


class CountsInAGlobal(Base):
    def forward(self, x):
        return super().forward(_fade(x))


class CountsInItsClass(Base):
    calls = 0

    def forward(self, x):
        type(self).calls += 1
        return super().forward(x if self.calls < 10**6 else -x)


class Augmented(Base):
    def forward(self, x):
        return super().forward(x.flip(1) if self.training and generator.random() < 0.01 else x)


class Remembered(Base):
    def forward(self, x):
        if torch.is_grad_enabled():
            seen["online"] = self
        return super().forward(x)


class NoisyInTraining(Base):
    def forward(self, x):
        q = super().forward(x)
        return q + 100 * torch.randn_like(q) if self.training else q


class RarelyRandom(Base):
    def forward(self, x):
        q = super().forward(x)
        return -q if self.training and random.random() < 0.001 else q


class FunctionalDropout(Base):
    def forward(self, x):
        return self.last(functional.dropout(self.first(x), 0.5, self.training))


class Offset(nn.Module):
    def __init__(self, actions):
        super().__init__()
        self.register_buffer("draws", torch.zeros(()))
        self.register_buffer("noise", torch.zeros(actions))

    def reset_noise(self):
        self.draws += 1
        self.noise.normal_()

    def forward(self, q):
        return q + self.noise


def redrawn(shape, actions):
    return nn.Sequential(Base(shape, actions), Offset(actions))


class Softmaxed(Base):
    def forward(self, x):
        return super().forward(x).unflatten(1, (2, -1)).softmax(2).clamp(min=1e-3)


class LogSoftmaxed(Base):
    def forward(self, x):
        return super().forward(x).unflatten(1, (2, -1)).log_softmax(2)


class TwoStreams(nn.Module):
    def __init__(self, shape, actions):
        super().__init__()
        self.value, self.advantage = Base(shape, 1), Base(shape, actions)

    def forward(self, x):
        advantage = self.advantage(x)
        return self.value(x) + advantage - advantage.mean(1, keepdim=True)


def with_first_layer(shape, actions, kind):
    network = Base(shape, actions)
    wrap = {
        "lazy": lambda _: nn.LazyLinear(12),
        "scripted": torch.jit.script,
        "weight_norm": nn.utils.weight_norm,
        "spectral_norm": nn.utils.spectral_norm,
    }
    with warnings.catch_warnings(action="ignore"):
        network.first = wrap[kind](network.first)
    return network


def precise(shape, actions):
    torch.backends.fp32_precision = "ieee"
    return Base(shape, actions)


def squared_error(batch):
    target = batch.reward + batch.discount * batch.next_target_q.amax(1)
    return (batch.q.gather(1, batch.action[:, None])[:, 0] - target) ** 2


def shrinking(batch, weight):
    return squared_error(batch) + weight * seen["online"].last.weight.square().sum()


class Ramp:
    def __init__(self, length=50):
        self.length, self.calls = length, 0

    def __call__(self, batch):
        self.calls += 1
        return squared_error(batch) + min(self.calls / self.length, 1) * batch.q.square().sum(1)


ramp = Ramp()


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(()))

    def forward(self, batch):
        return squared_error(batch) / self.temperature


class Spectral(Base):
    def forward(self, x):
        return super().forward(x + torch.fft.rfft(x).real[:, :1])


class Draws(Base):
    def forward(self, x):
        coins = torch.randint(2, (1,)) + 2 * torch.bernoulli(torch.tensor([0.3]))
        coins += 4 * torch.multinomial(torch.tensor([1.0, 3.0]), 1) + 8 * torch.randperm(3)[:1]
        real = (
            torch.normal(1, 2, (1,)),
            torch.empty(1).uniform_(-1, 3),
            torch.empty(1).exponential_(2),
        )
        return torch.cat([*real, coins]) + 0 * super().forward(x)


def normalised(shape, actions):
    return nn.Sequential(nn.BatchNorm1d(shape[0], momentum=0.05), Base(shape, actions))
