"""Find the class behind a config's `name`."""

import importlib
from collections.abc import Iterable
from typing import Any

from replay_study.jit import Struct
from replay_study.usercode.sources import import_object


def find_class(package: str, name: str) -> Any:
    """`cart_pole` is the class `CartPole` in the package's module of that name."""
    if ":" in name:
        return import_object(name)
    module = importlib.import_module(f"{package}.{name}")
    return getattr(module, name.title().replace("_", ""))


def refuse_unknown_fields(struct: Struct, fields: Iterable[str]) -> None:
    """A misspelt keyword argument would otherwise be set, and never read."""
    if unknown := set(fields) - struct.members.keys() - set(dir(struct)):
        raise TypeError(f"{type(struct).__name__} has no field {min(unknown)}")
