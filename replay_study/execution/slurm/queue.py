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

from replay_study.messages.wording import listing

_ENDED = re.compile(
    r"BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT"
)
_NEVER_STARTS = re.compile(
    r"""
    Partition(TimeLimit|Config) | BadConstraints | MaxMemPerLimit  # The job does not fit.
    | (Account|QOS)NotAllowed
    | (Assoc|QOS)Max\w+Per(Job|Node) | QOSMin  # A limit on one job, which no other job uses up.
    | DependencyNeverSatisfied
    | JobHoldMaxRequeue | launch\ failed  # Slurm holds it, until someone releases it.
    """,
    re.VERBOSE,
)
"""Reasons that time does not mend. `PartitionNodeLimit` is also given for nodes that are down, and
`InvalidAccount` and `InvalidQOS` are cleared when the account or the QOS changes."""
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
        """Whether Slurm would leave it in the queue for ever."""
        return self.state == "PENDING" and bool(_NEVER_STARTS.match(self.reason))


def why_all_wait(statuses: Collection[Status]) -> str:
    """Slurm's reasons, if no task has started. It gives `None` until it has looked at a task."""
    if any(status.state != "PENDING" for status in statuses):
        return ""
    return listing(sorted({status.reason for status in statuses} - {"None", ""}))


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
