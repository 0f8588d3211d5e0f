"""The points of a search: values for its tuned keys, from a scrambled Sobol sequence."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from replay_study.config.keys import FIELDS, spell
from replay_study.config.overrides import Axis
from replay_study.config.schema import RunConfig
from replay_study.messages.errors import UsageError

USUAL_POINTS, MOST_KEYS = 32, 32
_TASK_KEYS = "steps", "episodes", "env"
_STEPS_IN_A_RANGE = 200
"""Rounding leaves at least this many values between the ends of an interval."""


def each_point(axes: list[Axis], order: Sequence[str], points: int) -> Iterator[list[Axis]]:
    """The axes, with the tuned ones narrowed to each point. `order` gives keys their dimensions."""
    if len(order) > MOST_KEYS:
        raise UsageError(f"{len(order)} keys are tuned, and the limit is {MOST_KEYS}")
    for shares in _sobol(points).tolist():
        yield [_at(axis, shares[order.index(axis.key)]) if axis.is_tuned else axis for axis in axes]


def space_of(axis: Axis) -> dict[str, Any]:
    """A tuned key's range or choices, as the store keeps it."""
    if not axis.is_searched:
        return {"choices": list(axis.values)}
    return {"low": axis.values[0], "high": axis.values[1], "log": "log" in axis.tags}


def refuse_untunable(axis: Axis) -> None:
    section = axis.key.partition(".")[0]
    if section in _TASK_KEYS and axis.key != "env.wrappers":
        raise UsageError(f"{axis.key}: changes the task, so it can be compared but not tuned")
    if section not in RunConfig.model_fields:
        raise UsageError(f"{axis.key}: is no setting of a run, so it cannot be tuned")
    if unknown := axis.tags - ({"tune", "log"} if axis.is_searched else {"tune"}):
        raise UsageError(f"{axis.key}: the tag {min(unknown)} would have no effect")
    if axis.is_searched and axis.values[0] >= axis.values[1]:
        raise UsageError(f"{axis.key}: in an interval, the lower end comes first")
    if "log" in axis.tags and axis.values[0] <= 0:
        raise UsageError(
            f"{axis.key}: a log interval starts above 0, not at {spell(axis.values[0])}"
        )


@cache
def _sobol(points: int) -> NDArray[np.float64]:
    """(points, keys). It always has all dimensions, so that one more key moves no other."""
    from scipy.stats import qmc

    sequence = qmc.Sobol(MOST_KEYS, rng=np.random.default_rng(0))
    drawn: NDArray[np.float64] = sequence.random_base2(math.ceil(math.log2(points)))
    return drawn[:points]


def _at(axis: Axis, share: float) -> Axis:
    if axis.is_searched:
        return Axis(axis.key, [_number_at(axis, share)], None)
    i = int(share * len(axis.values))
    return Axis(axis.key, [axis.values[i]], axis.overrides and [axis.overrides[i]])


def _number_at(axis: Axis, share: float) -> float:
    """Rounded, so that the value that is printed is the one that ran."""
    low, high = axis.values
    field = FIELDS.get(axis.key)
    is_whole = type(low) is int or (field is not None and _takes_counts(field.annotation))
    start, end = (max(low - 0.5, low / 2), high + 0.5) if is_whole and low > 0 else (low, high)
    if "log" in axis.tags:
        value = start * (end / start) ** share
        slope = value * math.log(end / start)
    else:
        value, slope = start + (end - start) * share, end - start
    digits = -math.floor(math.log10(slope / _STEPS_IN_A_RANGE))
    value = min(max(round(value, min(digits, 0) if is_whole else digits), low), high)
    return round(value) if is_whole else float(value)


def _takes_counts(annotation: Any) -> bool:
    return annotation is int or any(map(_takes_counts, get_args(annotation)[:1]))
