"""The engine against the released one, on the same steps of the same runs."""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.cells import WIDE, overrides_of
from benchmarks.servers import Server

ROOT = Path(__file__).parents[1]
RELEASE = "3933da1"
ROUNDS = 15
ROUND_SECONDS = 0.04
FRESH_UPDATES = 4000
TRAINED_UPDATES, TRAINING_SECONDS = 200_000, 2.0
"""A network counts as trained after either."""


@contextmanager
def released_code() -> Iterator[Path]:
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    with TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        yield Path(folder)


def time_command(code: Path, folder: Path, command: str) -> float:
    """The seconds of `python -m COMMAND`, with this checkout on the path."""
    words, variables = [sys.executable, "-m", *command.split()], {"PYTHONPATH": str(code)}
    started = time.perf_counter()
    subprocess.run(words, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - started


def time_against_release(cells: list[str]) -> pd.DataFrame:
    with released_code() as released:
        pair = [Server(sys.executable, "itself", PYTHONPATH=str(code)) for code in (released, ROOT)]
        table = pd.DataFrame({"cell": cell, **_speed_ups(pair, cell)} for cell in cells)
    if len(wide := table[table["cell"].isin(WIDE)]):
        means = wide[["fresh", "trained"]].agg(statistics.geometric_mean)
        table.loc[len(table)] = {"cell": "geometric mean of widths from 64", **means}
    return table


def _speed_ups(pair: list[Server], cell: str) -> dict[str, float]:
    """The two give the same bits, so they stay in step."""

    def seconds(updates: float, is_new: bool) -> list[float]:
        order = {"overrides": overrides_of(cell), "updates": updates, "is_new": is_new}
        return [server.ask(json.dumps(order)) for server in pair]

    def speed_up(updates: float, is_new: bool) -> float:
        rounds = (seconds(updates, is_new) for _ in range(ROUNDS))
        return statistics.median(before / now for before, now in rounds)

    seconds(16, True)
    pace = 16 / seconds(16, False)[0]
    fresh = speed_up(min(FRESH_UPDATES, pace * ROUND_SECONDS), True)
    seconds(min(TRAINED_UPDATES, pace * TRAINING_SECONDS), False)
    return {"fresh": fresh, "trained": speed_up(pace * ROUND_SECONDS, False)}
