"""Changes to files that a crash cannot leave half done."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from replay_study.messages.errors import UsageError

PARTIAL = ".partial"
_ABANDONED_SECONDS = 3600


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Blames the store for an `OSError`, so it goes around the store's own writes only."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"store: cannot write to {folder}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    # pandas skips names that begin with a dot.
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:16]}{PARTIAL}")
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        if os.name == "posix":  # The new name must be durable before what it replaces is deleted.
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def remove_leftovers(study: Path) -> None:
    """The half-written files of killed processes. A young one may be a Slurm task's, at work."""
    for path in (*study.glob(f".*{PARTIAL}"), *study.glob(f"*/.*{PARTIAL}")):
        with writing_to(study), suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()
