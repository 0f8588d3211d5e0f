"""Train on this machine: a process per core, so that a crash takes one run with it."""

import os
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import cast

from replay_study.execution.attempt import TICK_SECONDS, Events, Progress, attempt, failure
from replay_study.planning.backlog import Backlog
from replay_study.training.records import Result, Run

PACK_SECONDS = 0.05
"""Short runs travel together, so that a worker seldom waits for its next."""

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Worker:
    """Not a fork, which is unsafe beside threads, nor `spawn`, which reruns the user's script."""

    def __init__(self) -> None:
        self.connection, far_end = Pipe()
        self.runs: deque[Run] = deque()
        module, socket = f"{__package__}.worker", far_end.fileno()
        environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
        # The worker inherits the block, and so leaves Ctrl-C to this process.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-m", module, str(socket)],
                stdin=subprocess.PIPE,
                pass_fds=[socket],
                env=environment,
            )
        finally:
            far_end.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def give(self, runs: list[Run]) -> None:
        self.runs.extend(runs)
        with suppress(ConnectionError):  # `receive` will report its end.
            self.connection.send(runs)

    def receive(self) -> Result | Progress:
        message = self.connection.recv()
        if isinstance(message, float):
            return Progress(self.runs[0], message)
        return Result(self.runs.popleft(), message)

    def stop(self) -> str:
        """Returns how it ended."""
        self.process.kill()
        self.process.communicate()
        self.connection.close()
        status = self.process.returncode
        return f"exit status {status}" if status >= 0 else f"signal {signal.Signals(-status).name}"


def _suits_this_process(backlog: Backlog, workers: int) -> bool:
    """It starts sooner and can be debugged, but a user's code must not crash other runs."""
    if any(entry.cell.source for entry in backlog.plan.entries):
        return len(backlog) == 1 and not backlog.plan.may_be_stale
    return min(workers, len(backlog)) == 1


def execute(backlog: Backlog, workers: int) -> Events:
    if _suits_this_process(backlog, workers):
        yield from attempt(backlog)
        return
    packs = deque(backlog.packs(min(PACK_SECONDS, backlog.seconds / workers / 4)))
    busy: dict[Connection, _Worker] = {}
    try:
        while packs or busy:
            while packs and len(busy) < workers:
                worker = _Worker()
                busy[worker.connection] = worker
                worker.give(packs.popleft())
            for connection in cast(list[Connection], wait(busy, TICK_SECONDS)):
                worker = busy[connection]
                try:
                    event = worker.receive()
                except (EOFError, OSError):
                    ending = busy.pop(connection).stop()
                    lost, *others = worker.runs
                    packs.extendleft([others] if others else [])
                    yield failure(lost, f"Its worker process ended with {ending}")
                    continue
                if not worker.runs and packs:
                    worker.give(packs.popleft())
                elif not worker.runs:
                    busy.pop(connection).stop()
                yield event
            yield None
    finally:
        for worker in busy.values():
            worker.stop()
