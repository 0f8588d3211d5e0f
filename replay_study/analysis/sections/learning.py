"""Learning curves, with confidence and tolerance bands."""

from collections.abc import Callable
from typing import Any

import numpy as np

from replay_study.analysis.content import Chart, ReportSection
from replay_study.analysis.model.curves import Logs
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.slices import Slice
from replay_study.analysis.names import key_name
from replay_study.statistics.curves import thin
from replay_study.statistics.intervals import Array, median_run, tolerance_interval

PREFIXES = 12
LEAST_CONFIDENCE = 0.8
"""Below it, a band is called the runs' range, and is not said to hold any share of runs."""


def learning_section(design: Design) -> ReportSection:
    first, *others = (part.readable() for part in design.slices)
    line = first.line()
    logs = Logs(design, [row for part in (first, *others) for row in part.rows])
    extras = [
        *(_confidence_chart(logs, part, f"curves_by_{part.key}") for part in others),
        _tolerance_chart(logs, line, around_median=False),
        _tolerance_chart(logs, line, around_median=True),
        _prefix_chart(logs, line),
    ]
    for chart in extras:
        chart.is_extra = True
    main = _confidence_chart(logs, first, "learning_curves")
    return ReportSection("Learning curves", charts=[main, *extras])


def _confidence_chart(logs: Logs, part: Slice, name: str) -> Chart:
    def band(row: int) -> dict[str, Any]:
        x, returns, _ = logs.curves(row)
        return _thinned(logs, row, x, *logs.design.interval(returns))

    remarks = logs.design.describe_interval("Line: mean. Band", part.rows)
    title = f"Learning curves by {key_name(part.key)}" if part.key else "Learning curve"
    return _chart(logs, part, name, title, remarks, band, part.across)


def _tolerance_chart(logs: Logs, part: Slice, around_median: bool) -> Chart:
    confidences = set()

    def band(row: int) -> dict[str, Any]:
        x, returns, scores = logs.curves(row)
        low, high, confidence = tolerance_interval(returns)
        confidences.add(confidence)
        line = returns[:, median_run(scores)] if around_median else returns.mean(axis=-1)
        return {**_thinned(logs, row, x, line, low, high), "confidence": confidence}

    centre = "median agent" if around_median else "mean"
    name, title = f"tolerance_{centre.split()[0]}", f"Spread of runs around the {centre}"
    chart = _chart(logs, part, name, title, [], band, part.key)
    levels = dict.fromkeys(f"{level:.1%}" for level in (min(confidences), max(confidences)))
    meaning = f"tolerance interval that holds 90% of runs with {' to '.join(levels)} confidence"
    if min(confidences) < LEAST_CONFIDENCE:
        meaning = "the spread of these runs, which are too few to say where new ones would fall"
    n = logs.design.describe_n(part.rows)
    chart.remarks.insert(0, f"Line: {centre}. Band: {meaning}, {n}.")
    return chart


def _prefix_chart(logs: Logs, part: Slice) -> Chart:
    design, x = logs.design, f"{logs.design.unit}s trained"
    budgets = np.unique(np.ceil(np.arange(1, PREFIXES + 1) * design.budget / PREFIXES))

    def band(row: int) -> dict[str, Any]:
        mean, low, high = design.interval(logs.prefix_performance(row, budgets.astype(int)))
        return {x: budgets, "performance": mean, "low": low, "high": high, "n": design.counts[row]}

    remarks = [
        "The mean return over the first part of each run.",
        *design.describe_interval("Band", part.rows),
        *part.describe(),
    ]
    table, title = part.stack(band), "Performance against the budget"
    return Chart(
        "performance_by_budget", "bands", title, remarks, table, x, "performance", part.key
    )


def _chart(
    logs: Logs,
    part: Slice,
    name: str,
    title: str,
    remarks: list[str],
    band: Callable[[int], dict[str, Any]],
    panel: str | None,
) -> Chart:
    smoothing = f"Each run's curve is the {logs.smoothing}." if logs.smoothing else "Not smoothed."
    remarks, table, x = [*remarks, smoothing, *part.describe()], part.stack(band), logs.design.unit
    label = f"return\n({logs.window:,}-{x} mean)" if logs.smoothing else None
    return Chart(name, "bands", title, remarks, table, x, "return", part.key, panel, y_label=label)


def _thinned(
    logs: Logs, row: int, x: Array, line: Array, low: Array, high: Array
) -> dict[str, Any]:
    kept = thin(x, line, low, high)
    columns = {logs.design.unit: x, "return": line, "low": low, "high": high}
    return {
        **{name: values[kept] for name, values in columns.items()},
        "n": logs.design.counts[row],
    }
