"""Import a user's modules from the bytes that were hashed, whatever their files hold by now."""

import linecache
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from replay_study.usercode.generators import seeded_generators
from replay_study.usercode.locations import is_users_file, is_users_module, locate
from replay_study.usercode.sources import Module


class Imports:
    """Modules that are run once, and kept apart from those that the process has imported itself."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        """Of the global generators, while a module is imported."""
        self.modules: dict[str, ModuleType] = {}
        self.registered: dict[str, dict[str, Any]] = {}
        """What each has registered with Gymnasium, in order."""

    def running(self) -> dict[str, ModuleType]:
        """While it serves."""
        return {name: sys.modules[name] for name in self.registered if name in sys.modules}

    @contextmanager
    def serving(self, find: Callable[[str], Module | None]) -> Iterator[None]:
        """Imports get what `find` gives. Afterwards the caller's modules are back."""
        callers = {name: sys.modules.pop(name) for name in _users_modules()}
        registry, finder = dict(_registry()), _Finder(find, self)
        sys.modules.update(self.modules)
        for specs in self.registered.values():
            _registry().update(specs)
        sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            self.modules = served = self.running()
            for name in served:
                del sys.modules[name]
            sys.modules.update(callers)
            for specs in self.registered.values():
                for name in (name for name, spec in specs.items() if _home(spec) in served):
                    _registry().pop(name, None)
            _registry().update(registry)


class _Finder:
    serves_snapshot = True

    def __init__(self, find: Callable[[str], Module | None], imports: Imports) -> None:
        self._find, self._imports = find, imports

    def find_spec(self, name: str, _path: Any, _target: Any = None, /) -> ModuleSpec | None:
        module = self._find(name)
        if module is None or module.source is None:
            return None
        place = module.file or (module.folders or [""])[0]
        if not Path(place).exists() and (here := locate(name)):  # Ray puts files elsewhere.
            folders = module.folders and list(here.submodule_search_locations or ())
            module = module._replace(file=here.origin, folders=folders)
        loader: Any = _Loader(module, self._imports)
        spec = ModuleSpec(name, loader, origin=module.file)
        spec.submodule_search_locations, spec.has_location = module.folders, bool(module.file)
        return spec


class _Loader:
    def __init__(self, module: Module, imports: Imports) -> None:
        self.module, self._imports = module, imports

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
        for name in list(sys.modules) if self.module.folders else ():
            parent, _, child = name.rpartition(".")
            if parent == module.__name__:  # An extension module is loaded only once.
                setattr(module, child, sys.modules[name])
        before = dict(_registry())
        warnings.filterwarnings("ignore", ".*Overriding environment")  # It may be a second copy.
        with seeded_generators(self._imports.seed, module.__name__):
            exec(code, vars(module))
        added = {name: spec for name, spec in _registry().items() if before.get(name) is not spec}
        self._imports.registered[module.__name__] = added


def _users_modules() -> list[str]:
    """Those that this process has run from source."""
    spaces = {name: getattr(module, "__dict__", {}) for name, module in sys.modules.copy().items()}
    return [
        name
        for name, space in spaces.items()
        if (_is_users_source(file) if (file := space.get("__file__")) else "__path__" in space)
        and is_users_module(name)
    ]


@cache
def _is_users_source(file: str) -> bool:
    return file.endswith(".py") and is_users_file(file)


def _home(spec: Any) -> str:
    maker = spec.entry_point
    return maker.partition(":")[0] if isinstance(maker, str) else getattr(maker, "__module__", "")


def _registry() -> dict[str, Any]:
    return getattr(sys.modules.get("gymnasium"), "registry", {})
