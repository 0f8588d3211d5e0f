"""A config's id: a hash of everything but the seed that can change a run's result."""

import hashlib
import json

from replay_study.config.schema import RunConfig
from replay_study.training.records import NUMERICS_VERSION


def config_id(config: RunConfig, source: str) -> str:
    settings = json.loads(config.model_dump_json(exclude_defaults=True), parse_float=_canonical)
    if not config.agent.network and config.agent.init == "xavier":  # That is its default.
        del settings["agent"]["init"]
    text = json.dumps([NUMERICS_VERSION, source, settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _canonical(number: str) -> float:
    """1.0 is 1, in keyword arguments too."""
    value = float(number)
    return int(value) if value.is_integer() else value
