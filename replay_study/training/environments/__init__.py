"""The contract of an environment, and how a config's is made."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from replay_study.config.schema import RunConfig
from replay_study.jit import Bytes, Struct, compiled, inline
from replay_study.jit.arrays import as_floats
from replay_study.messages.errors import ContractError
from replay_study.messages.wording import glimpse
from replay_study.training.choices import find_class
from replay_study.training.environments.physics import apply_kwargs
from replay_study.training.randomness import Random

OBSERVATION_DTYPES = (np.dtype(np.float32), np.dtype(np.uint8), np.dtype(bool))
_LARGEST = float(np.finfo(np.float32).max)

Physics = Mapping[str, Any]


class Environment(Struct):
    """`reset` and `step` write the observation in place. The loop applies the episode cap.

    Play it through `checked_reset` and `checked_step`.
    """

    raw_observation: Bytes
    terminated: bool
    truncated: bool
    random: Random
    actions: int
    observed_floats: int
    refused_reward: float
    registered_limit: int | None = None
    observation_bounds: tuple[ArrayLike, ArrayLike] | None = None
    """The lowest and highest values, for wrappers that ask."""
    physics: ClassVar[Physics] = {}
    """The attributes that `env.kwargs` and wrappers may set, each with the type of its values."""
    gymnasium_id: str | None = None
    """Gymnasium's environment with the same `physics` and `state`, which can draw it."""

    def __init__(
        self,
        random: Random,
        shape: tuple[int, ...],
        actions: int,
        dtype: DTypeLike = np.float32,
        **fields: Any,
    ) -> None:
        if np.dtype(dtype) not in OBSERVATION_DTYPES:
            raise ContractError(
                f"the dtype of an observation is float32, uint8 or bool, not {np.dtype(dtype)}"
            )
        observation = np.zeros(shape, dtype)
        super().__init__(
            random=random,
            actions=actions,
            raw_observation=observation.reshape(-1).view(np.uint8),
            observed_floats=observation.size * (observation.dtype == np.float32),
            **fields,
        )
        self.observation: NDArray[Any] = observation

    @compiled
    @abstractmethod
    def reset(self) -> None:
        """Start an episode. It takes the same number of draws from `random` every time."""

    @compiled
    @abstractmethod
    def step(self, action: int) -> float:
        """Set `terminated` and `truncated`, and return the reward."""
        raise NotImplementedError

    def derive_physics(self) -> None:
        """Compute what follows from `env.kwargs`, such as `observation_bounds`."""

    def refuse_idle_physics(self) -> None:
        """Raise if an attribute has been set that the others keep from acting."""

    def snapshot(self) -> Any:
        """Its state, which can be pickled, and restored to any that the same config made."""
        return _fields(self)

    def restore(self, snapshot: Any) -> None:
        _set_fields(self, snapshot)

    def freeze_statistics(self) -> None:
        """Stop learning from what is seen, as a normalising wrapper does."""

    def refuse_non_finite(self, reward: float = 0.0) -> None:
        """What `checked_step` checks, for a caller in Python."""
        self.refused_reward = 0.0 if abs(reward) <= _LARGEST else reward
        if self.refused_reward != 0 or not np.isfinite(self.observation).all():
            raise NotFiniteError

    def locate(self, fault: ContractError, place: str) -> ContractError:
        """The error to raise for a fault that arose at, say, `step 12`."""
        if not isinstance(fault, NotFiniteError):
            return ContractError(f"at {place}, {fault}")
        if self.refused_reward != 0:
            return ContractError(f"at {place}, the reward is {self.refused_reward}")
        index = np.argwhere(~np.isfinite(np.atleast_1d(self.observation)))[0].tolist()
        value = np.atleast_1d(self.observation)[tuple(index)]
        whole = glimpse(self.observation)
        return ContractError(f"at {place}, the observation has {value} at {index}: {whole}")

    def modules(self) -> list[str]:
        """Where the dynamics are defined. A user's own source is part of a run's identity."""
        return [cls.__module__ for cls in type(self).__mro__]

    def close(self) -> None:
        """Free what the environment holds outside Python."""


class NotFiniteError(ContractError):
    """Compiled code cannot write a message, so `Environment.locate` does."""


@inline
def checked_reset(env: Environment) -> None:
    env.terminated = env.truncated = False
    env.reset()
    _check(env, 0.0)


@inline
def checked_step(env: Environment, action: int) -> float:
    reward = env.step(action)
    _check(env, reward)
    return reward


@inline
def _check(env: Environment, reward: float) -> None:
    is_reward_finite, is_finite = abs(reward) <= _LARGEST, True
    observation = as_floats(env.raw_observation)
    for i in range(env.observed_floats):
        is_finite &= abs(observation[i]) <= np.float32(_LARGEST)
    if not (is_reward_finite and is_finite):
        env.refused_reward = 0.0 if is_reward_finite else reward
        raise NotFiniteError


def make_environment(config: RunConfig, random: Random) -> Environment:
    name = config.env.name
    if name.startswith("minatar_"):
        name = f"{__name__}.minatar:MinAtar"
    maker = find_class(__name__, name)
    if isinstance(maker, type) and not issubclass(maker, Environment):
        raise ContractError(
            "it is no compiled Environment; for a Gymnasium one, "
            "register it and write env=gymnasium env.id=module:Name-v0"
        )
    environment: Environment = maker(config, random)
    environment.refuse_unset_fields()
    if config.env.is_compiled and config.env.kwargs:
        apply_kwargs(environment, config.env.kwargs)
    if config.env.wrappers:
        from replay_study.training.environments.gymnasium import Adapter
        from replay_study.training.environments.wrapped import Wrapped

        if not isinstance(environment, Adapter):  # Which has put them on already.
            return Wrapped(config, environment)
    return environment


def _fields(struct: Struct) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in struct.members:
        value = getattr(struct, name, None)
        if isinstance(value, Struct):
            found[name] = _fields(value)
        elif isinstance(value, np.ndarray):
            found[name] = value.copy()
        elif isinstance(value, int | float):
            found[name] = value
    return found


def _set_fields(struct: Struct, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        held: Any = getattr(struct, name)
        if isinstance(value, dict):
            _set_fields(held, value)
        elif isinstance(held, np.ndarray) and held.shape == value.shape:
            if held.flags.writeable:
                held[...] = value
        else:
            setattr(struct, name, value)
