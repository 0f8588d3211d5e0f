"""See which files a user's code opens, through Python's audit events."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from traceback import walk_stack
from typing import Any, NamedTuple

from replay_study.usercode.locations import is_our_file, is_users_file

_SYSTEM_FOLDERS = "/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib", "/usr/share/"


class Opened(NamedTuple):
    read: set[str]
    written: set[str]


_watchers: list[Opened] = []


@contextmanager
def watching() -> Iterator[Opened]:
    _install_hook()
    _watchers.append(opened := Opened(set(), set()))
    try:
        yield opened
    finally:
        _watchers.pop()


@cache
def _install_hook() -> None:
    """Once, since a hook cannot be removed."""
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watchers and not isinstance(arguments[0], int) and _is_users_doing():
        path, _mode, flags = arguments
        text, (read, written) = str(Path(os.fsdecode(path))), _watchers[-1]
        if is_users_file(text) and not text.startswith(_SYSTEM_FOLDERS):
            (written if flags & (os.O_WRONLY | os.O_RDWR) else read).add(text)


def _is_users_doing() -> bool:
    """Not ours, nor that of a library as it is imported, nor a traceback's."""
    for frame, _ in walk_stack(sys._getframe(2)):
        file = frame.f_code.co_filename
        if is_our_file(file) or file.startswith("<frozen importlib") or "linecache" in file:
            return False
        if frame.f_globals.get("__name__") == "__main__" or is_users_file(file):
            return True
    return False
