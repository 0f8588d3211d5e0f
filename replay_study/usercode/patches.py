"""Refuse what a script has done to a module, since runs import their own copy and would miss it."""

import sys
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from replay_study.messages.errors import ContractError
from replay_study.usercode.code import Code
from replay_study.usercode.fingerprint import Fingerprint, is_generator

_unpatched: WeakKeyDictionary[ModuleType, dict[str, str]] = WeakKeyDictionary()
"""What each held when it last passed. If it still does, any difference is an edit of its file."""


def refuse_patches(code: Code) -> None:
    files = {name: code.modules[name].file for name in code.first_imports if name in code.modules}
    callers = {
        name: sys.modules[name]
        for name, file in files.items()
        if file and getattr(sys.modules.get(name), "__file__", None) == file
    }
    imported = code.import_anew(0) if callers else {}
    for name, module in callers.items():
        held, fresh, before = _holdings(module), _holdings(imported[name]), _unpatched.get(module)
        differing = [
            key for key in held if held[key] not in (fresh.get(key), (before or {}).get(key))
        ]
        if differing:
            again = _holdings(code.import_anew(1)[name])  # Some values are new at every import.
            for key in (key for key in differing if fresh.get(key) == again.get(key)):
                raise ContractError(
                    f"in this program {name}.{key} is not what {Path(str(files[name])).name} makes "
                    "it, and runs use the file as it is saved. To set a value, pass it in kwargs; "
                    f"after editing the file or using the module, call importlib.reload({name})"
                )
        _unpatched[module] = held


class _Value(Fingerprint):
    """Code counts by its name, and a generator not at all, since a run seeds it."""

    def __init__(self, value: object) -> None:
        super().__init__(value, lambda _part: False)

    def _hash(self, value: Any) -> bytes:
        return super()._hash(None if is_generator(value) else value)


def _holdings(module: ModuleType) -> dict[str, str]:
    return {key: _Value(value).digest for key, value in _values(module, module.__name__)}


def _values(owner: Any, module: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The globals and class attributes, less the definitions that stand under their own names."""
    for name, value in vars(owner).items():
        inner = getattr(value, "__func__", value) if isinstance(owner, type) else value
        is_code = isinstance(inner, FunctionType | type)
        if is_code and (inner.__module__, inner.__qualname__) == (module, prefix + name):
            yield from _values(value, module, f"{prefix}{name}.") if isinstance(value, type) else ()
        elif not isinstance(value, ModuleType) and (is_code or not name.startswith("__")):
            yield prefix + name, value
