"""Write a Python dictionary of settings as the overrides of a command line."""

import re
import sys
from collections.abc import Iterator, Mapping
from os import PathLike, fspath
from typing import Any

import numpy as np
from hydra.core.override_parser.types import Quote, QuotedString

from replay_study.messages.errors import UsageError
from replay_study.messages.wording import glimpse

_LIST_DEPTHS = {
    "agent.conv": 2,
    **dict.fromkeys(["agent.hidden", "agent.support", "env.wrappers", "env.bounds"], 1),
    **dict.fromkeys(["log.metrics", "rounds", "tune_across"], 1),
}
"""These keys take lists, so only a deeper list sweeps them."""
_WORD = re.compile(r"(?!(null|none|true|false|yes|no|on|off|inf|nan)$)[a-z_][\w.:/-]*", re.I | re.A)


def as_overrides(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """A list, range or array sweeps its key. A tuple is one value, and a dictionary a section."""
    for name, given in settings.items():
        key, value = f"{prefix}{name}", given.tolist() if isinstance(given, np.ndarray) else given
        if key.startswith("--"):
            yield f"{key}={value}"
        elif isinstance(value, Mapping) and value and key not in _LIST_DEPTHS:
            yield from as_overrides(value, f"{key}.")
        elif isinstance(value, list | range) and _depth(value) > _LIST_DEPTHS.get(key, 0):
            if not value:
                raise UsageError(f"{key}: the sweep is empty")
            yield f"{key}={','.join(written(key, each) for each in value)}"
        else:
            yield f"{key}={written(key, value)}"


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list | tuple | range) else 0


def written(key: str, value: Any) -> str:
    """One value, in the grammar of overrides."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple | range):
        return f"[{','.join(written(key, each) for each in value)}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{name}:{written(key, v)}' for name, v in value.items())}}}"
    if value is None or isinstance(value, int | float):
        return "null" if value is None else repr(value)
    text = fspath(value) if isinstance(value, str | PathLike) else _reference(key, value)
    return text if _WORD.fullmatch(text) else QuotedString(text, Quote.single).with_quotes()


def _reference(key: str, value: Any) -> str:
    """`module:name`, for a function or a class."""
    module, name = getattr(value, "__module__", ""), getattr(value, "__name__", "")
    if getattr(sys.modules.get(module), name, None) is not value:
        raise UsageError(
            f"{key}: {glimpse(value)} should be a number, text, a list, "
            "or a function or class that is defined at the top of a module or script"
        )
    return f"{module}:{name}"
