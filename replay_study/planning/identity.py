"""A config's id: a hash of everything but the seed that can change a run's result."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from replay_study.config.keys import schema_fields
from replay_study.config.schema import Named, RunConfig
from replay_study.training.numerics import revised_features
from replay_study.usercode.gathering import Leads
from replay_study.usercode.objects import texts_in


def config_id(config: RunConfig, source: str) -> str:
    """`source` is the hash of the user's code, data and packages."""
    settings = json.loads(config.model_dump_json(exclude_defaults=True), parse_float=_canonical)
    if not config.agent.network and config.agent.init == "xavier":  # That is its default.
        del settings["agent"]["init"]
    text = json.dumps([revised_features(config) or 1, source, settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def open_settings(config: RunConfig) -> tuple[Any, ...]:
    """Those that hold free text or keyword arguments, and so may name anything of a user's."""
    return _open_getter()(config)


def leads_in(settings: Sequence[Any], env_id: str | None = None) -> Leads:
    named = [item for value in settings if isinstance(value, tuple) for item in value]
    names = [value for value in settings if isinstance(value, str)]
    names += [item.name for item in named if isinstance(item, Named)]
    keywords = [value for value in settings if isinstance(value, dict)]
    keywords += [item.kwargs for item in named if isinstance(item, Named)]
    return Leads(names, list(texts_in(keywords)), env_id)


@cache
def _open_getter() -> Callable[[RunConfig], tuple[Any, ...]]:
    kinds = {key: repr(field.annotation) for key, field in schema_fields(RunConfig)}
    return attrgetter(*(key for key, kind in kinds.items() if re.search(r"\b(str|Named)\b", kind)))


def _canonical(number: str) -> float:
    """1.0 is 1, in keyword arguments too."""
    value = float(number)
    return int(value) if value.is_integer() else value
