"""Talking to the user."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def printing_anywhere() -> Iterator[None]:
    """Around a command: to a file whose encoding has no τ, as on Windows, or to `head`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes it again as it ends.
        sys.exit(141)
