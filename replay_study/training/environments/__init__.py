"""The contract of an environment. Each module here holds one, named after it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from replay_study.config.schema import RunConfig
from replay_study.jit import Bytes, Struct, compiled
from replay_study.training.choices import find_class
from replay_study.training.randomness import Random


class Environment(Struct):
    """`reset` and `step` write the observation in place. The loop applies the episode cap."""

    raw_observation: Bytes
    terminated: bool
    truncated: bool
    random: Random
    actions: int
    registered_limit: int | None = None

    def __init__(
        self,
        random: Random,
        shape: tuple[int, ...],
        actions: int,
        dtype: DTypeLike = np.float32,
        **fields: Any,
    ) -> None:
        self.observation: NDArray[Any] = np.zeros(shape, dtype)
        raw = self.observation.reshape(-1).view(np.uint8)
        super().__init__(random=random, actions=actions, raw_observation=raw, **fields)

    @compiled
    def reset(self) -> None:
        """Start an episode. It takes the same number of draws from `random` every time."""

    @compiled
    def step(self, action: int) -> float:
        """Set `terminated` and `truncated`, and return the reward."""
        return 0.0

    def modules(self) -> list[str]:
        """Where the dynamics are defined. A user's own source is part of a run's identity."""
        return [type(self).__module__]

    def close(self) -> None:
        """Free what the environment holds outside Python."""


def make_environment(config: RunConfig, random: Random) -> Environment:
    environment: Environment = find_class(__name__, config.env.name)(config, random)
    return environment
