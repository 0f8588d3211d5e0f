"""The time that a sweep has left, from what its runs have taken so far."""

import time

import numpy as np

from replay_study.execution.events import TICK_SECONDS, Progress, Stored
from replay_study.planning.backlog import Backlog
from replay_study.planning.schedule import finish_time
from replay_study.training.records import Result

_SETTLING_SECONDS = 1.0
_TRUSTED_SHARE = 0.05
"""Once this much of a run is done, its own speed counts as much as that of the other cells."""


class Clock:
    """It starts at the first news from a run, since starting and compiling happen only once."""

    def __init__(self, backlog: Backlog, workers: int | None) -> None:
        """`workers` is None on a cluster, where only the rate of results says how many work."""
        self._workers = workers and min(workers, len(backlog))
        self._rows = {cell: row for row, cell in enumerate(backlog.cells)}
        self._expected = np.array([backlog.costs[cell].seconds for cell in backlog.cells])
        self._unfinished = np.array([backlog.counts[cell] for cell in backlog.cells])
        self._total = self._unfinished.copy()
        self._finished, self._spent = np.zeros((2, len(self._rows)))
        self.running: dict[str, Progress] = {}
        self._started: float | None = None
        self._worked = 0.0
        """Seconds of training since the start, by all workers together."""

    def note(self, event: Result | Stored | Progress) -> None:
        before = self.running.pop(event.run.id, None)
        if isinstance(event, Progress):
            self.running[event.run.id] = event
            seconds = event.seconds if before else TICK_SECONDS  # It may have had a checkpoint.
        else:
            row, seconds = self._rows[event.run.cell.id], event.outcome.seconds
            self._unfinished[row] -= 1
            self._finished[row] += event.outcome.status != "failed"
            self._spent[row] += seconds
        if self._started is None:
            self._started = time.monotonic()
        elif seconds:
            self._worked += seconds - (before.seconds if before else 0.0)

    def read(self) -> tuple[float, float | None]:
        """The share of the work that is done, and the seconds left if they can be told yet."""
        done, spent, waiting = self._finished.copy(), self._spent.copy(), self._unfinished.copy()
        running = [(self._rows[event.run.cell.id], event) for event in self.running.values()]
        for row, event in running:
            done[row] += event.share
            spent[row] += event.seconds
            waiting[row] -= 1
        usual = spent.sum() / (done @ self._expected) if spent.any() and done.any() else 1.0
        seconds = (spent + _TRUSTED_SHARE * usual * self._expected) / (done + _TRUSTED_SHARE)
        remainders = [(1 - event.share) * seconds[row] for row, event in running]
        work_left = seconds @ waiting + sum(remainders)
        share = float(1 - work_left / (seconds @ self._total))

        elapsed = time.monotonic() - (self._started or time.monotonic())
        if elapsed < _SETTLING_SECONDS or not self._worked:
            return share, None
        if not self._workers:
            return share, float(work_left * elapsed / self._worked)
        busy_share = min(self._worked / (elapsed * self._workers), 1.0)
        return share, finish_time(seconds, waiting, remainders, self._workers) / busy_share
