"""Train runs wherever an executor has put them. An exception fails its own run only."""

import json
import sys
import time
import traceback
from collections.abc import Generator, Iterable
from functools import cache

import numpy as np

from replay_study.execution.checkpoints import Checkpoint
from replay_study.execution.events import TICK_SECONDS, Progress, failure
from replay_study.messages.errors import ContractError
from replay_study.store.checkpoints import Checkpoints
from replay_study.store.versions import installed_versions
from replay_study.training.records import Cell, Outcome, Result, Run
from replay_study.training.train import Training

_RECENT_EPISODES = 20


def attempt(
    runs: Iterable[Run], checkpoints: Checkpoints | None = None
) -> Generator[Result | Progress, None, None]:
    """Closing it saves the run that is under way."""
    for run in runs:
        versions = _versions(_packages(run.cell))
        checkpoint = Checkpoint(checkpoints, run, versions)
        while True:
            try:
                result = Result(run, (yield from _train(run, checkpoint)))
            except Exception as error:
                if checkpoint.is_untried:
                    print(f"{run.id} starts again; its checkpoint: {error!r}", file=sys.stderr)
                    checkpoint.discard()
                    continue
                is_explained = isinstance(error, ContractError)
                result = failure(run, str(error) if is_explained else traceback.format_exc())
            break
        result.outcome.versions = versions
        yield result


def _train(run: Run, checkpoint: Checkpoint) -> Generator[Progress, None, Outcome]:
    cell = run.cell
    with cell.code.running() as running, Training(cell.config, run.seed, run.log) as training:
        checkpoint.restore(training, running)
        reported = time.monotonic() - TICK_SECONDS * checkpoint.is_untried
        for share in training.slices():
            checkpoint.save_if_due(training)
            if time.monotonic() - reported >= TICK_SECONDS and not training.loop.finished:
                reported = time.monotonic()
                recent = training.series["episode_return"][-_RECENT_EPISODES:]
                try:
                    yield Progress(run, share, training.seconds, np.mean(recent or np.nan).item())
                except GeneratorExit:
                    checkpoint.save_if_due(training, is_stopping=True)
                    raise
        outcome = training.outcome()
        training.close()  # What it writes as it closes is no input either.
        outcome.inputs = running.recorder.inputs()
        return outcome


def _packages(cell: Cell) -> tuple[str, ...]:
    torch = ("torch",) * cell.config.uses_torch
    gymnasium = ("gymnasium",) * cell.config.env.uses_gymnasium
    return ("replay-study", "numba", "llvmlite", "numpy", *torch, *gymnasium, *cell.packages)


@cache
def _versions(packages: tuple[str, ...]) -> str:
    return json.dumps(installed_versions(packages))
