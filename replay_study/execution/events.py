"""What an executor tells the command."""

from collections.abc import Generator
from typing import NamedTuple

from replay_study.training.records import Outcome, Result, Run

TICK_SECONDS = 0.2
"""How often an executor yields, at least."""


class Progress(NamedTuple):
    run: Run
    share: float
    seconds: float
    """Of training so far, before a checkpoint too."""
    recent_return: float


class Stored(NamedTuple):
    """A result that is in the study already. Its outcome has no logs."""

    run: Run
    outcome: Outcome


Event = Result | Stored | Progress | str | None
"""Text is news for the user, and None says that the executor is waiting."""
Events = Generator[Event, None, None]


def failure(run: Run, cause: str) -> Result:
    return Result(run, Outcome("failed", error=cause.strip().encode(errors="replace").decode()))
