"""A compiled environment under Gymnasium wrappers."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from replay_study.config.schema import RunConfig
from replay_study.messages.errors import ContractError
from replay_study.messages.wording import glimpse
from replay_study.training.environments import Environment
from replay_study.training.environments.gymnasium import Adapter
from replay_study.training.environments.physics import set_attribute

_GYMNASIUMS_OWN = {*dir(gymnasium.Env), "observation_space", "action_space"}


class Wrapped(Adapter):
    """Its episodes start where they do without wrappers, so seeds stay paired."""

    inner: Environment

    def __init__(self, config: RunConfig, inner: Environment) -> None:
        self.registered_limit = inner.registered_limit
        super().__init__(config, inner.random, _AsGymnasium(inner))
        self.inner = inner

    def modules(self) -> list[str]:
        return [*super().modules(), *self.inner.modules()]

    def episode_seed(self) -> int:
        return self.random.counter % 2**31  # The draws themselves are the inner environment's.


class _AsGymnasium(gymnasium.Env[Any, Any]):
    """What a wrapper finds at `unwrapped`. Its attributes are the compiled environment's."""

    inner: Any
    _has_new_physics = False

    def __init__(self, inner: Environment) -> None:
        vars(self)["inner"], example = inner, inner.observation
        widest = {"f": (-np.inf, np.inf), "u": (0, 255), "b": (0, 1)}[example.dtype.kind]
        low, high = (np.full_like(example, bound) for bound in inner.observation_bounds or widest)
        self.observation_space = spaces.Box(low, high, dtype=example.dtype.type)
        self.action_space = spaces.Discrete(inner.actions)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "inner" not in vars(self):  # As while it is unpickled.
            raise AttributeError(name)
        return getattr(self.inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _GYMNASIUMS_OWN or (name == "state" and self.inner.gymnasium_id):
            super().__setattr__(name, value)
        else:
            set_attribute(self.inner, name, value, "unwrapped")
            vars(self)["_has_new_physics"] = True

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ContractError(
                f"reset(options={glimpse(options)}) would have no effect on a compiled "
                "environment; set unwrapped.state after the reset"
            )
        super().reset(seed=seed)
        self.inner.terminated = self.inner.truncated = False
        self.inner.reset()
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        inner = self.inner
        if not 0 <= action < inner.actions:  # Compiled code checks no bounds.
            raise ValueError(f"the action {action} is not in {self.action_space}")
        if self._has_new_physics:  # Only now, since they are set one at a time.
            inner.refuse_idle_physics()
            vars(self)["_has_new_physics"] = False
        if inner.gymnasium_id:
            inner.state[:] = self.state
        reward = inner.step(int(action))
        return self._observe(), reward, inner.terminated, inner.truncated, {}

    def close(self) -> None:
        self.inner.close()

    def _observe(self) -> Any:
        if self.inner.gymnasium_id:  # A new array each time, since a wrapper may keep the last.
            vars(self)["state"] = self.inner.state.copy()
        return self.inner.observation.copy()
