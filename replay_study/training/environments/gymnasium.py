"""Any Gymnasium environment with discrete actions, stepped in Python by the compiled loop."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from replay_study.config.schema import RunConfig
from replay_study.messages.errors import UsageError
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random


class Gymnasium(Environment):
    """Observations are flattened to float32, except that your own network gets a `Box` as it is."""

    def __init__(self, config: RunConfig, random: Random) -> None:
        options: dict[str, Any] = {"disable_env_checker": True, **config.env.kwargs}
        self.env = gymnasium.make(
            str(config.env.id), max_episode_steps=config.env.max_episode_steps, **options
        )
        self.registered_limit = self.env.spec.max_episode_steps if self.env.spec else None
        space, moves = self.env.observation_space, self.env.action_space
        if not isinstance(moves, spaces.Discrete):
            raise UsageError(f"env.id={config.env.id}: DQN needs Discrete actions, not {moves}")
        if not space.is_np_flattenable:
            raise UsageError(f"env.id={config.env.id}: {space} does not flatten to an array")

        is_array = isinstance(space, spaces.Box | spaces.MultiBinary)
        shape = tuple(space.shape or ()) if is_array else (spaces.flatdim(space),)
        is_kept = is_array and config.agent.network is not None
        is_compact = is_kept and space.dtype != np.float64
        super().__init__(
            random,
            shape=shape if is_kept else (spaces.flatdim(space),),
            actions=int(moves.n),
            dtype=np.dtype(space.dtype) if is_compact else np.float32,
        )
        self._first_action = int(moves.start)
        self._destination = self.observation.reshape(shape)
        self._flatten = None if is_array else partial(spaces.flatten, space)

    def reset(self) -> None:
        # A seed per episode, so that its start does not depend on what earlier ones drew.
        seen, _ = self.env.reset(seed=self.random.below(2**31))
        self._destination[...] = self._flatten(seen) if self._flatten else seen
        self.terminated = self.truncated = False

    def step(self, action: int) -> float:
        seen, reward, terminated, truncated, _ = self.env.step(action + self._first_action)
        self._destination[...] = self._flatten(seen) if self._flatten else seen
        if terminated or truncated:
            self.terminated, self.truncated = terminated, truncated
        return float(reward)

    def modules(self) -> list[str]:
        return [type(self.env.unwrapped).__module__]

    def close(self) -> None:
        self.env.close()
