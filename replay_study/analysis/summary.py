"""A row of statistics for each configuration, and how its runs are distributed."""

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, Section, Table
from replay_study.analysis.design import Design
from replay_study.messages.wording import count, number, with_interval
from replay_study.statistics.curves import steps_to_threshold
from replay_study.statistics.intervals import (
    interquartile_mean,
    is_fragile,
    moments,
    unseen_share,
)

MOST_PANELS = 12


def summarise(design: Design) -> pd.DataFrame:
    """A row per configuration.

    `n` counts runs with a result, diverged ones included. `steps_to_threshold` is the median,
    where a run that never reaches it counts as infinite. `fragile` marks a doubtful interval.
    """
    runs, scores = design.study.runs, design.scores
    mean, steps = design.interval(scores), _steps_to_threshold(design)
    columns = {
        "n": design.counts,
        "diverged": np.nansum(design.by_seed(runs["status"] == "diverged"), axis=1).astype(int),
        "failed": np.nansum(design.by_seed(runs["status"] == "failed"), axis=1).astype(int),
        "mean": mean.estimate,
        "low": mean.low,
        "high": mean.high,
        "fragile": is_fragile(scores),
        "median": pd.DataFrame(scores).median(axis=1),
        "iqm": interquartile_mean(scores),
        "worst": np.fmin.reduce(scores, axis=1),
        "final": moments(design.by_seed(runs["final_performance"])).mean,
        "reached": np.isfinite(steps).sum(axis=1),
        "never_reached": np.isinf(steps).sum(axis=1),
        "steps_to_threshold": _median_with_infinities(steps),
    }
    return design.settings(range(len(scores))).assign(**columns)


def summary_section(design: Design) -> Section:
    table = summarise(design)
    caption = (
        "Performance is the mean return while learning, and low and high bound its 95% interval. "
        "iqm is the interquartile mean, and final the mean over the budget's last tenth. The "
        f"threshold is a 10-episode mean of {number(design.threshold)}, and the steps to it are "
        "a median in which runs that never reach it count as infinite."
    )
    shown = table.sort_values("mean", ascending=False) if len(table) > 100 else table
    section = Section("Summary", tables=[Table("summary", caption, shown)])
    if failed := int(table["failed"].sum()):
        section.cautions.append(f"{count(failed, 'run')} failed and count in no statistic.")
    if diverged := int(table["diverged"].sum()):
        section.cautions.append(f"{count(diverged, 'run')} diverged. They stay in every mean.")
    if unscored := len(design.study.runs) - failed - int(design.counts.sum()):
        section.cautions.append(f"{count(unscored, 'run')} had no finite return to score.")
    if len(design.scored):
        base = table.iloc[design.baseline]
        subject = f"The baseline, {design.label(design.baseline)}," if design.factors else "It"
        score = with_interval(base["mean"], base["low"], base["high"])
        section.findings.append(
            Finding(f"{subject} scores {score} over {count(base['n'], 'run')}.")
        )
        section.cautions += _reliability(design, table.iloc[design.scored])
        section.charts.append(_distributions(design))
    return section


def _reliability(design: Design, table: pd.DataFrame) -> list[str]:
    fewest, most = int(table["n"].min()), int(table["n"].max())
    if most == 1:
        return ["With one run of each configuration there are no intervals. Add seeds=30."]
    cautions = []
    if fewest < most:
        cautions.append(
            f"Configurations have from {fewest} to {most} runs. Comparisons use shared seeds only."
        )
    if fragile := int(table["fragile"].sum()):
        cautions.append(
            f"For {fragile:,} of {count(len(table), 'configuration')} the runs are too few, too "
            "skewed or all alike, so intervals that involve them may cover less than they state. "
            "The tables mark them as fragile."
        )
    cautions.append(
        f"No interval allows for what was not seen: with {most} runs, a kind of failure that "
        f"strikes up to {unseen_share(most):.0%} of runs can be missed."
    )
    return cautions


def _distributions(design: Design) -> Chart:
    line = design.thinned_out(design.main_line, design.main_line.key, MOST_PANELS)
    rows = line.rows
    runs = design.study.select({"config_id": [design.ids[row] for row in rows]}).runs
    runs = runs[np.isfinite(runs["performance"])]
    table = runs[["seed", "performance"]].copy()
    if line.key:
        values = [design.study.configs[cell][line.key] for cell in runs["config_id"]]
        table.insert(0, line.key, pd.Series(values, table.index, dtype=object))
    caption = (
        f"Each panel has its own range, {design.describe_n(rows)}.{design.describe_slice(line)}"
    )
    title = "Distribution of performance"
    return Chart(
        "distribution",
        "histograms",
        title,
        caption,
        table,
        "performance",
        "runs",
        line.key,
        line.key,
    )


def _steps_to_threshold(design: Design) -> np.ndarray:
    runs = design.study.runs
    budgets = dict(zip(runs["run_id"], runs["steps"].astype(float).fillna(np.inf), strict=True))
    steps = {
        run_id: steps_to_threshold(lengths, returns, design.threshold, budgets[run_id])
        for run_id, (lengths, returns) in design.study.logs("episode_length", "episode_return")
    }
    return design.by_seed(runs["run_id"].map(steps))


def _median_with_infinities(steps: np.ndarray) -> np.ndarray:
    ordered, n = np.sort(steps, axis=1), np.count_nonzero(~np.isnan(steps), axis=1)
    rows = np.arange(len(steps))
    median: np.ndarray = (ordered[rows, (n - 1) // 2] + ordered[rows, n // 2]) / 2
    return median
