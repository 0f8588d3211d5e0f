"""A row of statistics for each configuration, and how its runs are distributed."""

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, ReportSection, Table
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.scores import MEASURES
from replay_study.messages.wording import number
from replay_study.statistics.curves import steps_to_threshold
from replay_study.statistics.intervals import interquartile_mean, is_fragile, moments

MOST_HISTOGRAMS = 12
LONG_TABLE = 100


def summarise(design: Design) -> pd.DataFrame:
    """A row per configuration.

    `n` counts runs with a score, diverged ones included, and `at_floor` those that end at the worst
    return. `steps_to_threshold` is the median, where a run that never reaches it counts as
    infinite. `fragile` marks a doubtful interval.
    """
    runs, scores = design.study.runs, design.scores
    mean, steps = design.interval(scores), _steps_to_threshold(design)
    columns = {
        "mean": mean.estimate,
        "low": mean.low,
        "high": mean.high,
        "n": design.counts,
        "fragile": is_fragile(scores),
        **design.mishaps,
        "median": _median_with_infinities(scores),
        "iqm": interquartile_mean(scores),
        "worst": np.fmin.reduce(scores, axis=1),
        "final": moments(design.by_seed(runs["final_performance"])).mean,
        "reached": np.isfinite(steps).sum(axis=1),
        "never_reached": np.isinf(steps).sum(axis=1),
        "steps_to_threshold": _median_with_infinities(steps),
    }
    return design.grid.settings(range(len(scores))).assign(**columns)


def summary_section(design: Design) -> ReportSection:
    table = summarise(design)
    remarks = [
        f"A run's score is {MEASURES[design.options.score].meaning}. Low and high bound the 95% "
        "interval of the mean, iqm is the interquartile mean, and final is the mean over the "
        "budget's last tenth. The steps to the threshold are a median, in which runs that never "
        "reach it count as infinite."
    ]
    shown = table.sort_values("mean", ascending=False) if len(table) > LONG_TABLE else table
    if not design.grid.rows:
        return ReportSection("Summary", tables=[Table("summary", remarks, shown)])
    remarks.append(f"The threshold is a 10-episode mean of {number(design.threshold)}.")
    tables = [Table("summary", remarks, shown)]
    return ReportSection("Summary", charts=[_distributions(design)], tables=tables)


def _distributions(design: Design) -> Chart:
    line = design.slices[0].line()
    line = line.thinned_out(line.key, MOST_HISTOGRAMS)
    x, key = design.measure, line.key
    table = line.stack(lambda row: {"seed": design.seeds, x: design.scores[row]}).dropna(subset=x)
    remarks = [f"Each panel has its own range, {design.describe_n(line.rows)}.", *line.describe()]
    title = f"Distribution of {x}"
    return Chart(
        "distribution", "histograms", title, remarks, table, x, "runs", key, key, is_extra=True
    )


def _steps_to_threshold(design: Design) -> np.ndarray:
    budget = design.budget if design.unit == "step" else np.inf
    steps = {
        run_id: steps_to_threshold(lengths, returns, design.threshold, budget)
        for run_id, (lengths, returns) in design.study.logs("episode_length", "episode_return")
    }
    return design.by_seed(design.study.runs["run_id"].map(steps))


def _median_with_infinities(values: np.ndarray) -> np.ndarray:
    ordered, n = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1)
    rows = np.arange(len(values))
    median: np.ndarray = (ordered[rows, (n - 1) // 2] + ordered[rows, n // 2]) / 2
    return median
