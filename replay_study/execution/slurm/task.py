"""What a Slurm task does. It needs no command: it writes its results into the study itself."""

import math
import os
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path

from replay_study.execution.attempt import attempt
from replay_study.execution.events import Progress
from replay_study.execution.interrupts import STOP_SIGNALS, Stopped, interruptible
from replay_study.execution.slurm.ledger import Ledger
from replay_study.store.ages import current_runs
from replay_study.store.checkpoints import Checkpoints, checkpoints_of
from replay_study.store.index import logs_of
from replay_study.store.writer import Writer
from replay_study.training.records import Result, Run, outputs_text, serves

TIME_IS_UP = signal.SIGUSR2
"""submitit has Slurm send it shortly before the time limit."""
_PATIENCE_SECONDS = 20.0
"""Slurm allows 30 by default."""
_FLUSH_SECONDS = 60.0
"""Seldom, since a thousand tasks write to one folder."""


def train_pack(runs: list[Run], study: Path, checkpoints: Checkpoints | None) -> None:
    started, left = time.monotonic(), _unfinished(runs, study)
    finished, pause = len(runs) - len(left), checkpoints.seconds if checkpoints else math.inf
    writer = Writer(study / "runs", min(_FLUSH_SECONDS, pause))
    event: Result | Progress | None = None
    try:
        with (
            interruptible(_PATIENCE_SECONDS, [*STOP_SIGNALS, TIME_IS_UP]) as check,
            closing(attempt(left, checkpoints)) as events,
        ):
            try:
                for event in events:
                    if isinstance(event, Result):
                        writer.add(event)
                        finished += event.outcome.status != "failed"
                    writer.flush_if_due()
                    check()
            finally:
                writer.flush()
    except Stopped as stop:
        if stop.number == TIME_IS_UP:
            ledger, task, progress = Ledger(study), _task_id(), float(finished)
            if isinstance(event, Progress) and checkpoints_of(study, event.run.id):
                progress += event.share
            if not (ledger.has_got_further(task, progress) and _requeue()):
                ledger.note_time_out(task, time.monotonic() - started)
        raise SystemExit(stop.exit_status) from None


def _unfinished(runs: list[Run], study: Path) -> list[Run]:
    if os.environ.get("SLURM_RESTART_COUNT", "0") == "0":
        return runs
    stored = logs_of(current_runs(study))
    outputs = outputs_text(runs[0].log, runs[0].metric_sources)
    return [run for run in runs if not serves(outputs, stored.get(run.id))]


def _requeue() -> bool:
    """It starts again with the whole of its time limit."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm's answer, which may come first.
    return subprocess.run(["scontrol", "requeue", _task_id()]).returncode == 0


def _task_id() -> str:
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ["SLURM_JOB_ID"]
