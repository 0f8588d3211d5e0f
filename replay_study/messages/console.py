"""Talking to the user."""

import io
import sys


def say(message: str) -> None:
    print(message, file=sys.stderr)


def escape_what_cannot_be_printed() -> None:
    """As stderr does. On Windows, output that goes to a file has no τ in its encoding."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
