"""Train on this machine: a process per core, so that a crash takes one run with it.

The pool is our own. In `concurrent.futures` and loky one worker's death fails every run in flight,
and the workers of a killed command live on.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any, cast

from replay_study.execution.events import TICK_SECONDS, Events, Progress, failure
from replay_study.execution.interrupts import STOP_SIGNALS
from replay_study.execution.variables import worker_variables
from replay_study.planning.backlog import Backlog
from replay_study.store.checkpoints import Checkpoints
from replay_study.training.records import Result, Run

PACK_SECONDS = 0.05
"""Short runs travel together, so that a worker seldom waits for its next."""


class _Worker:
    """Not a fork, which is unsafe beside threads, nor `spawn`, which reruns the user's script."""

    def __init__(self, news: SimpleQueue[Any], checkpoints: Checkpoints | None) -> None:
        self.runs: deque[Run] = deque()
        self.is_mid_run = False
        self._checkpoints = checkpoints
        with _signals_held():  # The worker inherits the hold, and lifts it when it can handle them.
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | worker_variables(),
            )
            Thread(target=self._listen, args=(news,), daemon=True).start()
        self._input = cast(IO[bytes], self._process.stdin)

    def give(self, runs: list[Run]) -> None:
        self.runs.extend(runs)
        with suppress(OSError):  # `_listen` will report its end.
            pickle.dump(pickle.dumps((runs, self._checkpoints)), self._input)
            self._input.flush()

    def event(self, message: tuple[Any, ...]) -> Result | Progress:
        self.is_mid_run = len(message) > 1
        if self.is_mid_run:
            return Progress(self.runs[0], *message)
        return Result(self.runs.popleft(), *message)

    def dismiss(self) -> None:
        """It saves its run, if it is in the middle of one, and ends."""
        if not (self.is_mid_run and self._checkpoints):
            self._process.kill()
        with suppress(OSError):
            self._input.close()

    def wait(self) -> str:
        """Returns how it ended."""
        status = self._process.wait()
        return f"exit status {status}" if status >= 0 else f"signal {signal.Signals(-status).name}"

    def _listen(self, news: SimpleQueue[Any]) -> None:
        with (
            cast(IO[bytes], self._process.stdout) as output,
            suppress(EOFError, pickle.PickleError),
        ):
            while True:
                news.put((self, pickle.load(output)))
        news.put((self, None))


@contextmanager
def _signals_held() -> Iterator[None]:
    mask = getattr(signal, "pthread_sigmask", None)
    before = mask(signal.SIG_BLOCK, STOP_SIGNALS) if mask else ()
    try:
        yield
    finally:
        if mask:
            mask(signal.SIG_SETMASK, before)


def _suits_this_process(backlog: Backlog, workers: int) -> bool:
    """It starts sooner and can be debugged, but a user's code must not crash other runs."""
    if backlog.plan.needs_workers:
        return False
    if any(entry.cell.code.modules for entry in backlog.plan.entries):
        return len(backlog) == 1
    return min(workers, len(backlog)) == 1


def execute(backlog: Backlog, workers: int, checkpoints: Checkpoints | None) -> Events:
    if _suits_this_process(backlog, workers):
        from replay_study.execution.attempt import attempt

        yield from attempt(backlog, checkpoints)
        return
    packs = deque(backlog.packs(min(PACK_SECONDS, backlog.seconds / workers / 4)))
    news: SimpleQueue[tuple[_Worker, Any]] = SimpleQueue()
    busy: set[_Worker] = set()
    try:
        while packs or busy:
            while packs and len(busy) < workers:
                busy.add(worker := _Worker(news, checkpoints))
                worker.give(packs.popleft())
            try:
                worker, message = news.get(timeout=TICK_SECONDS)
            except Empty:
                yield None
                continue
            if message:
                event = worker.event(message)
                if not worker.runs and packs:
                    worker.give(packs.popleft())
                elif not worker.runs:
                    worker.dismiss()
                yield event
                continue
            ending = worker.wait()
            worker.dismiss()
            busy.remove(worker)
            if worker.runs:
                yield None  # The command ends here if the same signal has reached it too.
                lost, *others = worker.runs
                packs.extendleft([others] if others else [])
                yield failure(lost, f"Its worker process ended with {ending}")
    finally:
        for worker in busy:
            worker.dismiss()
        for worker in busy:
            worker.wait()
