"""What exists only in the calling process: a script's classes, and a Gymnasium registration."""

import json
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from os import PathLike
from types import ModuleType
from typing import Any

from replay_study.usercode.sources import import_object

_OUTPUT = re.compile(r"^output_|(^|_)(logs?|out|results?|save|videos?)_?(dir|folder)$")


def is_unimportable(part: Any) -> bool:
    """Whether a function or class must be sent whole, as cloudpickle then sends it."""
    if isinstance(part, ModuleType):
        return part.__name__ == "__main__"
    if part.__module__ == "builtins":
        return False
    try:
        found = attrgetter(part.__qualname__)(sys.modules[part.__module__])
    except (KeyError, AttributeError):
        return True
    return bool(part.__module__ == "__main__" or found is not part)


def find_spec(env_id: str) -> Any:
    """The registration that `gymnasium.make` would use now, or None."""
    from gymnasium.envs import registration

    name = env_id.rpartition(":")[2]
    namespace, stem, version = registration.parse_env_id(name)
    if version is None:
        version = registration.find_highest_version(namespace, stem)
    spec = registration.registry.get(registration.get_env_id(namespace, stem, version))
    if spec and str(spec.entry_point).startswith("__main__:"):
        return replace(spec, entry_point=import_object(str(spec.entry_point)))
    return spec


def spec_parts(spec: Any) -> list[Any]:
    """Those that can change a result, beside its limit on episodes."""
    wrappers = [(wrapper.entry_point, wrapper.kwargs) for wrapper in spec.additional_wrappers]
    return [spec.entry_point, spec.kwargs, wrappers]


def stock_digest(spec: Any) -> str | None:
    """For one of Gymnasium's own games with plain arguments, a checksum of those. Else None."""
    if not str(spec.entry_point).startswith("gymnasium.") or spec.additional_wrappers:
        return None
    try:
        json.dumps(spec.kwargs)
    except (TypeError, ValueError):
        return None
    return f"{zlib.crc32(repr(spec.kwargs).encode()):08x}" if spec.kwargs else ""


def texts_in(value: Any) -> Iterator[str]:
    """Every string and path in it, less those under a key that says that it is an output."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, PathLike):
        yield f"{value}/"  # So that it is known for a path, even if it is one word.
    elif isinstance(value, dict):
        yield from texts_in([v for key, v in value.items() if not _OUTPUT.search(str(key))])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item)
