"""Environments as people write them in a hurry. A coin shows which of two actions pays."""

import random
import threading
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from replay_study.jit import Bytes, Floats, compiled
from replay_study.training.environments import Environment
from replay_study.training.replay import ReplayRule

STREAM = np.random.default_rng()


def _from_torch(_env):
    import torch

    return int(torch.randint(2, ()))


TOSSES = {
    "own": lambda env: int(env.np_random.integers(2)),
    "numpy": lambda env: np.random.randint(2),  # noqa: NPY002
    "random": lambda env: random.randrange(2),
    "torch": _from_torch,
    "space": lambda env: int(env.action_space.sample()),
    "module": lambda env: int(STREAM.integers(2)),
    "entropy": lambda env: random.SystemRandom().randrange(2),
}
SPOILED = {
    "nan": lambda seen: seen * np.float32([1, np.nan]),
    "huge": lambda seen: np.float64([1e300, 0]),
    "none": lambda seen: None,
    "scalar": lambda seen: 1.0,
    "long": lambda seen: np.zeros(3, np.float32),
    "ragged": lambda seen: [1, [2, 3]],
    "text": lambda seen: ["a", "b"],
}


class Coin(gymnasium.Env):
    """It forgets `super().reset(seed=seed)`. From step `at` on, it spoils what it is told to."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 1, (2,))

    def __init__(self, toss="own", observation=None, reward=None, at=0, locked=False):
        self.toss, self.observation, self.reward, self.at = toss, observation, reward, at
        self.steps, self.lock = 0, threading.Lock() if locked else None

    def show(self):
        self.side = TOSSES[self.toss](self)
        seen = np.eye(2, dtype=np.float32)[self.side]
        return SPOILED[self.observation](seen) if self.observation and self.is_due() else seen

    def is_due(self):
        return self.steps >= self.at

    def reset(self, *, seed=None, options=None):
        return self.show(), {}

    def step(self, action):
        self.steps += 1
        reward = float(action == self.side)
        if self.reward and self.is_due():
            reward = None if self.reward == "none" else float(self.reward)
        return self.show(), reward, False, False, {}


class Prize(Coin):
    """Pays an amount that it draws, unseeded, when it is made."""

    def __init__(self, **options):
        super().__init__(**options)
        self.prize = random.SystemRandom().random()

    def step(self, action):
        return self.show(), self.prize, False, False, {}


class Dated(Coin):
    def step(self, action):
        return self.show(), 0.0, False, {}


def counting(env):
    """Pays the number of steps so far, which a closure holds."""
    steps = [0]

    def pay(_reward):
        steps[0] += 1
        return steps[0]

    return gymnasium.wrappers.TransformReward(env, pay)


def scaled(env, by):
    return gymnasium.wrappers.TransformReward(env, lambda reward: by * reward)


class Shared(gymnasium.RewardWrapper):
    """All its copies count their steps in one place."""

    def __init__(self, env):
        super().__init__(env)
        Shared.steps = 0

    def reward(self, reward):
        Shared.steps += 1
        return Shared.steps


def unreadable(env):
    return Path("nowhere/map.txt").read_text()


def wordy(env):
    env.observation_space = spaces.Dict(mission=spaces.Space())
    return env


def network(shape, actions, fault=None):
    import torch

    faults = {
        None: lambda q: q,
        "masked": lambda q: q.masked_fill(torch.arange(actions) == 0, -torch.inf),
        "double": torch.Tensor.double,
        "squeezed": torch.squeeze,
        "detached": torch.detach,
        "unseeded": lambda q: q + np.random.default_rng().random(),
    }
    layer = torch.nn.Linear(shape[0], actions)
    layer.register_forward_hook(lambda _layer, _inputs, q: faults[fault](q))
    return layer


class Distinct(ReplayRule):
    """It counts on a buffer that holds a whole batch."""

    def __init__(self, config, buffer, random):
        assert buffer.capacity >= config.replay.batch_size
        super().__init__(config, buffer, random)

    def sample(self, batch, progress):
        batch.slots[: batch.size] = STREAM.choice(self.buffer.filled, batch.size, replace=False)


class LampUint8(Environment):
    """Compiled. One of three lamps is lit, and its action pays 1."""

    lamps: Bytes
    lit: int
    dtype = np.uint8

    def __init__(self, _config, random):
        super().__init__(random, shape=(3,), actions=3, dtype=self.dtype)
        self.lamps = self.raw_observation

    @compiled
    def reset(self) -> None:
        self.lamps[self.lit] = 0
        self.lit = self.random.below(3)
        self.lamps[self.lit] = 1

    @compiled
    def step(self, action: int) -> float:
        reward = 1.0 if action == self.lit else 0.0
        self.reset()
        return reward


class LampBool(LampUint8):
    dtype = bool


class Precise(LampUint8):
    dtype = np.float64


class LampFloat32(LampUint8):
    seen: Floats
    dtype = np.float32

    def __init__(self, config, random):
        super().__init__(config, random)
        self.seen = self.observation

    @compiled
    def reset(self) -> None:
        self.seen[self.lit] = 0
        self.lit = self.random.below(3)
        self.seen[self.lit] = 1


class Walk(Environment):
    """Compiled. It draws a prize when it is made, and its noise from Numba's own generator."""

    seen: Floats
    prize: float
    steps: int
    registered_limit = 10

    def __init__(self, _config, random):
        super().__init__(random, shape=(1,), actions=2, prize=random.uniform())
        self.seen = self.observation

    @compiled
    def reset(self) -> None:
        self.seen[0] = 0

    @compiled
    def step(self, action: int) -> float:
        self.steps += 1
        self.seen[0] += np.random.random() if self.steps != 1500 else np.inf  # noqa: NPY002
        return self.prize


gymnasium.register("Coin-v0", Coin, max_episode_steps=10)
gymnasium.register("Dated-v0", Dated, max_episode_steps=10)
gymnasium.register("Prize-v0", Prize, max_episode_steps=10)
