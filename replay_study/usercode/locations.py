"""Where a module lives, and whether it is a user's own or an installed library's."""

import sys
import sysconfig
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

STACK = {"replay_study", "gymnasium", "torch", "numpy", "numba", "llvmlite"}
"""Never a user's, even from a checkout of their source."""

_OURS = Path(__file__).parents[1]
_STANDARD = Path(sysconfig.get_path("stdlib"))


def locate(module: str) -> ModuleSpec | None:
    """What importing it anew would find. Nothing is run, not even its parents."""
    top, *rest = module.split(".")
    finders = [finder for finder in sys.meta_path if not hasattr(finder, "serves_snapshot")]
    spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
    spec = spec or getattr(sys.modules.get(top), "__spec__", None)
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
        if spec and not spec.origin:  # A namespace, whose folders would look for their parent.
            within = (Path(folder, part) for folder in folders or ())
            spec.submodule_search_locations = [str(path) for path in within if path.is_dir()]
    return spec


def import_root(module: str) -> Path | None:
    """The folder from which a top-level module is imported."""
    spec = locate(module)
    place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(place).absolute().parent if place else None


def is_users_module(module: str) -> bool:
    """Whether its top-level package is. One that is installed as editable counts."""
    top = module.partition(".")[0]
    if not top or top in STACK or top in sys.stdlib_module_names or top == "__main__":
        return False
    spec = locate(top)
    places = [spec.origin] if spec and spec.origin else spec and spec.submodule_search_locations
    return any(Path(path).exists() and is_users_file(path) for path in places or ())


@cache
def is_our_file(file: str) -> bool:
    return Path(file).is_relative_to(_OURS)


@cache
def is_users_file(file: str) -> bool:
    path = Path(file)
    if file.startswith("<") or is_our_file(file) or path.is_relative_to(_STANDARD):
        return False
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(
        path.is_relative_to(root) and _was_installed(root, path.relative_to(root).as_posix())
        for root in (Path(entry).absolute() for entry in sys.path)
    )


def _was_installed(root: Path, file: str) -> bool:
    """By `pip install --target`."""
    return any(f"\n{file}," in record for record in _records(root))


@cache
def _records(root: Path) -> list[str]:
    return [f"\n{path.read_text(errors='replace')}" for path in root.glob("*.dist-info/RECORD")]
