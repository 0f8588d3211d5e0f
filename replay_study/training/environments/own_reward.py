"""Score an environment's own episodes by its own rewards, whatever its wrappers show the agent."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import gymnasium
import numpy as np

from replay_study.messages.errors import ContractError
from replay_study.messages.wording import glimpse
from replay_study.training.environments.monitor import Monitor

if TYPE_CHECKING:
    from replay_study.training.environments.gymnasium import Adapter

NEW_TASK_ADVICE = "a wrapper that defines a new task belongs in the environment's factory"


@dataclass
class _Episode:
    """From a reset of the environment itself, to its end or its next reset."""

    score: float = 0.0
    has_steps: bool = False
    is_over: bool = False
    is_reported: bool = False


class Tally(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The layer under `env.wrappers`, which sees every real step and reset."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.tallied = _Episode()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.tallied.is_over = True
        self.tallied = _Episode()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        episode = self.tallied
        if episode.is_over:
            raise ContractError(f"a wrapper steps on past the end of an episode; {NEW_TASK_ADVICE}")
        answer = _, reward, terminated, truncated, _ = self.env.step(action)
        episode.has_steps, episode.is_over = True, bool(terminated or truncated)
        try:
            episode.score += as_number(reward)
        except ContractError as fault:
            raise ContractError(f"under the wrappers, {fault}; {NEW_TASK_ADVICE}") from None
        if not math.isfinite(episode.score):
            raise ContractError(f"under the wrappers, the reward is {glimpse(reward)}")
        return answer


class MonitorUnderWrappers(Monitor):
    """Reports the tally's episodes, but for any that began and ended between two actions."""

    def __init__(self, env: "Adapter") -> None:
        super().__init__(env=env)
        self._tally = next(layer for layer in env.layers if isinstance(layer, Tally))
        self._episode = self._tally.tallied

    def reset(self) -> None:
        earlier = self._tally.tallied
        super().reset()
        if self._tally.tallied is earlier and earlier.has_steps:  # The wrappers kept it going.
            self._tally.reset(seed=cast("Adapter", self.env).episode_seed())
            super().reset()
        self._episode = self._tally.tallied

    def count(self, reward: float, is_last: bool, is_cut: bool) -> bool:
        if self._episode.is_reported:  # A wrapper that resets a step late.
            self._episode = self._tally.tallied
        episode, self.needs_reset = self._episode, is_last
        if is_last and not (is_cut or episode.is_over):
            super().reset()  # Only this tells a lost life from an episode that was ended early.
        if not (is_cut or (episode.is_over and not episode.is_reported)):
            return False
        self.score, episode.is_reported = episode.score, True
        self._episode = self._tally.tallied
        return True


def as_number(reward: Any) -> float:
    try:
        return float(reward.item() if type(reward) is np.ndarray else reward)
    except (TypeError, ValueError):
        raise ContractError(f"the reward is {glimpse(reward)}, not a number") from None
