"""Each configuration against the baseline."""

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, Section, Table
from replay_study.analysis.design import Design
from replay_study.messages.wording import count, listing, number, with_interval
from replay_study.statistics.comparisons import (
    paired_differences,
    probability_of_improvement,
    seeds_needed,
    verdicts,
)
from replay_study.statistics.intervals import is_fragile, moments, simultaneous

MOST_BARS = 24
MOST_NAMED = 5


def compare(design: Design) -> pd.DataFrame:
    """A row per other configuration, indexed as in `summarise`.

    `low` and `high` bound the paired difference, and hold for all rows together at 95%.
    `p_improve` is the chance of beating the baseline on a new seed. `seeds_needed`, for an
    undecided row, is how many seeds in all would probably settle it.
    """
    rows = design.scored[design.scored != design.baseline]
    scores, baseline = design.scores[rows], design.scores[design.baseline]
    differences = scores - baseline
    difference, chance = (
        paired_differences(scores, baseline),
        probability_of_improvement(differences),
    )
    verdict = verdicts(difference, design.margin)
    needed = seeds_needed(differences, design.margin, simultaneous(len(rows)))
    table = design.settings(rows).assign(
        n=moments(differences).n,
        difference=difference.estimate,
        low=difference.low,
        high=difference.high,
        verdict=verdict,
        fragile=is_fragile(differences),
        p_improve=chance.estimate,
        p_low=chance.low,
        p_high=chance.high,
        seeds_needed=pd.array(np.where(verdict == "undecided", needed, np.nan), "Int64"),
    )
    return table.set_axis(rows)


def comparison_section(design: Design) -> Section | None:
    if len(design.scored) < 2:
        return None
    table = compare(design)
    baseline = design.label(design.baseline)
    caption = (
        f"Paired differences from {baseline}. Their intervals hold together at 95%. Equivalent "
        f"means within ±{number(design.margin)}. p_improve is the chance of winning on a new "
        "seed. Seeds needed gives an 80% chance of a verdict, if what was seen so far is true."
    )
    ranked = table.sort_values("difference", ascending=False)
    shown = ranked if len(table) > MOST_BARS else table
    section = Section("Against the baseline", tables=[Table("comparisons", caption, shown)])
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
    groups = {verdict: table[table["verdict"] == verdict] for verdict in ("better", "worse")}
    for verdict, group in groups.items():
        if group.empty:
            continue
        clearest = group.sort_values("low" if verdict == "better" else "high", key=abs).iloc[::-1]
        named = group if len(group) <= MOST_NAMED else clearest.head(1)
        cases = "; ".join(_case(design, row, values) for row, values in named.iterrows())
        lead = f"{len(group):,} of {count(len(table), 'other configuration')}"
        verb = "does" if len(group) == 1 else "do"
        joint = ": " if len(named) == len(group) else ". The clearest is "
        findings.append(Finding(f"{lead} {verb} {verdict} than the baseline{joint}{cases}.", True))
    rest = []
    if equivalent := int((table["verdict"] == "equivalent").sum()):
        rest.append(f"{equivalent:,} equivalent to it, within ±{number(design.margin)}")
    if len(undecided := table[table["verdict"] == "undecided"]):
        needed = undecided["seeds_needed"].dropna()
        hope = f" (about {needed.min():,} seeds would settle the nearest)" if len(needed) else ""
        rest.append(f"{len(undecided):,} undecided{hope}")
    if rest:
        findings.append(Finding(f"Comparison with the baseline leaves {listing(rest)}."))
    return findings


def _case(design: Design, row: int, values: pd.Series) -> str:
    size = with_interval(abs(values["difference"]), *sorted(values[["low", "high"]].abs()))
    return f"{_change(design, row)}, by {size}"


def _change(design: Design, row: int) -> str:
    base, config = design.configs[design.baseline], design.configs[row]
    return design.label(row, [key for key in design.factors if config[key] != base[key]])


def _chart(design: Design, table: pd.DataFrame) -> Chart:
    shown, half = table, MOST_BARS // 2
    caption = (
        f"Bars: paired t intervals that hold together at 95%, n = {table['n'].min()}"
        f"{' or more' * int(table['n'].nunique() > 1)} seeds. "
        f"The baseline is {design.label(design.baseline)}."
    )
    if len(table) > MOST_BARS:
        shown = pd.concat([table.head(half), table.tail(half)])
        caption += f" These are the {half} highest and lowest of {len(table):,}."
    labels = [_change(design, row) for row in shown.index]
    shown = shown[["difference", "low", "high", "n"]].assign(configuration=labels)
    title = "Performance against the baseline"
    return Chart("comparisons", "bars", title, caption, shown, "configuration", "difference")
