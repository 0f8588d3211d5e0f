"""Learning curves, with confidence and tolerance bands."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Section, key_name
from replay_study.analysis.design import Design, Slice
from replay_study.statistics.curves import moving_average, returns_at, thin, turning_steps
from replay_study.statistics.intervals import Array, median_run, tolerance_interval
from replay_study.training.performance import mean_performance

MOST_LINES, MOST_PANELS = 8, 6
PREFIXES = 12


class Curves(NamedTuple):
    """One configuration's runs, at every point where any of them changes."""

    x: Array
    returns: Array
    """(points, runs)"""
    performance: Array


class Logs:
    """The episodes of some configurations, read in one pass."""

    def __init__(self, design: Design, rows: Sequence[int]) -> None:
        self.design = design
        self.unit = "step" if design.configs[design.baseline]["steps"] else "episode"
        selection = design.study.select({"config_id": [design.ids[row] for row in rows]})
        logs = selection.logs("episode_length", "episode_return")
        self._episodes = {run_id: [array.copy() for array in arrays] for run_id, arrays in logs}

    def runs(self, row: int) -> list[list[Array]]:
        """The lengths and returns of each run with a score."""
        seeds = self.design.seeds[~np.isnan(self.design.scores[row])]
        return [self._episodes[f"{self.design.ids[row]}-{seed}"] for seed in seeds]

    def budget(self, row: int) -> int:
        return int(self.design.configs[row][f"{self.unit}s"])

    def curves(self, row: int) -> Curves:
        runs, scores = self.runs(row), self.design.scores[row]
        if self.unit == "step":
            x = turning_steps([lengths for lengths, _ in runs], self.budget(row))
            lines = [returns_at(lengths, returns, x) for lengths, returns in runs]
        else:
            x, lines = np.arange(self.budget(row)) + 1, [moving_average(r) for _, r in runs]
        return Curves(x, np.stack(lines, axis=-1), scores[~np.isnan(scores)])

    def prefix_performance(self, row: int, budgets: Array) -> Array:
        """(budgets, runs): the performance that each run had reached by then."""
        columns = []
        for lengths, returns in self.runs(row):
            ends = lengths.cumsum() if self.unit == "step" else np.arange(len(returns)) + 1
            columns.append([mean_performance(ends, returns, budget) for budget in budgets])
        return np.array(columns).T


def learning_section(design: Design) -> Section:
    slices = [readable(design, part) for part in design.slices]
    main = readable(design, design.main_line)
    logs = Logs(design, [row for part in (main, *slices) for row in part.rows])
    charts = [
        confidence_chart(logs, main, "learning_curves", is_split=True),
        tolerance_chart(logs, main, around_median=False),
        tolerance_chart(logs, main, around_median=True),
        *(confidence_chart(logs, part, f"curves_by_{part.key}") for part in slices if part.key),
        prefix_chart(logs, main),
    ]
    return Section("Learning curves", charts=charts)


def readable(design: Design, part: Slice) -> Slice:
    """With no more lines and panels than a figure can show."""
    part = design.thinned_out(part, part.key, MOST_LINES)
    part = design.thinned_out(part, part.across, MOST_PANELS)
    return part._replace(rows=design.order(part.rows, part.across, part.key))


def stack(design: Design, part: Slice, table_of: Callable[[int], dict[str, Any]]) -> pd.DataFrame:
    """A table for each row of a slice, one below the other, headed by the keys that vary."""
    frames = []
    for row in part.rows:
        frame = pd.DataFrame(table_of(row))
        for key in filter(None, (part.key, part.across)):
            frame.insert(0, key, pd.Series([design.configs[row][key]] * len(frame), dtype=object))
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def confidence_chart(logs: Logs, part: Slice, name: str, is_split: bool = False) -> Chart:
    design = logs.design

    def band(row: int) -> dict[str, Any]:
        x, returns, _ = logs.curves(row)
        return _thinned(logs, row, x, *design.interval(returns))

    caption = f"Line: mean. Band: {design.describe_interval(part.rows)}."
    is_overlaid = part.key and not is_split
    title = (
        f"Learning curves by {key_name(str(part.key))}" if is_overlaid else "Mean learning curves"
    )
    return _chart(logs, part, name, title, caption, band, part.key if is_split else part.across)


def tolerance_chart(logs: Logs, part: Slice, around_median: bool) -> Chart:
    confidences = set()

    def band(row: int) -> dict[str, Any]:
        x, returns, performance = logs.curves(row)
        low, high, confidence = tolerance_interval(returns)
        confidences.add(confidence)
        line = returns[:, median_run(performance)] if around_median else returns.mean(axis=-1)
        return {**_thinned(logs, row, x, line, low, high), "confidence": confidence}

    centre = "median agent" if around_median else "mean"
    name, title = f"tolerance_{centre.split()[0]}", f"Spread of runs around the {centre}"
    chart = _chart(logs, part, name, title, "", band, part.key)
    levels = dict.fromkeys(f"{level:.1%}" for level in (min(confidences), max(confidences)))
    chart.caption = (
        f"Line: {centre}. Band: tolerance interval that holds 90% of runs with "
        f"{' to '.join(levels)} confidence, {logs.design.describe_n(part.rows)}.{chart.caption}"
    )
    return chart


def prefix_chart(logs: Logs, part: Slice) -> Chart:
    design, x = logs.design, f"{logs.unit}s trained"

    def band(row: int) -> dict[str, Any]:
        budgets = np.unique(np.ceil(np.arange(1, PREFIXES + 1) * logs.budget(row) / PREFIXES))
        mean, low, high = design.interval(logs.prefix_performance(row, budgets.astype(int)))
        return {x: budgets, "performance": mean, "low": low, "high": high, "n": design.counts[row]}

    caption = (
        f"Performance over the first part of each run. Band: {design.describe_interval(part.rows)}."
        f"{design.describe_slice(part)}"
    )
    table, title = stack(design, part, band), "Performance against the budget"
    return Chart(
        "performance_by_budget", "bands", title, caption, table, x, "performance", part.key
    )


def _chart(
    logs: Logs,
    part: Slice,
    name: str,
    title: str,
    caption: str,
    band: Callable[[int], dict[str, Any]],
    panel: str | None,
) -> Chart:
    smoothing = " Not smoothed." if logs.unit == "step" else " Means of the last 100 episodes."
    caption += smoothing + logs.design.describe_slice(part)
    table = stack(logs.design, part, band)
    return Chart(name, "bands", title, caption, table, logs.unit, "return", part.key, panel)


def _thinned(
    logs: Logs, row: int, x: Array, line: Array, low: Array, high: Array
) -> dict[str, Any]:
    kept = thin(x, line, low, high)
    columns = {logs.unit: x, "return": line, "low": low, "high": high}
    return {
        **{name: values[kept] for name, values in columns.items()},
        "n": logs.design.counts[row],
    }
