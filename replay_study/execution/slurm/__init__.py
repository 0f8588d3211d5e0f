"""Train on Slurm. Tasks store their own results, so a command only submits them and looks on."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from replay_study.execution.events import TICK_SECONDS, Events, Stored, failure
from replay_study.execution.slurm.ledger import Ledger
from replay_study.execution.slurm.queue import (
    NoAnswerError,
    Status,
    cancel,
    job_name,
    read_queue,
    why_all_wait,
)
from replay_study.execution.slurm.submission import submit
from replay_study.messages.errors import UsageError
from replay_study.messages.wording import count
from replay_study.planning.backlog import Backlog
from replay_study.store.checkpoints import Checkpoints
from replay_study.store.planned import hashes
from replay_study.store.shards import list_shards, read_shard
from replay_study.training.records import Outcome, serves
from replay_study.usercode.inputs import agree, look_up_all

POLL_SECONDS = 5.0, 30.0
"""The first wait between questions to the scheduler, and the longest.

It is also how long a file that a task wrote may take to show on this machine.
"""
SILENT_POLLS = 20
_SUMMARY = ["status", "performance", "seconds", "error"]


def execute(backlog: Backlog, _workers: int, checkpoints: Checkpoints | None) -> Events:
    if not shutil.which("sbatch"):
        raise UsageError("executor=slurm: sbatch is not on the PATH")
    tasks = _Tasks(backlog, checkpoints)
    try:
        yield from tasks.adopt()
        yield from tasks.submit_the_rest()
        if backlog.plan.command.executor.wait:
            yield from tasks.watch()
        elif tasks.waiting:
            yield "The tasks store their own results. Repeat the command to see how far they are."
    except NoAnswerError as error:
        raise UsageError(f"executor=slurm: {error}; any tasks are left running") from None
    except BaseException:  # Above all Ctrl-C.
        if backlog.plan.command.executor.wait:
            with suppress(NoAnswerError):
                cancel(tasks.runs)
        raise


class _Tasks:
    """Those that hold the runs of a backlog."""

    def __init__(self, backlog: Backlog, checkpoints: Checkpoints | None) -> None:
        self._backlog, self._checkpoints = backlog, checkpoints
        self._study = backlog.plan.path.resolve()
        self._name, self._ledger = job_name(self._study), Ledger(self._study)
        self._read: set[Path] = set()
        self._explained: set[str] = set()
        self._unlisted: set[str] = set()
        """Submitted, and not yet seen in the queue."""
        self.waiting = {run.id: run for run in backlog}
        self.runs: dict[str, list[str]] = {}
        """By task."""

    def adopt(self) -> Events:
        """Take over an earlier command's tasks."""
        queue = read_queue(self._name)
        alive = {task for task, status in queue.items() if not status.has_ended}
        known = self._ledger.runs_of(alive, self._backlog.outputs)
        cancel(alive - known.keys())  # Their command was killed before it could record them.
        yield from self._collect(is_from_before=True)
        self.runs = {t: runs for t, runs in known.items() if self.waiting.keys() & set(runs)}
        if self.runs:
            yield f"Slurm still has {count(len(self.runs), 'task')} of an earlier command."
            yield from self._explain([queue[task] for task in self.runs])

    def submit_the_rest(self) -> Events:
        held = {run for runs in self.runs.values() for run in runs}
        if not (rest := [run for run in self.waiting.values() if run.id not in held]):
            return
        too_short = self._ledger.take_time_outs(but=self.runs)
        for array in submit(self._backlog, rest, self._checkpoints, too_short):
            self.runs |= array
            self._unlisted |= array.keys()
            self._ledger.record(array, self._backlog.outputs)
            more = "" if too_short is None else ", with more time than those that timed out"
            yield f"Submitted {count(len(array), 'task')} as job {min(array).split('_')[0]}{more}."

    def watch(self) -> Events:
        pause, silences = POLL_SECONDS[0], 0
        before: dict[str, Status] | None = None
        while self.waiting:
            try:
                queue, silences = self._look(), 0
            except NoAnswerError:
                queue, silences = None, silences + 1
                if silences == SILENT_POLLS:
                    raise
            yield from self._collect()
            if queue is not None and before is not None:
                yield from self._settle(before, queue)
            before = queue
            for _ in range(round(pause / TICK_SECONDS) * bool(self.waiting)):
                time.sleep(TICK_SECONDS)
                yield None
            pause = min(1.2 * pause, POLL_SECONDS[1])

    def _look(self) -> dict[str, Status]:
        queue = read_queue(self._name)
        if self._unlisted and self._unlisted.isdisjoint(queue):
            raise NoAnswerError("squeue does not list the tasks that sbatch accepted")
        self._unlisted.clear()
        return {task: queue.get(task, Status("COMPLETED")) for task in self.runs}

    def _settle(self, before: dict[str, Status], queue: dict[str, Status]) -> Events:
        """Act only on what two answers agree on: a task that is requeued ends for a moment."""
        steady = {task: status for task, status in queue.items() if before.get(task) == status}
        for task, status in steady.items():
            if status.has_ended:
                runs = self.runs.pop(task)
                if status.state == "TIMEOUT":  # It did not hear the warning.
                    self._ledger.note_time_out(task, status.limit_seconds)
                if not self._ledger.has_timed_out(task):
                    cause = f"Slurm task {task} ended without it ({status.state.lower()})"
                    for run in [self.waiting.pop(run) for run in runs if run in self.waiting]:
                        yield failure(run, f"{cause}; see {self._ledger.folder}")
        if self.runs and self.runs.keys() <= steady.keys():
            left = [steady[task] for task in self.runs]
            if all(status.is_stuck for status in left):
                raise UsageError(
                    f"executor=slurm: tasks cannot start ({why_all_wait(left)}); "
                    "see executor.kwargs"
                )
            yield from self._explain(left)
        if len(self.runs) < len(queue):
            yield from self.submit_the_rest()

    def _explain(self, statuses: list[Status]) -> Events:
        if (reasons := why_all_wait(statuses)) and reasons not in self._explained:
            self._explained.add(reasons)
            yield f"No task is running. Slurm's reason is {reasons}."

    def _collect(self, is_from_before: bool = False) -> Iterator[Stored]:
        """Of what was stored before, a failure is to be retried, and other inputs are no use."""
        names = ["config_id", "planned_id", "seed", "inputs", "log", *_SUMMARY]
        for path in list_shards(self._study / "runs"):
            if path in self._read or not (table := read_shard(path, names)):
                continue
            self._read.add(path)
            for row in table.to_pylist():
                run = f"{row['planned_id'] or row['config_id']}-{row['seed']}"
                if run not in self.waiting or not serves(self._backlog.outputs, row["log"]):
                    continue
                read = hashes(row["inputs"])
                if is_from_before and (
                    row["status"] == "failed" or not agree(look_up_all(read), read)
                ):
                    continue
                yield Stored(self.waiting.pop(run), Outcome(**{key: row[key] for key in _SUMMARY}))
