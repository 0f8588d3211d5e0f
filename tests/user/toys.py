"""A user's module: environments, a network and replay rules, with known answers or known faults."""

import os
import signal
import time
import traceback
import uuid
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from replay_study.training.randomness import Random
from replay_study.training.replay import ReplayRule


class Chain(gymnasium.Env):
    """Both actions move on by one state. Action 1 pays 1, and action 0 pays nothing."""

    action_space = spaces.Discrete(2)

    def __init__(self, states=3, ends=True, also_truncates=False, scale=1.0):
        self.observation_space = spaces.Discrete(states)
        self.ends, self.also_truncates, self.scale = ends, also_truncates, scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action):
        self.state = (self.state + 1) % self.observation_space.n
        terminated = self.ends and self.state == 0
        return self.state, self.scale * action, terminated, terminated and self.also_truncates, {}


class Faulty(Chain):
    """Fails in its chosen way for as long as a file named `broken` exists, but not in a trial."""

    def __init__(self, fault="none"):
        super().__init__()
        self.fault = fault

    def step(self, action):
        if self.fault != "none" and _is_there("broken") and "trial" not in _callers():
            if self.fault == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            raise RuntimeError("the motor burned out")
        return super().step(action)


class Slow(Chain):
    """A step takes 5 ms while a file named `slow` exists. Its 300th leaves a file behind."""

    steps = 0

    def __init__(self, seconds=0.005):
        super().__init__()
        self.seconds = seconds

    def step(self, action):
        self.steps += 1
        if self.steps == 300:
            Path(f"passed_300_{uuid.uuid4().hex}").touch()
        if _is_there("slow"):
            time.sleep(self.seconds)
        return super().step(action)


def _is_there(name):
    """In a way that no run records, so that a test can steer a run without changing its id."""
    return os.access(name, os.F_OK)


def _callers():
    return {Path(frame.filename).stem for frame in traceback.extract_stack()}


def slow_metric(probe):
    if _is_there("slow"):
        time.sleep(1)
    return 0


class Spaces(gymnasium.Env):
    """Random observations from the named space, and actions that do not start at 0."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, kind):
        box = spaces.Box(-1, 1, (2, 2), np.float64)
        self.observation_space = {
            "box": box,
            "scalar": spaces.Box(0, 1, ()),
            "image": spaces.Box(0, 255, (5, 5, 3), np.uint8),
            "dict": spaces.Dict(a=box, b=spaces.Discrete(3)),
            "tuple": spaces.Tuple([spaces.MultiBinary(3), spaces.MultiDiscrete([2, 4])]),
            "sequence": spaces.Sequence(box),
        }[kind]
        self.shown = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.step(0)[0], {}

    def step(self, action):
        assert action in self.action_space
        self.shown.append(self.observation_space.sample())
        return self.shown[-1], float(action), False, False, {}


class SameStarts(gymnasium.Wrapper):
    """A classic-control environment whose episodes start where the compiled one's do."""

    def __init__(self, name, seed):
        super().__init__(gymnasium.make(name).unwrapped)
        self.name, self.random = name, Random(seed, "episodes")

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed)
        if self.name == "MountainCar-v0":
            self.env.state = np.array([-0.6 + 0.2 * self.random.uniform(), 0])
        elif self.name == "CartPole-v1":
            self.env.state = np.array([-0.05 + 0.1 * self.random.uniform() for _ in range(4)])
        else:
            self.env.state = np.float32([-0.1 + 0.2 * self.random.uniform() for _ in range(4)])
            return self.env._get_ob(), {}
        return np.float32(self.env.state), {}


def same_starts(name, seed=0):
    return SameStarts(name, seed)


def noisy_network(observation_shape, actions, outputs=None):
    """With dropout and batch statistics, so that its mode and torch's own stream matter."""
    from torch import nn

    inputs = int(np.prod(observation_shape))
    hidden = [nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2)]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(8, outputs or actions))


def sized_network(observation_shape, actions, units=32):
    from torch import nn

    layers = nn.Linear(observation_shape[0], units), nn.ReLU(), nn.Linear(units, actions)
    return nn.Sequential(*layers)


class PlainUniform(ReplayRule):
    def sample(self, batch, progress):
        batch.slots[: batch.size] = [
            self.random.below(self.buffer.filled) for _ in range(batch.size)
        ]


class Overshooting(ReplayRule):
    def sample(self, batch, progress):
        batch.slots[:] = self.buffer.filled


gymnasium.register("Chain-v0", Chain, max_episode_steps=10)
gymnasium.register("Endless-v0", Chain)
gymnasium.register("Faulty-v0", Faulty, max_episode_steps=10)
gymnasium.register("Slow-v0", Slow, max_episode_steps=10)
gymnasium.register("Spaces-v0", Spaces, max_episode_steps=1000)
gymnasium.register("SameStarts-v0", same_starts)
