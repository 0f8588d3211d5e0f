"""A local worker process: packs of runs come in on stdin, and events go out on stdout."""

import os
import pickle
import signal
import sys
import time
from contextlib import closing, suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, BinaryIO

from replay_study.execution.interrupts import PATIENCE_SECONDS, STOP_SIGNALS, interruptible

SAVING_SECONDS = 60.0
"""How long a worker that is told to stop may take."""


def main() -> None:
    # A user's code reads nothing from the command, and what it prints goes to stderr.
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    packs: SimpleQueue[bytes | None] = SimpleQueue()
    ending = suppress(KeyboardInterrupt, BrokenPipeError)
    with ending, outbox, interruptible(PATIENCE_SECONDS) as check:
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        Thread(target=_listen, args=(inbox, packs), daemon=True).start()
        from replay_study.execution.attempt import attempt

        while pack := packs.get():
            with closing(attempt(*pickle.loads(pack))) as events:
                for event in events:
                    pickle.dump(event[1:], outbox)  # The command knows the run.
                    outbox.flush()
                    check()


def _listen(inbox: BinaryIO, packs: SimpleQueue[Any]) -> None:
    """The input ends when the command wants this worker to stop, and however the command ends."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            packs.put(pickle.load(inbox))
    packs.put(None)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SAVING_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main()
    sys.stderr.flush()
    os._exit(0)  # Numba is slow to collect, and nothing is left to save.
