"""A user's modules: read them, and follow their imports, without running any."""

import ast
import hashlib
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from replay_study.messages.errors import ContractError
from replay_study.usercode.locations import is_users_module, locate

SHIPPED: dict[str, Any] = {}
"""In a worker, the objects of the calling script, by their `__main__:Name`."""

_REFERENCE = re.compile(r"((?!\d)\w+(?:\.\w+)*):(?!\d)\w[\w./-]*")


def import_object(reference: str) -> Any:
    """The object that `module:Name` names."""
    if reference in SHIPPED:
        return SHIPPED[reference]
    refuse_path(reference)
    module, _, name = reference.partition(":")
    if not name:
        start, _, end = module.rpartition(".")
        raise ContractError(f"should be module:Name, as in {start or 'mine'}:{end}")
    return getattr(import_module(module), name)


def refuse_path(reference: str) -> None:
    file, colon, name = reference.partition(":")
    module = re.sub(r"[/\\]", ".", file.removesuffix(".py")).lstrip(".")
    if colon and module != file and (module + ".py" != file or Path(file).is_file()):
        raise ContractError(f"name the module and not its file, as in {module}:{name}")


def named_modules(texts: Iterable[str]) -> list[str]:
    """The modules of those texts that look like `module:Name`."""
    return [match[1] for match in map(_REFERENCE.fullmatch, texts) if match]


class Module(NamedTuple):
    source: bytes | None
    """None for an extension module, which only its file holds."""
    file: str | None
    """None for a folder without `__init__.py`."""
    folders: list[str] | None
    """Of a package."""
    imports: tuple[str, ...] = ()


class Reader:
    """Reads each file once, so that a whole plan sees one version of it."""

    def __init__(self) -> None:
        self._read: dict[str, Module] = {}

    def module(self, name: str) -> Module | None:
        """None unless it is a user's."""
        if name not in self._read and is_users_module(name) and (spec := locate(name)):
            folders = spec.submodule_search_locations
            module = Module(b"", spec.origin, None if folders is None else list(folders))
            self._read[name] = _read(name, module) if module.file else module
        return self._read.get(name)

    def closure(self, roots: Iterable[str]) -> tuple[dict[str, Module], set[str]]:
        """The user's modules that these lead to, and the top-level names of all others."""
        found, waiting, seen = {}, list(roots), set()
        while waiting:
            if (name := waiting.pop()) and name not in seen:
                seen.add(name)
                waiting.append(name.rpartition(".")[0])
                if module := self.module(name):
                    found[name] = module
                    waiting += module.imports
        return dict(sorted(found.items())), {name for name in seen if "." not in name} - {*found}


def source_digest(module: str) -> str:
    """A hash of a user's module and of those that it imports."""
    modules, _ = Reader().closure([module])
    return hashlib.sha256(repr([each.source for each in modules.values()]).encode()).hexdigest()


def _read(name: str, module: Module) -> Module:
    file = Path(str(module.file))
    if file.suffix != ".py":
        return module._replace(source=None)
    source = file.read_bytes().replace(b"\r\n", b"\n")
    try:
        nodes = list(ast.walk(ast.parse(source, file)))
    except (SyntaxError, ValueError):  # Importing it will say so, if anything does.
        nodes = []
    package = name if module.folders is not None else name.rpartition(".")[0]
    return module._replace(source=source, imports=tuple(_imports(nodes, package)))


def _imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    depth = len(package.split(".")) if package else 0
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= depth:
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from named_modules([node.value])  # Such as a Gymnasium entry point.
