"""Ask Slurm about a study's tasks, and cancel them.

It asks `squeue`, since submitit never sees a cancelled job end on a cluster with no accounting.
"""

import hashlib
import os
import re
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

_ENDED = re.compile(
    r"BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT"
)
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid|.*PerJob|launch failed"
)
_ANSWER_SECONDS = 120


class Status(NamedTuple):
    state: str
    limit: str = ""
    reason: str = ""

    @property
    def limit_seconds(self) -> int:
        """Slurm writes [[days-]hours:]minutes:seconds."""
        parts = map(int, reversed(re.findall(r"\d+", self.limit)))
        return sum(part * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))

    @property
    def has_ended(self) -> bool:
        return bool(_ENDED.match(self.state))

    @property
    def is_stuck(self) -> bool:
        """Slurm would leave it in the queue for ever."""
        return bool(_NEVER_STARTS.match(self.reason))


class NoAnswerError(Exception):
    """`squeue` failed, which says nothing about the tasks."""


def job_name(study: Path) -> str:
    """That of all of a study's tasks, and not of those of a copy of it."""
    return f"replay-study-{hashlib.sha256(os.fsencode(study)).hexdigest()[:10]}"


def read_queue(name: str) -> dict[str, Status]:
    """By task id. Slurm lists a task for some minutes after its end."""
    options = ["--all", "--states=all", "--array", "--noheader", "--format=%i %T %l %r"]
    lines = _call("squeue", "--me", f"--name={name}", *options).splitlines()
    rows = (line.split(" ", 3) for line in lines if line[:1].isdigit())
    return {task: Status(*status) for task, *status in rows}


def cancel(tasks: Collection[str]) -> None:
    if tasks:
        _call("scancel", "--quiet", *tasks)


def without_filters() -> dict[str, str]:
    """The environment, less the settings that would hide, spare or rename our tasks."""
    ours = "SQUEUE_", "SCANCEL_", "SBATCH_JOB_NAME", "SBATCH_ARRAY_INX", "SBATCH_WAIT"
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def _call(*command: str) -> str:
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, env=without_filters(), timeout=_ANSWER_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"{command[0]} does not answer") from None
    if answer.returncode:
        raise NoAnswerError(f"{command[0]} does not answer: {answer.stderr.strip()}")
    return answer.stdout
