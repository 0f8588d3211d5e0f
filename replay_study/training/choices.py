"""Find the class behind a config's `name`."""

import importlib
from typing import Any

from replay_study.usercode.sources import import_object


def find_class(package: str, name: str) -> Any:
    """`cart_pole` is the class `CartPole` in the package's module of that name."""
    if ":" in name:
        return import_object(name)
    module = importlib.import_module(f"{package}.{name}")
    return getattr(module, name.title().replace("_", ""))
