"""A user's code as it was when a run was planned, and how a process runs it."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from replay_study.messages.errors import ContractError
from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.generators import sharing
from replay_study.usercode.importer import Imports
from replay_study.usercode.inputs import look_up_all, stamp
from replay_study.usercode.objects import is_unimportable
from replay_study.usercode.packages import release
from replay_study.usercode.recording import Reads, Recorder
from replay_study.usercode.sources import SHIPPED, Module, Reader
from replay_study.usercode.state import state_digest

SPEC = "spec"
"""How the names of Gymnasium registrations start, among the objects."""


class Running(NamedTuple):
    recorder: Recorder
    modules: Callable[[], dict[str, ModuleType]] = dict
    """The user's modules that have been imported so far."""
    state: Callable[[], object] = tuple
    """Its value changes with what the modules and the objects hold."""


class Code(NamedTuple):
    modules: dict[str, Module]
    objects: bytes = b""
    """A pickled dictionary, for what a worker cannot import."""
    releases: tuple[tuple[str, str], ...] = ()
    """Of each package that supplies a part."""
    suppliers: frozenset[str] = frozenset()
    """The top-level modules of those packages."""
    arguments: tuple[str, ...] = ()
    """Texts that may name data, which a C library could open unseen."""
    first_imports: tuple[str, ...] = ()
    """Imported before a run, so that its first run in a process is like any other."""

    @property
    def is_users(self) -> bool:
        return bool(self.modules or self.releases or b"__main__" in self.objects)

    @property
    def may_read(self) -> bool:
        return self.is_users or bool(self.arguments)

    @contextmanager
    def running(self) -> Iterator[Running]:
        """Inside, this process runs just this code, from the state that importing it gives."""
        for name, planned in self.releases:
            if (found := release(name)) not in (planned, None):
                raise ContractError(
                    f"{name} is {found} here, and the run was planned for {planned}"
                )
        sources = tuple((name, module.source) for name, module in self.modules.items())
        loaded = _loaded(sources, self.objects, self.first_imports)
        loaded.renew_if_spent()
        recorder = Recorder(self.modules, self.suppliers)
        with ExitStack() as stack:
            if self.is_users:
                stack.enter_context(recorder.listening())
                stack.enter_context(loaded.imports.serving(self._finder(recorder)))
            for name in self.first_imports:
                import_module(name)
            objects, generators = loaded.objects()
            stack.enter_context(_holding(objects))
            stack.enter_context(sharing(self.modules, generators))
            running = stack.enter_context(loaded.watched(recorder)) if self.is_users else None
            for path in filter(None, map(_data_named_by, self.arguments)):
                recorder.note_file(path)
            yield running or Running(recorder)

    def import_anew(self, seed: int) -> dict[str, ModuleType]:
        """The first imports, with the global generators at this seed."""
        imports = Imports(seed)
        with Recorder((), ()).listening(), imports.serving(self.modules.get):
            return {name: import_module(name) for name in self.first_imports}

    def _finder(self, recorder: Recorder) -> Callable[[str], Module | None]:
        def find(name: str) -> Module | None:
            """A module that no statement names is an input like any other file."""
            if name in self.modules or not (late := Reader().module(name)):
                return self.modules.get(name)
            if late.file:
                recorder.note_file(Path(late.file))
            return Reader().module(name)  # Read after it was hashed, so that an edit is seen.

        return find


NO_CODE = Code({})


def specs_in(objects: dict[str, Any]) -> list[Any]:
    return [value for name, value in objects.items() if name.startswith(SPEC)]


def _data_named_by(text: str) -> Path | None:
    """A file, or a folder that is written as a path. A bare word such as `train` is no folder."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111  # It leaves an unknown ~name alone.
    is_folder_meant = ("/" in text or os.sep in text) and text.strip("./\\~")
    return path if os.path.isfile(path) or (is_folder_meant and stamp(path) is not None) else None  # noqa: PTH113


@contextmanager
def _holding(objects: dict[str, Any]) -> Iterator[None]:
    """Inside, a config's names find these objects."""
    with ExitStack() as stack:
        for spec in specs_in(objects):
            from gymnasium import registry

            if spec.id in registry:
                stack.callback(registry.__setitem__, spec.id, registry[spec.id])
            registry[spec.id] = spec
        stack.callback(SHIPPED.clear)
        SHIPPED.update(objects)
        yield


class _Loaded:
    """What a process keeps of one `Code`, until a run leaves something in it for the next."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled, self._is_spent = pickled, True
        self._read_on_import = Reads()

    def renew_if_spent(self) -> None:
        read = self._read_on_import.inputs()
        if self._is_spent or look_up_all(read) != read:
            self.imports, self._is_spent, self._read_on_import = Imports(), False, Reads()
            self._objects: tuple[dict[str, Any], list[Any]] | None = None
            self._state: object = None

    def objects(self) -> tuple[dict[str, Any], list[Any]]:
        """With the generators that they share."""
        if self._objects is None:
            found = _copies(self._pickled) if self._pickled else {}
            self._objects = found, Fingerprint(found, is_unimportable).generators
        return self._objects

    @contextmanager
    def watched(self, recorder: Recorder) -> Iterator[Running]:
        def state() -> object:
            return state_digest(self.imports.running(), self.objects()[0])

        self._state = self._state or state()
        self._read_on_import.update(recorder.reads)
        recorder.reads.update(self._read_on_import)
        try:
            yield Running(recorder, self.imports.running, state)
        finally:
            self._is_spent = bool(recorder.variables_before) or state() != self._state


@lru_cache(maxsize=32)
def _loaded(_sources: Any, objects: bytes, _first_imports: Any) -> _Loaded:
    return _Loaded(objects)


def _copies(pickled: bytes) -> dict[str, Any]:
    """cloudpickle would hand back a script's own classes, if it has seen them in this process."""
    if tracker := sys.modules.get("cloudpickle.cloudpickle"):
        tracker._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
    objects: dict[str, Any] = pickle.loads(pickled)
    return objects
