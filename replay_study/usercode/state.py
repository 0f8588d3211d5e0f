"""What a user's modules hold in memory, where that may differ from what their files say."""

import ast
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from replay_study.messages.errors import ContractError
from replay_study.usercode.fingerprint import Fingerprint
from replay_study.usercode.objects import is_unimportable
from replay_study.usercode.sources import Module

_CACHED = type(cache(len))


class _State(Fingerprint):
    def _of_instance(self, value: Any) -> tuple[Any, ...]:
        held = value.cache_info().currsize if isinstance(value, _CACHED) else None
        return *super()._of_instance(value), held


def state_digest(modules: Mapping[str, ModuleType], objects: dict[str, Any]) -> object:
    """It changes with any global, class attribute or cache."""

    def is_users(part: Any) -> bool:
        if isinstance(part, ModuleType):
            return False
        return part.__module__ in modules or is_unimportable(part)

    spaces = [
        {name: value for name, value in vars(module).items() if not name.startswith("__")}
        for module in modules.values()
    ]
    try:
        return _State([spaces, objects], is_users).digest
    except Exception:  # It is too deep or too odd to tell, so it equals no other.
        return object()


def refuse_patches(read: Module, callers: ModuleType, fresh: ModuleType) -> None:
    """A script that sets `maze.SIZE = 9` would see it ignored, since runs import their own copy."""
    import psutil

    started = psutil.Process().create_time() - 2  # File systems round their times.
    if not read.file or getattr(callers, "__file__", None) != read.file:
        return
    for name in _constants(read.source or b""):
        ours, theirs = (repr(vars(module).get(name)) for module in (fresh, callers))
        if ours != theirs and Path(read.file).stat().st_mtime < started:  # Else it was edited.
            raise ContractError(
                f"this program has set {fresh.__name__}.{name} to {theirs[:40]}, "
                f"but runs use {Path(read.file).name} as it is saved; pass the value in kwargs"
            )


def _constants(source: bytes) -> list[str]:
    """The globals that are assigned once, to a plain value."""
    tree = ast.parse(source)
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    stores = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    found = []
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if stores[name] == 1 and isinstance(getattr(value, "operand", value), ast.Constant):
                    found.append(name)
    return found
