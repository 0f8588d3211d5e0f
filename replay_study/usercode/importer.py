"""Import a user's modules from the bytes that were hashed, whatever their files hold by now."""

import linecache
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from replay_study.usercode.generators import seeded_generators
from replay_study.usercode.locations import locate
from replay_study.usercode.sources import Module

_registered: dict[str, dict[str, Any]] = {}
"""What each module that was imported here registered with Gymnasium, in order."""


@contextmanager
def serving(find: Callable[[str], Module | None], stale: Collection[str]) -> Iterator[None]:
    """Imports get what `find` gives. Stale modules of the caller's are back afterwards."""
    callers = {name: sys.modules.pop(name) for name in stale if source_of(name) is None}
    if stale:
        forget()
    registry, finder = dict(_registry()), _Finder(find)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        if callers:
            forget()
            sys.modules.update(callers)
            _registry().update(registry)


def source_of(name: str) -> bytes | None:
    """What a module was run from, if it was imported here."""
    loader = getattr(sys.modules.get(name), "__loader__", None)
    return loader.module.source if isinstance(loader, _Loader) else None


def register_again(modules: Collection[str]) -> None:
    """Two modules may register one Gymnasium id, and each runs only once."""
    for name, specs in _registered.items():
        if name in modules:
            _registry().update(specs)


def forget() -> None:
    """The modules that were imported here will be run anew."""
    for name in list(_registered):
        if source_of(name) is not None:
            del sys.modules[name]
        del _registered[name]


class _Finder:
    serves_snapshot = True

    def __init__(self, find: Callable[[str], Module | None]) -> None:
        self._find = find

    def find_spec(self, name: str, _path: Any, _target: Any = None, /) -> ModuleSpec | None:
        module = self._find(name)
        if module is None or module.source is None:
            return None
        place = module.file or (module.folders or [""])[0]
        if not Path(place).exists() and (here := locate(name)):  # Ray puts files elsewhere.
            folders = module.folders and list(here.submodule_search_locations or ())
            module = module._replace(file=here.origin, folders=folders)
        spec = ModuleSpec(name, _Loader(module), origin=module.file)  # type: ignore[arg-type]
        spec.submodule_search_locations, spec.has_location = module.folders, bool(module.file)
        return spec


class _Loader:
    def __init__(self, module: Module) -> None:
        self.module = module

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def get_resource_reader(self, _name: str) -> Any:
        from importlib.resources.readers import FileReader

        return FileReader(self)  # type: ignore[arg-type]

    @property
    def path(self) -> str:
        return self.module.file or str(Path((self.module.folders or [""])[0], "__init__.py"))

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def exec_module(self, module: ModuleType) -> None:
        source, file = self.module.source or b"", self.path
        code = compile(source, file, "exec", dont_inherit=True)
        # With no time of its own, the entry is never read again from disk.
        linecache.cache[file] = len(source), None, decode_source(source).splitlines(True), file
        for library in {"torch", "gymnasium"} & {name.partition(".")[0] for name in code.co_names}:
            import_module(library)  # First, so that what the module does to it can be told apart.
        before = dict(_registry())
        with seeded_generators(0, module.__name__):
            exec(code, vars(module))
        added = {name: spec for name, spec in _registry().items() if before.get(name) is not spec}
        _registered[module.__name__] = added


def _registry() -> dict[str, Any]:
    return getattr(sys.modules.get("gymnasium"), "registry", {})
