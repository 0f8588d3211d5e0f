"""Your own environment: a corridor with a reward at its far end."""

from typing import Any

import gymnasium
from gymnasium import spaces


class Corridor(gymnasium.Env):
    def __init__(self, length: int = 8) -> None:
        self.length = length
        self.observation_space = spaces.Discrete(length + 1)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.position = 0
        return self.position, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        self.position = max(self.position + (1 if action else -1), 0)
        return self.position, -1.0, self.position == self.length, False, {}


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=100)
