"""Record what a user's code reads while it runs: files, folders and environment variables."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Any

from replay_study.messages.errors import ContractError
from replay_study.usercode.inputs import (
    EVERY_VARIABLE,
    Inputs,
    Stamp,
    file_digest,
    is_set_by_executors,
    look_up,
    portable,
    stamp,
)
from replay_study.usercode.locations import STACK, import_root, is_our_file, is_users_file

_SYSTEM_FOLDERS = "/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib", "/usr/share/"
_SELF_SERVING = {"numba", "llvmlite", "linecache", "inspect", "tempfile"}
"""What these read is for their own use, whoever called them."""
_PASSING_ON = {"os", "posixpath", "ntpath", "pathlib", "collections", "_collections_abc", "string"}
"""Of the standard library, only these read a variable for their caller."""
_KEEPING_VARIABLES = (_SELF_SERVING | STACK | sys.stdlib_module_names) - _PASSING_ON
_WRITING = os.O_WRONLY | os.O_RDWR


@dataclass
class Reads:
    """What has been read so far. A checkpoint keeps it."""

    hashes: Inputs = field(default_factory=dict)
    written: set[str] = field(default_factory=set)

    def update(self, other: "Reads") -> None:
        self.hashes |= other.hashes
        self.written |= other.written

    def inputs(self) -> Inputs:
        """All but what was written, the folders that hold it, and what lies in a new folder."""
        written = set(map(Path, self.written))
        changed = written.union(*(path.parents for path in written))

        def is_output(name: str) -> bool:
            kind, _, subject = name.partition(" ")
            path = Path(subject)
            return kind != "variable" and (path in changed or not written.isdisjoint(path.parents))

        return {name: value for name, value in sorted(self.hashes.items()) if not is_output(name)}


class Recorder:
    """Hears the reads of a user's own files, and of the installed packages that supply a part."""

    def __init__(self, modules: Collection[str], suppliers: Collection[str]) -> None:
        self.reads, self._suppliers = Reads(), {"__main__", *suppliers}
        self.variables_before: dict[str, str | None] = {}
        """Of those that the user's code has set."""
        tops = sorted({name.partition(".")[0] for name in modules}, reverse=True)
        self._bases = {root: top for top in tops if (root := import_root(top))} | {Path.cwd(): ""}
        self._files: dict[str, tuple[Path, Stamp | None]] = {}
        self._changed: set[str] = set()
        self._is_busy = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Afterwards, the variables that the user's code has set are as they were."""
        _install_hook()
        before = os.stat, type(os.environ)
        _recorders.append(self)
        os.stat, os.environ.__class__ = _stat, _Variables
        try:
            yield
        finally:
            os.stat, os.environ.__class__ = before
            _recorders.pop()
            for name, value in self.variables_before.items():
                os.environ.pop(name, None)
                if value is not None:
                    os.environ[name] = value

    def inputs(self) -> Inputs:
        """Raises if a file is no longer what was read, since the result may be of either."""
        found = self.reads.inputs()
        for name, (path, _) in self._files.items():
            if name in found and (name in self._changed or file_digest(path) != found[name]):
                raise ContractError(
                    f"{name.partition(' ')[2]} has changed during the run. Repeat the command; "
                    "if it is an output, name it in an argument that starts with output_"
                )
        return found

    def note_file(self, path: Path) -> None:
        """Of a file or a whole folder, as it is now."""
        name, now = f"file {self._subject(path)}", stamp(path)
        if name not in self._files or now != self._files[name][1]:
            self._files[name], value = (path.absolute(), now), file_digest(path)
            if self.reads.hashes.setdefault(name, value) != value:
                self._changed.add(name)

    def hear(self, kind: str, subject: Any) -> None:
        """`subject` is a path, or the name of a variable."""
        if self._is_busy or isinstance(subject, int):
            return
        self._is_busy = True
        try:
            if kind in ("variable", "assignment"):
                self._hear_of_variable(kind, str(subject))
            else:
                self._hear_of_path(kind, os.fsdecode(subject or "."))
        finally:
            self._is_busy = False

    def _hear_of_variable(self, kind: str, name: str) -> None:
        is_known = kind == "variable" and f"variable {name}" in self.reads.hashes
        if is_known or name in self.variables_before or not self._is_theirs(_KEEPING_VARIABLES):
            return
        if kind == "assignment":
            self.variables_before[name] = os.environ.get(name)
        elif not is_set_by_executors(name):
            self._note(f"variable {name}")

    def _hear_of_path(self, kind: str, text: str) -> None:
        path = Path(os.path.abspath(text))  # noqa: PTH100  # Links stay as they were typed.
        if kind != "source" and not self._is_theirs(_SELF_SERVING):
            return
        if str(path).startswith(_SYSTEM_FOLDERS) or not is_users_file(str(path)):
            return
        if kind == "write" or (kind == "new folder" and not path.exists()):
            self.reads.written.add(self._subject(path))
        elif (kind == "file" and not path.is_dir()) or (kind == "source" and path.is_file()):
            self.note_file(path)
        elif kind in ("listing", "path"):
            self._note(f"{kind} {self._subject(path)}")

    def _note(self, name: str) -> None:
        if name not in self.reads.hashes:
            self.reads.hashes[name] = str(look_up(name))

    def _subject(self, path: Path) -> str:
        return portable(path.absolute(), self._bases)

    def _is_theirs(self, stoppers: Collection[str]) -> bool:
        """Whether the nearest caller that acts for itself is the user's code."""
        for frame, _ in walk_stack(sys._getframe()):
            code, top = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
            if code.co_filename == __file__ or code.co_name == "get_data":  # As `pkgutil` asks.
                continue
            if top in stoppers or is_our_file(code.co_filename) or _is_importing(frame):
                return False
            if top in self._suppliers or is_users_file(code.co_filename):
                return True
        return False


_recorders: list[Recorder] = []


def _tell(kind: str, subject: Any) -> None:
    if _recorders:
        _recorders[-1].hear(kind, subject)


@cache
def _install_hook() -> None:
    """Once, since an audit hook cannot be removed."""
    sys.addaudithook(_audit)


def _is_importing(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _recorders:
        return
    match event, arguments:
        case "open", (path, _mode, flags):
            _tell("write" if flags & _WRITING else "file", path)
        case "ctypes.dlopen", (str(path),) if os.sep in path:
            _tell("file", path)
        case "exec", (code,) if _is_importing(sys._getframe(1)):  # By its file, not by its name.
            _tell("source", getattr(code, "co_filename", None))
        case "os.listdir" | "os.scandir", (path,):
            _tell("listing", path)
        case "os.mkdir", (path, _mode, -1):  # Any other number is a folder that it starts from.
            _tell("new folder", path)
        case ("os.remove" | "shutil.rmtree", (path, -1 | None)) | ("os.rename", (_, path, _, -1)):
            _tell("write", path)


_plain_stat = os.stat


@wraps(_plain_stat)
def _stat(path: Any, *arguments: Any, **options: Any) -> os.stat_result:
    """Asking whether a file exists raises no audit event."""
    _tell("path", path)
    return _plain_stat(path, *arguments, **options)


class _Variables(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        _tell("variable", name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        _tell("variable", EVERY_VARIABLE)
        return super().__iter__()

    def __setitem__(self, name: str, value: str) -> None:
        _tell("assignment", name)
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        _tell("assignment", name)
        super().__delitem__(name)
