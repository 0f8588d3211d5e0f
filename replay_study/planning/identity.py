"""A config's id: a hash of everything but the seed that can change a run's result."""

import hashlib
import json
from typing import Any

from replay_study.config.schema import RunConfig
from replay_study.records import NUMERICS_VERSION


def config_id(config: RunConfig, source: str) -> str:
    settings = _canonical(config.model_dump(exclude_defaults=True))
    text = json.dumps([NUMERICS_VERSION, source, settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _canonical(value: Any) -> Any:
    """1.0 is 1, in keyword arguments too."""
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_canonical, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
