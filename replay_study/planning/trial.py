"""Play an environment for a moment, to see that it keeps its contract and whether it repeats."""

import hashlib
import sys
import time
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from replay_study.config.schema import RunConfig
from replay_study.messages.errors import ContractError
from replay_study.training.environments import Environment, NotFiniteError
from replay_study.training.environments.lifetime import Understudy, open_environment

STEPS, EPISODE_STEPS = 200, 80
SECONDS = 1.0
"""A slow environment plays fewer steps."""
FIRST_STEPS = 3
"""A value that is not finite may be a rare accident. Any later, it is left to fail its own run."""
_KEPT_OBSERVATIONS = 32


class Trial(NamedTuple):
    observations: NDArray[Any]
    """A batch of those that it showed."""
    actions: int
    registered_limit: int | None
    modules: list[str]
    repeatable: bool = True


class _Play(NamedTuple):
    trial: Trial
    history: list[bytes]
    """A hash of each step."""


def try_environment(config: RunConfig, is_evaluated: bool) -> Trial:
    if ":" not in config.env.name and not config.env.uses_gymnasium:  # Ours, which tests cover.
        return _play(config, steps=0).trial
    had_torch = "torch" in sys.modules
    first = _play(config, STEPS, time.monotonic() + SECONDS)
    steps, trial = len(first.history), first.trial
    if not had_torch and "torch" in sys.modules:
        trial.modules.append("torch")
    history = _play(config, steps).history
    # The first may differ by what it imported on the way, which a run imports beforehand.
    if history != first.history and history != _play(config, steps).history:
        return trial._replace(repeatable=False)
    if is_evaluated and history != _play(config, steps, is_evaluated=True).history:
        raise ContractError(
            "its copies share their state, in a global, a class or a process, "
            "so log.evaluate_every would change the run; keep the state in attributes"
        )
    return trial


def take_first_step(env: Environment) -> None:
    """By then it has usually opened its files."""
    env.reset()
    env.step(0)


def _play(
    config: RunConfig, steps: int, deadline: float = np.inf, is_evaluated: bool = False
) -> _Play:
    with ExitStack() as stack:
        env = stack.enter_context(open_environment(config, seed=0))
        understudy = stack.enter_context(closing(Understudy(config, 0))) if is_evaluated else None
        cap = min(config.env.max_episode_steps or EPISODE_STEPS, EPISODE_STEPS)
        history: list[bytes] = []
        shown, length = [], 0
        for action in np.random.default_rng(0).integers(env.actions, size=steps).tolist():
            try:
                if length == 0:
                    _reset(env)
                    shown.append(env.observation.copy())
                if understudy and len(history) in (0, 7):
                    with understudy.playing(env):
                        _reset(understudy.env)
                        understudy.env.step(action)
                reward = env.step(action)
                env.refuse_non_finite(reward)
            except ContractError as fault:
                if isinstance(fault, NotFiniteError) and len(history) >= FIRST_STEPS:
                    break
                raise env.locate(fault, f"step {len(history) + 1}") from None
            is_last = env.terminated or env.truncated or length + 1 == cap
            length = 0 if is_last else length + 1
            outcome = repr((reward, env.terminated, env.truncated)).encode()
            history.append(hashlib.sha256(env.observation.tobytes() + outcome).digest())
            if len(history) % (STEPS // _KEPT_OBSERVATIONS) == 1:
                shown.append(env.observation.copy())
            if time.monotonic() > deadline and len(history) >= FIRST_STEPS:
                break
        observations = np.array(shown[:_KEPT_OBSERVATIONS] or _starts(env))
        return _Play(Trial(observations, env.actions, env.registered_limit, env.modules()), history)


def _reset(env: Environment) -> None:
    env.terminated = env.truncated = False
    env.reset()
    env.refuse_non_finite()


def _starts(env: Environment) -> list[NDArray[Any]]:
    starts = []
    for _ in range(4):
        env.reset()
        starts.append(env.observation.copy())
    return starts
