"""Train runs wherever an executor has put them. An exception fails its own run only."""

import json
import pickle
import time
import traceback
from collections.abc import Generator, Iterable
from functools import cache
from typing import Any, NamedTuple

from replay_study.store.manifest import installed_versions
from replay_study.training.records import Cell, Outcome, Result, Run
from replay_study.training.train import Training

TICK_SECONDS = 0.2
"""How often an executor yields, at least."""


class Progress(NamedTuple):
    run: Run
    share: float


Event = Result | Progress | None
Events = Generator[Event, None, None]


def attempt(runs: Iterable[Run]) -> Generator[Result | Progress, None, None]:
    reported = time.monotonic()
    for run in runs:
        try:
            if run.cell.registration:
                _register(pickle.loads(run.cell.registration))
            with Training(run.cell.config, run.seed, run.log) as training:
                for share in training.slices():
                    if time.monotonic() - reported > TICK_SECONDS:
                        reported = time.monotonic()
                        yield Progress(run, share)
                result = Result(run, training.outcome())
        except Exception:
            result = failure(run, traceback.format_exc())
        result.outcome.versions = _versions(_packages(run.cell))
        yield result


def _packages(cell: Cell) -> tuple[str, ...]:
    torch = ("torch",) * (cell.config.learner == "torch")
    gymnasium = ("gymnasium",) * bool(cell.config.env.id)
    return ("replay-study", "numba", "llvmlite", "numpy", *torch, *gymnasium, *cell.packages)


@cache
def _versions(packages: tuple[str, ...]) -> str:
    return json.dumps(installed_versions(packages))


def _register(spec: Any) -> None:
    import gymnasium

    gymnasium.registry[spec.id] = spec


def failure(run: Run, cause: str) -> Result:
    return Result(run, Outcome("failed", error=cause.strip().encode(errors="replace").decode()))
