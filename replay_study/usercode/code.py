"""All of a user's that a run needs, as it was when the run was given its id."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from replay_study.messages.errors import ContractError
from replay_study.usercode.data import content_digest, stamp
from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.generators import sharing
from replay_study.usercode.importer import Imports
from replay_study.usercode.locations import is_users_module, locate
from replay_study.usercode.objects import is_unimportable
from replay_study.usercode.packages import release
from replay_study.usercode.sources import SHIPPED, Module
from replay_study.usercode.state import state_digest

SPEC = "spec"
"""How the names of Gymnasium registrations start, among the objects."""


class Code(NamedTuple):
    modules: dict[str, Module]
    first_imports: tuple[str, ...]
    """Imported before a run, so that its first run in a process is like any other."""
    objects: bytes
    """A pickled dictionary, for what a worker cannot import."""
    data: dict[str, str]
    """A hash of each file or folder."""
    releases: dict[str, str]
    """Of each package that supplies a part."""

    @property
    def is_users(self) -> bool:
        return bool(self.modules or self.data or self.releases or b"__main__" in self.objects)

    @contextmanager
    def running(self) -> Iterator[Callable[[], object]]:
        """Inside, this process runs just this code. It raises if the data or a package differs.

        Yields a function whose value changes with what the modules hold.
        """
        self._refuse_other_releases()
        sources = tuple((name, module.source) for name, module in self.modules.items())
        loaded = _loaded(sources, self.objects, tuple(self.data.items()))
        if loaded.is_spent:
            loaded.renew()
        with ExitStack() as stack:
            stack.enter_context(self._guarding_data())
            if self.is_users:
                stack.enter_context(loaded.imports.serving(self.modules, self._find))
            for name in self.first_imports:
                import_module(name)
            objects, generators = loaded.objects()
            stack.enter_context(holding(objects))
            stack.enter_context(sharing(self.modules, generators))
            yield stack.enter_context(loaded.watching_state()) if self.is_users else lambda: None

    def _find(self, name: str) -> Module | None:
        if name not in self.modules and is_users_module(name) and locate(name):
            raise ContractError(
                f"the module {name} is imported in mid-run by a computed name, so it is no part "
                "of this run's id; name it in an import statement"
            )
        return self.modules.get(name)

    def _refuse_other_releases(self) -> None:
        for name, planned in self.releases.items():
            if (found := release(name)) not in (planned, None):
                raise ContractError(
                    f"{name} is {found} here, and the run was planned for {planned}"
                )

    @contextmanager
    def _guarding_data(self) -> Iterator[None]:
        digests = {self._here(text): digest for text, digest in self.data.items()}
        stamps = {text: stamp(text) for text in digests}
        for text, files in stamps.items():
            if files is None:
                raise ContractError(f"{text} is part of the run's id, and is not on this machine")
            if content_digest(text, files) != digests[text]:
                raise ContractError(_changed(text, "since the run was planned"))
        try:
            yield
        finally:
            for text in (text for text, files in stamps.items() if stamp(text) != files):
                _loaded.cache_clear()  # A module may have kept what it read.
                raise ContractError(_changed(text, "during the run"))

    def _here(self, text: str) -> str:
        """Ray puts a package, with the files in it, elsewhere."""
        for name, module in self.modules.items():
            for folder in module.folders or ():
                is_inside = Path(text).is_relative_to(folder) and not Path(folder).exists()
                if is_inside and (spec := locate(name)) and spec.submodule_search_locations:
                    moved = next(iter(spec.submodule_search_locations))
                    return str(moved / Path(text).relative_to(folder))
        return text


NO_CODE = Code({}, (), b"", {}, {})


def specs_in(objects: dict[str, Any]) -> list[Any]:
    return [value for name, value in objects.items() if name.startswith(SPEC)]


@contextmanager
def holding(objects: dict[str, Any]) -> Iterator[None]:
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
        self._pickled, self.is_spent = pickled, True

    def renew(self) -> None:
        self.imports, self.is_spent = Imports(), False
        self._objects: tuple[dict[str, Any], list[Any]] | None = None
        self._state: object = None

    def objects(self) -> tuple[dict[str, Any], list[Any]]:
        """With the generators that they share."""
        if self._objects is None:
            found = pickle.loads(self._pickled) if self._pickled else {}
            self._objects = found, Fingerprint(found, is_unimportable).generators
        return self._objects

    @contextmanager
    def watching_state(self) -> Iterator[Callable[[], object]]:
        def state() -> object:
            return state_digest(self.imports.running(), self.objects()[0])

        self._state = self._state or state()
        try:
            yield state
        finally:
            self.is_spent = state() != self._state


@lru_cache(maxsize=32)
def _loaded(_sources: Any, objects: bytes, _data: Any) -> _Loaded:
    return _Loaded(objects)


def _changed(text: str, when: str) -> str:
    return (
        f"{text} has changed {when}, and the run's id is that of its old content. "
        "Repeat the command; if it is an output, name it in an argument that starts with output_"
    )
