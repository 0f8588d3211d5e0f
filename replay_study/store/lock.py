"""One writer at a time. The system frees the lock however its holder ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from replay_study.messages.errors import UsageError
from replay_study.store.files import writing_to


@contextmanager
def locked(study: Path, say: Callable[[str], None]) -> Iterator[None]:
    """Where `flock` is not implemented, filelock makes the file's existence the lock."""
    with writing_to(study):
        (study / "runs").mkdir(parents=True, exist_ok=True)
    lock = FileLock(study / ".lock")
    try:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(f"Another command holds {lock.lock_file}. Waiting for it to end.")
            lock.acquire()
    except OSError as error:
        raise UsageError(
            f"store: cannot lock {lock.lock_file}: {error.strerror}; "
            "choose a store= that you can write to, on a file system that has locks"
        ) from error
    try:
        yield
    finally:
        lock.release()
