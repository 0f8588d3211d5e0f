"""What a run can depend on. Each input has a name, such as `file maze.txt`, and a hash."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from stat import S_ISREG

from replay_study.messages.errors import UsageError
from replay_study.usercode.locations import import_root

Inputs = dict[str, str]
Stamp = tuple[tuple[str, int, int, int], ...]

MAX_FILES = 20_000
ABSENT = "absent"
EVERY_VARIABLE = "*"
_SMALL_BYTES = 2**20
_LITTER = {"__pycache__", ".git", ".DS_Store", ".ipynb_checkpoints", "multirun"}
_WHEREABOUTS = {"_", "OLDPWD", "SHLVL", "PYTHONPATH", "CUDA_VISIBLE_DEVICES"}
_EXECUTORS = "SLURM", "SUBMITIT_", "RAY_"


def digest(content: bytes | str) -> str:
    data = content if isinstance(content, bytes) else ascii(content).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Whether each input that both name has the same hash in both."""
    return all(other.get(name, value) == value for name, value in one.items())


def look_up(name: str) -> str | None:
    """An input's hash as it is now. None for code, which only a plan can hash."""
    kind, _, subject = name.partition(" ")
    if kind == "variable":
        return _variable_digest(subject)
    readers = {"file": file_digest, "listing": _listing_digest, "path": _presence}
    return readers[kind](_resolved(subject)) if kind in readers else None


def look_up_all(names: Iterable[str]) -> Inputs:
    return {name: value for name in sorted(names) if (value := look_up(name))}


def is_set_by_executors(variable: str) -> bool:
    """Such a variable says where a run is trained, so it is no input."""
    is_threads = variable.endswith("_NUM_THREADS")
    return is_threads or variable in _WHEREABOUTS or variable.startswith(_EXECUTORS)


def portable(path: Path, bases: Mapping[Path, str]) -> str:
    """A path as an input's name gives it, from the nearest base, so that a project can move.

    `bases` gives the top-level module in each folder, or "" for the working folder.
    """
    base = next((folder for folder in (path, *path.parents) if folder in bases), None)
    if base is None:
        return path.as_posix()
    inside = path.relative_to(base).as_posix()
    return f"<{bases[base]}>/{inside}" if bases[base] else inside


def _resolved(subject: str) -> Path:
    module, mark, inside = subject.removeprefix("<").partition(">/")
    root = import_root(module) if mark and subject.startswith("<") else None
    return root / inside if root else Path(subject)


def stamp(path: Path) -> Stamp | None:
    """The sizes and times of a file, or of a folder's files. None if it is neither."""
    try:
        if S_ISREG((status := path.stat()).st_mode):
            return ((".", status.st_size, status.st_mtime_ns, status.st_ctime_ns),)
        if not path.is_dir():
            return None
        names = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        kept = islice((name for name in names if _LITTER.isdisjoint(name.parts)), MAX_FILES + 1)
        found = [(name.as_posix(), (path / name).stat()) for name in kept]
    except (OSError, ValueError):  # Text that cannot be a path, or a file in flux.
        return None
    if len(found) > MAX_FILES:
        raise UsageError(f"{path}: the folder has more than the limit of {MAX_FILES:,} files")
    return tuple(sorted((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found))


def file_digest(path: Path) -> str:
    """Of a file or a whole folder. A small file is read each time, since times may be rounded."""
    if (files := stamp(path)) is None:
        return ABSENT
    is_small = len(files) == 1 and files[0][1] < _SMALL_BYTES
    try:
        return (_contents.__wrapped__ if is_small else _contents)(path.absolute(), files)
    except OSError:
        return "unreadable"


@lru_cache(maxsize=4096)
def _contents(path: Path, files: Stamp) -> str:
    digests = {}
    for name, *_ in files:
        with (path / name).open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return digests.get(".") or digest(repr(digests))


def _listing_digest(path: Path) -> str:
    try:
        return digest(repr(sorted({entry.name for entry in path.iterdir()} - _LITTER)))
    except OSError:
        return ABSENT


def _presence(path: Path) -> str:
    return "present" if os.access(path, os.F_OK) else ABSENT


def _variable_digest(name: str) -> str:
    if name == EVERY_VARIABLE:
        return digest(repr(sorted(each for each in os.environ if not is_set_by_executors(each))))
    return digest(f"{name}={os.environ[name]}") if name in os.environ else ABSENT
