"""Train on Slurm, as one job array. Tasks leave shards in a spool, which this process stores."""

import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import submitit

from replay_study.execution.attempt import attempt
from replay_study.execution.events import ONE_THREAD, TICK_SECONDS, Events, failure
from replay_study.messages.errors import UsageError
from replay_study.planning.backlog import Backlog
from replay_study.store.shards import list_shards, read_shard, to_outcomes
from replay_study.store.writer import Writer
from replay_study.training.records import Result, Run, outputs_text

MAX_TASKS = 1000
"""Slurm's default `MaxArraySize` is 1001."""
TIME_MARGIN = 4
POLL_SECONDS = 2.0, 30.0
"""The first wait between questions to the scheduler, and the longest."""
SILENT_POLLS = 20
LAG_SECONDS = 5.0
"""How long a file that a task wrote may take to show on this machine."""
NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid|.*PerJob|launch failed"
)
"""Reasons for which Slurm leaves a task in the queue for ever."""


def _train_pack(runs: list[Run], spool: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, which delays scancel.
    writer = Writer(spool)
    for event in attempt(runs):
        if isinstance(event, Result):
            writer.add(event)
        writer.flush_if_due()
    writer.flush()


def execute(backlog: Backlog, _workers: int, _checkpoints: object) -> Events:
    if not shutil.which("sbatch"):
        raise UsageError("executor=slurm: sbatch is not on the PATH")
    folder = backlog.plan.path.resolve() / "slurm"
    spool, name_file = folder / "spool", folder / "job_name"
    spool.mkdir(parents=True, exist_ok=True)
    waiting = {run.id: run for run in backlog}
    if name_file.exists():  # A command that was killed left its tasks running.
        _cancel(name_file.read_text())
    yield from _collect(spool, waiting)
    name = f"replay-study-{uuid.uuid4().hex[:8]}"
    name_file.write_text(name)
    try:
        tasks = _submit(backlog, waiting, folder, name)
        for alive in _watch(name):
            yield from _collect(spool, waiting)
            for task in tasks.keys() - (tasks.keys() if alive is None else alive):
                for run in tasks.pop(task):
                    if waiting.pop(run.id, None):
                        yield failure(run, f"Slurm task {task} ended without it; see {folder}")
            yield None
            if not waiting:
                break
    finally:
        _cancel(name)


def _submit(backlog: Backlog, waiting: dict[str, Run], folder: Path, name: str) -> dict[str, Any]:
    """The runs of each task, by its id."""
    command = backlog.plan.command
    seconds = max(60 * (command.executor.task_minutes or 0), backlog.seconds / (MAX_TASKS - 1))
    if not (packs := list(backlog.packs(seconds, waiting.values()))):
        return {}
    longest = max(math.fsum(map(backlog.seconds_of, pack)) for pack in packs)
    memory = max(cost.memory for cost in backlog.costs.values())
    environment = ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    options = {
        "time": math.ceil(10 + TIME_MARGIN * longest / 60),
        "mem": f"{math.ceil(1024 + memory / 2**20)}M",
        "cpus_per_task": 1,
        "array_parallelism": command.workers or len(packs),
        "setup": [f"export {key}={shlex.quote(value)}" for key, value in environment.items()],
    }
    for key, value in command.executor.kwargs.items():
        options[key] = [*options[key], *value] if key == "setup" else value  # type: ignore[misc]
    if "job_name" in options:
        raise UsageError("executor.kwargs.job_name: the name is how a study finds its tasks")
    try:
        executor = submitit.SlurmExecutor(str(folder / "%j"))
        executor.update_parameters(**options, job_name=name)
        jobs = executor.map_array(_train_pack, packs, [folder / "spool"] * len(packs))
    except (ValueError, submitit.core.utils.FailedJobError) as error:
        raise UsageError(f"executor=slurm: {str(error).strip().splitlines()[0]}") from error
    return {job.job_id: pack for job, pack in zip(jobs, packs, strict=True)}


def _watch(name: str) -> Iterator[set[str] | None]:
    """Each tick, the tasks that were queued or running a short while ago, or None for no news.

    It asks `squeue`, since submitit never sees a cancelled job end on a cluster with no accounting.
    """
    command = ["squeue", "--me", "--noheader", "--array", "--format=%i %r", f"--name={name}"]
    pause, silences = POLL_SECONDS[0], 0
    before: dict[str, str] = {}
    while silences < SILENT_POLLS:
        answer = subprocess.run(command, capture_output=True, text=True, check=False)
        silences = silences + 1 if answer.returncode else 0
        reasons = dict(line.split(" ", 1) for line in answer.stdout.splitlines())
        if reasons and reasons == before and all(map(NEVER_STARTS.match, reasons.values())):
            reason = min(reasons.values())
            raise UsageError(f"executor=slurm: tasks cannot start ({reason}); see executor.kwargs")
        before = reasons
        for _ in range(round(max(pause, LAG_SECONDS) / TICK_SECONDS)):
            time.sleep(TICK_SECONDS)
            yield None
        yield None if answer.returncode else set(reasons)
        pause = min(1.2 * pause, POLL_SECONDS[1])
    raise UsageError(f"executor=slurm: squeue does not answer: {answer.stderr.strip()}")


def _collect(spool: Path, waiting: dict[str, Run]) -> Iterator[Result]:
    for path in list_shards(spool):
        if (table := read_shard(path)) is not None:
            logs = dict(zip(table["run_id"].to_pylist(), table["log"].to_pylist(), strict=True))
            for run_id, outcome in to_outcomes(table).items():
                run = waiting.get(run_id)
                if run and outputs_text(run.log, run.metric_sources) == logs[run_id]:
                    yield Result(waiting.pop(run_id), outcome)
        path.unlink()


def _cancel(name: str) -> None:
    subprocess.run(["scancel", "--me", f"--name={name}"], capture_output=True, check=False)
