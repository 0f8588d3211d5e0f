"""Performance against the transitions replayed."""

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Section, Table
from replay_study.analysis.design import Design
from replay_study.statistics.intervals import mean_interval, moments
from replay_study.statistics.selection import FEWEST_SEEDS, efficient_frontier, split_seeds

COST = "transitions replayed"


def frontier(design: Design) -> pd.DataFrame:
    """A row per configuration with the shared seeds, cheapest first, indexed as in `summarise`.

    Half the seeds decide which are `efficient`, and `performance` is the mean on the other half.
    With fewer than four seeds, all of them do both. Cost leaves out runs that diverged, if it can.
    """
    rows, scores = design.block(design.scored)
    runs = design.study.runs
    whole, any_run = (
        moments(design.by_seed(runs["samples"].where(runs["status"].isin(statuses)))[rows]).mean
        for statuses in (["completed"], ["diverged"])
    )
    costs = np.where(np.isnan(whole), any_run, whole)
    choosing, scoring = split_seeds(scores) if scores.shape[1] >= FEWEST_SEEDS else (scores, scores)
    mean, low, high = mean_interval(scoring)
    is_efficient = np.isin(np.arange(len(rows)), efficient_frontier(costs, choosing.mean(axis=1)))
    table = design.settings(rows).assign(
        **{COST: costs},
        performance=mean,
        low=low,
        high=high,
        n=scoring.shape[1],
        efficient=is_efficient,
    )
    return table.set_axis(rows).sort_values(COST, kind="stable")


def compute_section(design: Design) -> Section | None:
    table = frontier(design)
    table = table[table[COST] > 0]
    if table[COST].nunique() < 2:
        return None
    is_split = design.block(design.scored).seeds >= FEWEST_SEEDS
    caption = (
        "The line joins the efficient configurations, which nothing as cheap beats"
        + " on half the seeds. Every point is scored on the other half" * is_split
        + f". Bars: 95% t interval, n = {table['n'].iloc[0]}."
    )
    hue = "tau" if "tau" in design.factors else None
    shown, title = table.rename(columns={"efficient": "is_joined"}), "Performance against compute"
    chart = Chart("compute", "cloud", title, caption, shown, COST, "performance", hue)
    efficient = table[table["efficient"]].drop(columns="efficient")
    return Section(
        "Compute", charts=[chart], tables=[Table("frontier", "The efficient frontier.", efficient)]
    )
