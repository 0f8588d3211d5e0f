"""What a long study relies on: checkpoints, estimates and the live view."""

import os
import pty
import re
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.release import RELEASE, ROOT, released_code, time_command
from replay_study.config.compose import Composer
from replay_study.execution.attempt import attempt
from replay_study.execution.checkpoints import Checkpoint
from replay_study.planning.backlog import Backlog
from replay_study.planning.plan import make_plan
from replay_study.planning.timing import measure
from replay_study.store.checkpoints import Checkpoints, checkpoints_of
from replay_study.training.train import Training
from replay_study.usercode.code import Running
from replay_study.usercode.recording import Recorder

MINATAR = "env=minatar_breakout agent.conv=[[16,3]] agent.hidden=[128] tau=0.25"
SAVED = {
    "default": "",
    "torch learner": "learner=torch",
    "512-512": "agent.hidden=[512,512]",
    "MinAtar, 100,000 transitions": f"{MINATAR} replay.capacity=1e5",
    "Acrobot, 10 million transitions": "env=acrobot replay.capacity=1e7",
}
TIMED = {
    "default": "",
    "τ 32": "tau=32 steps=20000",
    "softmax, in bursts": "agent.exploration=softmax replay.train_every=256",
    "C51": "env=cart_pole agent=c51 steps=50000",
    "ReDo and diagnostics": "agent.redo.period=200 log.diagnostics_every=200 steps=100000",
    "MinAtar": f"{MINATAR} steps=20000",
    "FrozenLake in Python": "env=gymnasium env.id=FrozenLake-v1 steps=50000",
    "torch learner": "learner=torch steps=4000",
}
_UNITS = {"s": 1, "min": 60, "h": 3600}


def backlog_of(overrides: str) -> Backlog:
    composer = Composer()
    return Backlog(make_plan(composer, composer.parse(overrides.split())), {})


def time_checkpoint(overrides: str) -> dict[str, Any]:
    """With a full buffer, onto the disk that holds the working folder."""
    backlog = backlog_of(f"{overrides} steps=1e9")
    (run,), timings = backlog, []
    with TemporaryDirectory(dir=".") as folder, Training(run.cell.config, 0, run.log) as training:
        training.agent.start = run.cell.config.replay.capacity
        training.advance(training.agent.start + 100)
        for _ in range(3):
            checkpoint = Checkpoint(Checkpoints(Path(folder), 0), run, "")
            checkpoint.restore(training, Running(Recorder((), ())))
            started = time.perf_counter()
            checkpoint.save_if_due(training)
            timings.append(time.perf_counter() - started)
            size = checkpoints_of(Path(folder), run.id)[0].stat().st_size
            checkpoint.discard()
    seconds, period = statistics.median(timings), backlog.plan.command.checkpoint_seconds
    return {"MB": size / 1e6, "seconds": seconds, "% of the time": 100 * seconds / period}


def time_estimate(overrides: str) -> dict[str, Any]:
    """What a dry run expects of one run, and what the run then takes."""
    measure(backlog := backlog_of(overrides), patience=30)
    *_, result = attempt(backlog)
    expected, taken = backlog.seconds, result.outcome.seconds
    return {"estimate, s": expected, "taken, s": taken, "ratio": expected / taken}


def watch_sweep(overrides: list[str]) -> dict[str, Any]:
    """Read a terminal as `make run` writes to it. The time left is that of the runs."""
    ours, theirs = pty.openpty()
    forecasts, first_report, started = [], float("nan"), time.monotonic()
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "replay_study", *overrides, f"store={folder}"]
        terminal = {"stderr": theirs, "stdout": theirs, "env": os.environ | {"TERM": "xterm"}}
        with subprocess.Popen(command, **terminal) as process, suppress(OSError):
            os.close(theirs)
            while text := os.read(ours, 2**16).decode(errors="replace"):
                now = time.monotonic() - started
                if left := re.search(r"about ([\d.]+) (\w+) left", text):
                    forecasts.append((now, float(left[1]) * _UNITS[left[2]]))
                if "A first report" in text:
                    first_report = now
    assert process.returncode == 0
    total, end = time.monotonic() - started, forecasts[-1][0]
    # In the last tenth, a second is a large share of what is left.
    errors = [left / (end - now) - 1 for now, left in forecasts if 0.1 <= now / end <= 0.9]
    return {
        "seconds": total,
        "first report, % of them": 100 * first_report / total,
        "error of the time left after a tenth, %": 100 * errors[0],
        "its worst from then on, %": 100 * max(errors, key=abs),
    }


def time_make_run(seeds: int) -> pd.DataFrame:
    """The sweep and its report, as each commit's Makefile makes them, with the code compiled."""
    sweep = f"tau=1,2,4,8,16,32 seed=range({seeds})"
    with released_code() as released, TemporaryDirectory() as folder:
        for name, code in {"now": ROOT, "before": released}.items():
            time_command(code, Path(folder), f"replay_study steps=2000 study={name}")
        commands = f"replay_study {sweep}", "replay_study.figures multirun/tau"
        before = sum(time_command(released, Path(folder), command) for command in commands)
    now = watch_sweep([*sweep.split(), "draw=true"])
    ratios = {f"seconds at {RELEASE}": before, "speed-up": before / now["seconds"]}
    return pd.DataFrame((now | ratios).items(), columns=["`make run`", f"with {seeds} seeds"])


def time_checkpoints() -> pd.DataFrame:
    return pd.DataFrame({"run": name} | time_checkpoint(own) for name, own in SAVED.items())


def time_estimates() -> pd.DataFrame:
    return pd.DataFrame({"run": name} | time_estimate(own) for name, own in TIMED.items())
