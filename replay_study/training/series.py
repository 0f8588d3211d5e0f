"""Every diagnostic: its name, its label, and how it is read. Importing this compiles nothing."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from replay_study.ideas.interventions import dormant_units

if TYPE_CHECKING:
    from replay_study.training.diagnostics import Reading

PROBE_SIZE = 128
DORMANT_BELOW = 0.025


class Diagnostic(NamedTuple):
    label: str
    read: Callable[["Reading"], float]


def _dormant_share(reading: "Reading") -> float:
    if not reading.features:
        return math.nan
    return float(np.concatenate([dormant_units(f, DORMANT_BELOW) for f in reading.features]).mean())


def _effective_rank(reading: "Reading") -> float:
    """The fewest singular values of the last hidden layer's features that make 99% of their sum."""
    if not reading.features:
        return math.nan
    rows = min(2 * reading.features[-1][0].size, 2048)  # The rank cannot pass the count of rows.
    layers = reading.features_on(rows) if rows > PROBE_SIZE else reading.features
    if not layers:
        return math.nan
    features = layers[-1].reshape(len(layers[-1]), -1).astype(np.float64)
    narrow = features if features.shape[1] <= len(features) else features.T
    sizes = np.sqrt(np.linalg.eigvalsh(narrow.T @ narrow).clip(0))[::-1]
    return float(np.count_nonzero(np.append(0, sizes.cumsum()) < 0.99 * sizes.sum()))


def _weight_norm(reading: "Reading") -> float:
    return math.sqrt(sum(np.square(array, dtype=np.float64).sum() for array in reading.weights()))


DIAGNOSTICS = {
    "td_loss": Diagnostic("TD loss", lambda reading: reading.per_sample(reading.sums.loss)),
    "mean_q": Diagnostic("mean Q value", lambda reading: reading.per_sample(reading.sums.value)),
    "sample_age": Diagnostic(
        "age of replayed transitions (steps)", lambda reading: reading.per_sample(reading.sums.age)
    ),
    "dormant_share": Diagnostic("share of dormant units", _dormant_share),
    "weight_norm": Diagnostic("weight norm", _weight_norm),
    "gradient_norm": Diagnostic(
        "gradient norm", lambda reading: reading.sums.gradient / (reading.sums.updates or math.nan)
    ),
    "effective_rank": Diagnostic("effective rank", _effective_rank),
}
EVALUATIONS = {
    "return": "evaluation return",
    "overestimation": "overestimation of the first Q value",
}


def label_of(series: str) -> str:
    """Of a column such as `diagnostic_td_loss`. A user's metric is labelled with its name."""
    kind, _, name = series.partition("_")
    if kind == "diagnostic" and name in DIAGNOSTICS:
        return DIAGNOSTICS[name].label
    return EVALUATIONS.get(name, name) if kind == "evaluation" else name
