"""Build a config's real run, and play a little of it twice, before any run starts."""

import hashlib
import math
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.config.validate import replace
from replay_study.messages.errors import ContractError, FrozenValueError
from replay_study.training.environments import NotFiniteError
from replay_study.training.train import Training
from replay_study.usercode.code import Code
from replay_study.usercode.inputs import Inputs

STEPS, UPDATES, EPISODE_STEPS = 200, 3, 80
SECONDS = 1.0
"""A slow environment plays fewer steps."""
FIRST_STEPS = 3
"""A value that is not finite may be a rare accident. Any later, it is left to fail its own run."""
_NEVER = 10**12


class Play(NamedTuple):
    history: bytes
    """A hash of all that it saw, and of what it learned."""
    warm_up: int
    """The steps before its updates."""
    modules: set[str]
    """Those of the user's that it imported, and torch if it was the first to."""
    inputs: Inputs


class Trial:
    """The network, the batch and the buffer are the run's own. Only its length is cut."""

    def __init__(self, config: RunConfig, code: Code) -> None:
        # A user's rule may count on a buffer that has warmed up.
        self._least = (config.replay.start or 0) if ":" in config.replay.name else 0
        steps = max(STEPS, self._least)
        brief = {
            "steps": max(config.steps or config.most_transitions, 2 * steps),
            "episodes": None,
            "tau": 1.0,
            "replay.train_every": 1,
            "env.max_episode_steps": min(config.env.max_episode_steps or 1, EPISODE_STEPS),
        }
        for key, value in brief.items():
            config = replace(config, key, value)
        self._config = config
        self.first = self._play(code, LogConfig(), steps, SECONDS)

    def repeat(self, code: Code, log: LogConfig) -> tuple[bool, Inputs]:
        """Whether it repeats, and what it reads. Raises if a log would change the run."""
        steps = self.first.warm_up
        try:
            logged = self._play(code, replace(log, "evaluation_episodes", 1), steps)
        except FrozenValueError as fault:  # No log may choose the learner.
            raise ContractError(str(fault)) from None
        if logged.history == self.first.history:
            return True, logged.inputs
        # The first may differ by what it imported on the way, which a run imports beforehand.
        plain, again = (self._play(code, LogConfig(), steps).history for _ in range(2))
        if plain == again != logged.history and log != LogConfig():
            raise ContractError(
                "its copies share their state, in a global, a class or a process, "
                "so the log would change the run; keep the state in attributes"
            )
        return plain == again, logged.inputs

    def _play(self, code: Code, log: LogConfig, steps: int, seconds: float = math.inf) -> Play:
        new_imports, history = {"torch"} - sys.modules.keys(), hashlib.sha256()
        with code.running() as running:
            with Training(self._config, 0, log) as training:
                self._warm_up = steps
                try:
                    for seen in self._script(training, seconds):
                        history.update(seen)
                except ContractError as fault:
                    if isinstance(fault.__context__, FrozenValueError):
                        raise FrozenValueError from None
                    is_accident = isinstance(fault.__context__, NotFiniteError)
                    if not is_accident or training.loop.step <= FIRST_STEPS:
                        raise
            modules = {*running.modules(), *(new_imports & sys.modules.keys())}
            return Play(history.digest(), self._warm_up, modules, running.recorder.reads.inputs())

    def _script(self, training: Training, seconds: float) -> Iterator[bytes]:
        """Steps, updates, each log and intervention once, and steps to show what those did."""
        loop, agent, deadline = training.loop, training.agent, time.monotonic() + seconds
        events, training.events = training.events, []
        agent.start = _NEVER
        while loop.step < self._warm_up:
            yield _step(training)
            if time.monotonic() > deadline and loop.step >= FIRST_STEPS:
                self._warm_up = loop.step
        if loop.step >= self._least:
            agent.start = loop.step
            training.advance(UPDATES)
            agent.start = _NEVER
        for _, event in events:
            event(training)
        yield from (_step(training) for _ in range(self._warm_up // 8 + 1))
        agent.interventions.refuse_stale_graphs()
        yield from (weights.tobytes() for weights in agent.learner.parameters().values())


def _step(training: Training) -> bytes:
    training.advance(1)
    loop, buffer = training.loop, training.agent.buffer
    outcome = training.series["episode_return"][-1:], loop.length, buffer.rewards[buffer.newest]
    return loop.env.observation.tobytes() + repr(outcome).encode()
