"""Performance against the transitions replayed."""

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, ReportSection, Table
from replay_study.analysis.model.design import Design
from replay_study.analysis.names import ARM
from replay_study.messages.wording import count
from replay_study.statistics.intervals import Array, is_fragile, moments
from replay_study.statistics.selection import SEEDS_TO_SPLIT, efficient_frontier, split_seeds

COST = "transitions replayed"


def frontier(design: Design) -> pd.DataFrame:
    """A row per configuration with the shared seeds, cheapest first, indexed as in `summarise`.

    Half the seeds decide which are `efficient`, and `performance` is the mean score of the others.
    With fewer than four seeds, all of them do both.
    """
    rows, scores, _ = design.block(design.grid.rows)
    costs = _costs(design)[rows]
    choosing, scoring = (
        split_seeds(scores) if scores.shape[1] >= SEEDS_TO_SPLIT else (scores, scores)
    )
    mean, low, high = design.interval(scoring)
    is_efficient = np.isin(np.arange(len(rows)), efficient_frontier(costs, choosing.mean(axis=1)))
    table = design.grid.settings(rows).assign(
        **{COST: costs},
        performance=mean,
        low=low,
        high=high,
        n=scoring.shape[1],
        fragile=is_fragile(scoring),
        efficient=is_efficient,
    )
    return table.set_axis(rows).sort_values(COST, kind="stable")


def compute_section(design: Design) -> ReportSection | None:
    table = frontier(design)
    table = table[table[COST] > 0]
    if table[COST].nunique() < 2:
        return None
    remarks = [
        "The line joins the efficient configurations, which nothing as cheap beats.",
        f"Bars: 95% interval of the mean, n = {count(table['n'].iloc[0], 'seed')}.",
    ]
    note = "With so few seeds the same runs choose the frontier and score it, which flatters it."
    if design.block(design.grid.rows).seeds >= SEEDS_TO_SPLIT:
        note = (
            "These scores are held out: half the seeds choose the efficient configurations, and "
            "the other half score them. So they differ from the summary's, which use every seed."
        )
        remarks.append("Half the seeds choose them, and every point is scored on the other half.")
    hue = next((key for key in (ARM, "tau") if key in design.grid.factors), None)
    shown, title = table.rename(columns={"efficient": "is_joined"}), "Score against compute"
    chart = Chart("compute", "cloud", title, remarks, shown, COST, "performance", hue)
    chart.y_label, chart.is_extra = design.measure, True
    efficient = table[table["efficient"]].drop(columns="efficient")
    tables = [Table("frontier", ["The efficient frontier."], efficient)]
    return ReportSection("Compute", notes=[note], charts=[chart], tables=tables)


def _costs(design: Design) -> Array:
    """Inside the budget, so that equal work ties. A run that diverged is not a saving."""
    runs = design.study.runs
    budgeted = np.floor(runs["tau"] * (runs["steps"].astype(float) - runs["replay.start"]))
    samples = (runs["samples"] / runs["updates"] * budgeted).fillna(runs["samples"])
    whole, any_run = (
        moments(design.by_seed(samples.where(runs["status"] == status))).mean
        for status in ("completed", "diverged")
    )
    return np.where(np.isnan(whole), any_run, whole)
