"""The files and folders that a config names."""

import hashlib
from functools import cache
from itertools import islice
from pathlib import Path

from replay_study.messages.errors import UsageError

MAX_FILES = 20_000
_SMALL_BYTES = 2**20
_LITTER = {"__pycache__", ".git", ".DS_Store", ".ipynb_checkpoints", "multirun"}

Stamp = tuple[tuple[str, int, int, int], ...]


def stamp(text: str) -> Stamp | None:
    """It changes with any write. None if the text names no file or folder."""
    try:
        path = Path(text).expanduser()
        if not text.strip("./\\~ ") or not (path.is_file() or path.is_dir()):
            return None
        inside = (
            file for file in path.rglob("*") if _LITTER.isdisjoint(file.relative_to(path).parts)
        )
        files = (
            [path] if path.is_file() else list(islice(filter(Path.is_file, inside), MAX_FILES + 1))
        )
        stats = [(file.relative_to(path).as_posix(), file.stat()) for file in files]
    except (OSError, ValueError, RuntimeError):  # Text that cannot be a path, or a file in flux.
        return None
    if len(files) > MAX_FILES:
        raise UsageError(f"{text}: the folder has more than the limit of {MAX_FILES:,} files")
    return tuple(sorted((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats))


def content_digest(text: str, files: Stamp) -> str:
    """A small one is read each time, since a file system may round the times in a stamp."""
    is_small = len(files) == 1 and files[0][1] < _SMALL_BYTES
    return (_digest.__wrapped__ if is_small else _digest)(Path(text).expanduser().absolute(), files)


@cache
def _digest(path: Path, files: Stamp) -> str:
    digest = hashlib.sha256()
    for name, *_ in files:
        with (path / name).open("rb") as file:
            digest.update(ascii(name).encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
