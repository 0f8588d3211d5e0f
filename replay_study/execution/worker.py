"""A local worker process: packs of runs come in, and progress and outcomes go out."""

import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Thread

from replay_study.execution.attempt import Progress, attempt


def serve(connection: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            for event in attempt(connection.recv()):
                sys.stdout.flush()  # What a user's code printed; this process ends by a kill.
                connection.send(event.share if isinstance(event, Progress) else event.outcome)


def _end_with_parent() -> None:
    os.read(0, 1)  # Nothing is ever written, so this returns when the parent is gone.
    os._exit(1)


if __name__ == "__main__":
    Thread(target=_end_with_parent, daemon=True).start()
    serve(Connection(int(sys.argv[1])))
