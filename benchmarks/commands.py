"""Whole commands from the shell: their seconds, and the peak memory of their largest process."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import replay_study
from benchmarks.release import ROOT
from replay_study.config.compose import Composer
from replay_study.planning.backlog import Backlog
from replay_study.planning.plan import make_plan
from replay_study.store.writer import Writer, open_for_writing
from replay_study.training.records import Outcome, Result

SWEEP = "-m replay_study tau=1,4 seeds=10"
OWN_MODULE = (
    "-m replay_study env=minatar_breakout agent.network=examples.minatar_dqn:ConvNet steps=2000"
)
QUICK = "-m replay_study env=cart_pole tau=1,4,16 steps=10000 seeds=20 study=quick draw=true"
TINY_GRID = "-m replay_study experiment=full_grid steps=20 env.max_episode_steps=20 replay.start=19"


def time_commands() -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        cold = {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        commands = {
            "`make quick`, first compile": (QUICK, {"NUMBA_CACHE_DIR": str(Path(folder, "quick"))}),
            "2,000 steps, first compile": ("-m replay_study steps=2000 study=a", cold),
            "2,000 steps": ("-m replay_study steps=2000 study=b", cold),
            "2,000 steps of your own module": (f"{OWN_MODULE} study=e", cold),
            "the same, compiled already": (f"{OWN_MODULE} study=f", cold),
            "20 full runs, one worker": (f"{SWEEP} workers=1 study=c", cold),
            "20 full runs, two workers": (f"{SWEEP} workers=2 study=d", cold),
            "their resume": (f"{SWEEP} study=d", cold),
            "their load": (_load("d"), cold),
            "their figures": ("-m replay_study.figures multirun/d", cold),
            "their figures, unchanged": ("-m replay_study.figures multirun/d", cold),
            "full grid, dry run": ("-m replay_study experiment=full_grid dry_run=true", cold),
        }
        return pd.DataFrame(_run(folder, name, *command) for name, command in commands.items())


def time_full_grid() -> pd.DataFrame:
    """A tenth of the grid, then all: real runs of 20 steps, and made-up ones of full length."""
    rows = []
    for seeds in (3, 30):
        with TemporaryDirectory() as folder:
            _invent_study(f"experiment=full_grid seeds={seeds} store={folder}/multirun study=long")
            commands = {
                "run": f"{TINY_GRID} seeds={seeds} study=tiny",
                "resume": f"{TINY_GRID} seeds={seeds} study=tiny",
                "load": _load("tiny"),
                "figures, with full-length logs": "-m replay_study.figures multirun/long",
            }
            rows += [
                _run(folder, f"{9216 * seeds:,} runs: {k}", v, {}) for k, v in commands.items()
            ]
            tiny = replay_study.load(Path(folder, "multirun/tiny"))
            files = sum(path.is_file() for path in tiny.path.rglob("*"))
            page = Path(folder, "multirun/long/report.html").stat().st_size / 1e6
            print(f"{len(tiny.runs):,} runs in {files} files, with a report of {page:.1f} MB")
    return pd.DataFrame(rows)


def _load(study: str) -> str:
    return f"-c __import__('replay_study').load('multirun/{study}').runs"


def _run(folder: str, name: str, arguments: str, settings: dict[str, str]) -> dict[str, Any]:
    # Through a small process, since Linux counts a parent's memory in its child's peak.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-Sc", measure, sys.executable, *arguments.split()]
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | settings
    started = time.perf_counter()
    printed = subprocess.check_output(command, cwd=folder, env=variables, text=True)
    seconds, per_megabyte = (
        time.perf_counter() - started,
        1e6 if sys.platform == "darwin" else 976.6,
    )
    return {
        "command": name,
        "seconds": seconds,
        "MB": round(int(printed.split()[-1]) / per_megabyte),
    }


def _invent_study(overrides: str) -> None:
    """Random episodes of about 200 steps, more than a real MountainCar run has."""
    composer, rng = Composer(), np.random.default_rng(0)
    plan = make_plan(composer, composer.parse(overrides.split()))
    with open_for_writing(plan.path, plan.base, overrides.split(), print):
        writer = Writer(plan.path / "runs")
        for count, run in enumerate(Backlog(plan, {}), 1):
            config = run.cell.config
            lengths = rng.integers(100, 300, 1400)
            lengths[: int(rng.exponential(20) / config.tau)] = 2000
            lengths = lengths[: np.searchsorted(lengths.cumsum(), config.steps) + 1]
            score = float(-(lengths**2).sum() / lengths.sum())
            series = {"episode_length": lengths, "episode_return": -1.0 * lengths}
            updates = int(config.steps * config.tau)
            work = updates, updates * config.replay.batch_size
            writer.add(Result(run, Outcome("completed", score, score, *work, series=series)))
            if count % 2000 == 0:
                writer.flush()
        writer.flush()
