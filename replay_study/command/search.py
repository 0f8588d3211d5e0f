"""A sweeper's search: check its space before it starts, and name its winner afterwards."""

from pathlib import Path

import yaml

from replay_study.config.command import CommandConfig
from replay_study.config.compose import Composer
from replay_study.config.overrides import Axis
from replay_study.messages.wording import number
from replay_study.planning.plan import make_plan

RESULTS = "optimization_results.yaml"
"""Optuna's sweeper writes it when it is done."""
_INSET = 1e-3
"""The share of an interval that is skipped at each end, since the end itself is never drawn."""


def check_search(composer: Composer, axes: list[Axis]) -> None:
    """Plan every combination of its choices, with all numbers lowest and with all highest."""
    for end in (0, -1):
        make_plan(composer, [_at_its_end(axis, end)._replace(tags=frozenset()) for axis in axes])


def _at_its_end(axis: Axis, end: int) -> Axis:
    is_shared = axis.key.partition(".")[0] in CommandConfig.model_fields
    if is_shared or axis.overrides or any(type(value) not in (int, float) for value in axis.values):
        return axis
    low, high = min(axis.values), max(axis.values)
    inset = _INSET * (high - low) if axis.is_searched and type(low) is float else 0
    return axis._replace(values=[(low + inset, high - inset)[end]], is_searched=False)


def winner(folder: Path) -> str:
    """Two lines on the best trial, or none if the sweeper has left no result."""
    file = folder / RESULTS
    found = yaml.safe_load(file.read_text("utf-8")) if file.exists() else {}
    if "best_params" not in found:
        return ""
    settings = " ".join(f"{key.lstrip('+')}={value}" for key, value in found["best_params"].items())
    return (
        f"The best trial scores {number(found['best_value'])}, with {settings}\n"
        "The best of several is flattered by luck, so measure it again on other seeds.\n"
    )
