"""A user's own code: find it by name, and fingerprint it so that an edit is noticed."""

import ast
import hashlib
import importlib
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any


def import_object(reference: str) -> Any:
    """The object that `module:Name` names."""
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def source_digest(*modules: str) -> str:
    """A hash of the user's source behind these modules; empty if there is none."""
    files = user_sources(*modules)
    texts = (files[name].read_bytes().replace(b"\r\n", b"\n") for name in sorted(files))
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:16] if files else ""


def user_sources(*modules: str) -> dict[str, Path]:
    """The files of these modules and of what they import, less installed libraries and ours."""
    found: dict[str, Path] = {}
    waiting, seen = list(modules), set()
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if file := _user_file(name):
            found[name] = file
            waiting += _imports(name, file)
    return found


def _user_file(module: str) -> Path | None:
    """Finds a module without running it or its parents."""
    top, *rest = module.split(".")
    if top in ("replay_study", "__main__") or top in sys.stdlib_module_names:
        return None
    spec = find_spec(top)
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    if spec is None or not (spec.origin or "").endswith(".py"):
        return None
    file = Path(str(spec.origin))
    installed = file.is_relative_to(sysconfig.get_path("purelib")) or "site-packages" in file.parts
    return None if installed else file


def _imports(module: str, file: Path) -> Iterator[str]:
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)
