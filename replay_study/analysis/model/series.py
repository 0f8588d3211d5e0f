"""What runs logged, laid out by seed: returns, evaluations, diagnostics and metrics."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from replay_study.analysis.model.design import Design
from replay_study.analysis.model.grid import Rows
from replay_study.analysis.model.scales import ANY, Range
from replay_study.analysis.model.suite import Suite
from replay_study.statistics.curves import mean_between
from replay_study.statistics.intervals import Array
from replay_study.training.series import label_of

_SIZES = ("td_loss", "sample_age", "weight_norm", "gradient_norm", "effective_rank")
_POSSIBLE: dict[str, Range] = {"dormant_share": (0, 1), **dict.fromkeys(_SIZES, (0, inf))}


class Series(NamedTuple):
    name: str
    label: str
    unit: str
    x: Array
    values: Array
    """(rows, points, seeds), with NaN where a run has no finite reading."""
    possible: Range


def binned_returns(design: Design, rows: Rows, parts: int) -> Series:
    """Each run's mean return in equal parts of the budget."""
    edges = np.linspace(0, design.budget, parts + 1)
    means = np.full((len(rows), parts, len(design.seeds)), np.nan, np.float32)
    for i, column, (lengths, returns) in design.logs(rows, "episode_length", "episode_return"):
        weights = lengths if design.unit == "step" else np.ones(len(returns))
        means[i, :, column] = mean_between(weights, returns, edges[:-1], edges[1:])
    middles = (edges[:-1] + edges[1:]) / 2
    return Series("return", "return", design.unit, middles, means, design.possible)


def normalised_returns(suite: Suite, rows: Rows, parts: int) -> Series:
    pairs = zip(suite.designs, suite.rows, strict=True)
    layers = suite.stacked([binned_returns(d, own[rows], parts).values for d, own in pairs])
    x, unit = (np.arange(parts) + 0.5) / parts, "share of the budget"
    return Series("return", "normalised return", unit, x, layers.mean(axis=0), suite.possible)


def logged_series(design: Design, rows: Rows, most_points: float = inf) -> Iterator[Series]:
    """Those that any of these rows logged, at every reading or at every so many."""
    for kind, names in _logged_names(design).items():
        every = {step for *_, (own,) in design.logs(rows, f"{kind}_step") for step in own.tolist()}
        if not every:
            continue
        stride = int(len(every) // (most_points + 1)) + 1
        x, columns = np.array(sorted(every))[stride - 1 :: stride], [f"{kind}_{n}" for n in names]
        values = np.full((len(names), len(rows), len(x), len(design.seeds)), np.nan)
        for i, column, (steps, *readings) in design.logs(rows, f"{kind}_step", *columns):
            places = x.searchsorted(steps)
            is_kept = x.take(places, mode="clip") == steps
            for own, reading in zip(values, readings, strict=True):
                if len(reading) == len(steps):
                    own[i, places[is_kept], column] = reading[is_kept]
        values[np.isinf(values)] = np.nan
        for name, full_name, own in zip(names, columns, values, strict=True):
            is_return = full_name == "evaluation_return"
            possible = design.possible if is_return else _POSSIBLE.get(name, ANY)
            if not np.isnan(own).all():
                yield Series(
                    kind if is_return else name, label_of(full_name), "step", x, own, possible
                )


def _logged_names(design: Design) -> dict[str, list[str]]:
    """By kind. A selection of no runs has the study's columns, and reads none of its logs."""
    no_runs = design.study_of([])
    logs = {"evaluation": no_runs.evaluations, "diagnostic": no_runs.diagnostics}
    names = {kind: list(log.columns.drop(["run_id", "step"])) for kind, log in logs.items()}
    return {kind: own for kind, own in names.items() if own}
