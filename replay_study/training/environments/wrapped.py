"""A compiled environment under Gymnasium wrappers."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from replay_study.config.schema import RunConfig
from replay_study.training.environments import Environment
from replay_study.training.environments.gymnasium import Adapter


class Wrapped(Adapter):
    """Its episodes start where they do without wrappers, so seeds stay paired."""

    inner: Environment

    def __init__(self, config: RunConfig, inner: Environment) -> None:
        self.registered_limit = inner.registered_limit
        super().__init__(config, inner.random, _AsGymnasium(inner))
        self.inner = inner

    def modules(self) -> list[str]:
        return [*super().modules(), *self.inner.modules()]

    def _episode_seed(self) -> int:
        return self.random.counter % 2**31  # The draws themselves are the inner environment's.


class _AsGymnasium(gymnasium.Env[Any, Any]):
    def __init__(self, inner: Environment) -> None:
        self.inner, example = inner, inner.observation
        widest = {"f": (-np.inf, np.inf), "u": (0, 255), "b": (0, 1)}[example.dtype.kind]
        low, high = (np.full_like(example, bound) for bound in inner.observation_bounds or widest)
        self.observation_space = spaces.Box(low, high, dtype=example.dtype.type)
        self.action_space = spaces.Discrete(inner.actions)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.inner.terminated = self.inner.truncated = False
        self.inner.reset()
        return self.inner.observation.copy(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        inner = self.inner
        if not 0 <= action < inner.actions:  # Compiled code checks no bounds.
            raise ValueError(f"the action {action} is not in {self.action_space}")
        reward = inner.step(int(action))
        return inner.observation.copy(), reward, inner.terminated, inner.truncated, {}

    def close(self) -> None:
        self.inner.close()
