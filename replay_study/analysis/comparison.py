"""Each configuration against the baseline."""

import pandas as pd

from replay_study.analysis.content import Chart, Finding, ReportSection, Table
from replay_study.analysis.design import Design
from replay_study.messages.wording import count, listing, number, with_interval
from replay_study.statistics.comparisons import (
    paired_differences,
    probability_of_improvement,
    verdicts,
)
from replay_study.statistics.intervals import FEW_RUNS, is_fragile, moments

MOST_BARS = 24


def compare(design: Design) -> pd.DataFrame:
    """A row per other configuration, indexed as in `summarise`.

    `low` and `high` bound the paired difference, and hold for all rows together at 95%.
    `p_improve` is the chance of beating the baseline on a new seed.
    """
    grid = design.grid
    rows = [row for row in grid.rows if row != grid.baseline]
    scores, baseline = design.scores[rows], design.scores[grid.baseline]
    differences = scores - baseline
    difference = paired_differences(scores, baseline, design.confidence)
    chance = probability_of_improvement(differences, design.confidence)
    seeds = moments(differences).n
    table = grid.settings(rows).assign(
        n=seeds,
        difference=difference.estimate,
        low=difference.low,
        high=difference.high,
        verdict=verdicts(difference, design.margin, seeds),
        fragile=is_fragile(differences),
        p_improve=chance.estimate,
        p_low=chance.low,
        p_high=chance.high,
    )
    return table.set_axis(rows)


def comparison_section(design: Design) -> ReportSection | None:
    if len(design.grid.rows) < 2:
        return None
    table = compare(design)
    caption = (
        f"Paired differences in {design.measure} from {design.grid.label(design.grid.baseline)}. "
        "Their intervals hold together at 95%. The chance of winning on a new seed is p improve. "
        f"Equivalent means within ±{number(design.margin)}, on {FEW_RUNS} seeds or more."
    )
    ranked = table.sort_values("difference", ascending=False)
    shown = ranked if len(table) > MOST_BARS else table
    section = ReportSection("Against the baseline", tables=[Table("comparisons", caption, shown)])
    bounded = ranked.dropna(subset="low")
    if bounded.empty:
        section.notes.append("No configuration shares two seeds with the baseline.")
        return section
    section.findings += _findings(design, table)
    section.charts.append(
        _chart(design, bounded if len(bounded) > MOST_BARS else bounded.sort_index())
    )
    return section


def _findings(design: Design, table: pd.DataFrame) -> list[Finding]:
    findings = []
    for verdict, bound in {"better": "low", "worse": "high"}.items():
        group = table[table["verdict"] == verdict]
        if group.empty:
            continue
        row = group[bound].abs().idxmax()
        size, *bounds = group.loc[row, ["difference", "low", "high"]].abs()
        verb, joint = ("does", "It is") if len(group) == 1 else ("do", "The clearest is")
        text = (
            f"{len(group):,} of {count(len(table), 'other configuration')} {verb} {verdict} than "
            f"the baseline. {joint} {design.grid.label(row)}, by "
            f"{with_interval(size, *sorted(bounds))}."
        )
        findings.append(Finding(text, True, bool(group["fragile"].any())))
    rest, equivalent = [], table[table["verdict"] == "equivalent"]
    if len(equivalent):
        rest.append(f"{len(equivalent):,} equivalent to it, within ±{number(design.margin)}")
    if undecided := int((table["verdict"] == "undecided").sum()):
        rest.append(f"{undecided:,} undecided")
    if rest:
        text = f"Comparison with the baseline leaves {listing(rest)}."
        findings.append(Finding(text, False, bool(equivalent["fragile"].any())))
    return findings


def _chart(design: Design, table: pd.DataFrame) -> Chart:
    grid, shown, half = design.grid, table, MOST_BARS // 2
    caption = (
        f"Bars: paired t intervals that hold together at 95%, n = {table['n'].min()}"
        f"{' or more' * int(table['n'].nunique() > 1)} seeds. "
        f"The baseline is {grid.label(grid.baseline)}."
    )
    if len(table) > MOST_BARS:
        shown = pd.concat([table.head(half), table.tail(half)])
        caption += f" These are the {half} highest and lowest of {len(table):,}."
    labels = [grid.label(row) for row in shown.index]
    shown = shown[["difference", "low", "high", "n"]].assign(configuration=labels)
    title = f"{design.measure.capitalize()} against the baseline"
    return Chart(
        "comparisons", "bars", title, caption, shown, "configuration", "difference", is_extra=True
    )
