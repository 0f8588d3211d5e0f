"""How performance depends on each key, and whether more replay makes that dependence weaker."""

from typing import Any

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, ReportSection, Table
from replay_study.analysis.design import Design
from replay_study.analysis.names import ARM, key_name
from replay_study.analysis.scores import Paired
from replay_study.analysis.slices import MOST_LINES, Slice
from replay_study.config.keys import spell
from replay_study.messages.wording import listing, with_interval
from replay_study.statistics.intervals import is_fragile, simultaneous
from replay_study.statistics.selection import (
    FEWEST_SEEDS,
    held_out_best,
    sensitivity,
    sensitivity_change,
)


def sensitivity_table(design: Design) -> pd.DataFrame:
    """A row per τ and other key, through the baseline, on the values and seeds that every τ has.

    `sensitivity` is the mean shortfall of the key's values from the best one, which is chosen on
    other seeds; `mean` is their mean score. `change` is from the lowest τ, and its
    intervals hold together at 95%.
    """
    grids = []
    for key in design.grid.factors:
        keys, block = design.factorial(design.grid.through_baseline(key, "tau"))
        if key not in ("tau", ARM) and key in keys and block.seeds >= FEWEST_SEEDS:
            lines = [design.grid.order(line, key) for line in design.grid.group(block.rows, "tau")]
            taus = [design.grid.configs[line[0]]["tau"] for line in lines]
            grids.append((key, taus, block.of(lines)))
    confidence = simultaneous(sum(len(taus) - 1 for _, taus, _ in grids), design.confidence)
    rows = []
    for key, taus, scores in grids:
        for tau, own in zip(taus, scores, strict=True):
            change = (
                [np.nan] * 3 if own is scores[0] else sensitivity_change(own, scores[0], confidence)
            )
            level = sensitivity(own, design.confidence)
            fragile = is_fragile(own).any() or is_fragile(scores[0]).any()
            rows.append([key, tau, *own.shape, own.mean(), *level, *change, fragile])
    columns = ["key", "tau", "values", "n", "mean", "sensitivity", "low", "high"]
    return pd.DataFrame(rows, columns=[*columns, "change", "change_low", "change_high", "fragile"])


def sensitivity_section(design: Design) -> ReportSection | None:
    if not design.grid.factors:
        return None
    section = ReportSection("Sensitivity")
    slices = {part.key: part for part in design.slices}
    keys, block = design.factorial(design.grid.rows)
    for key in design.grid.factors:
        section.charts.append(
            _slice_chart(design, key, slices[key]) if key in slices else _cloud(design, key)
        )
        if key in keys and len(keys) > 1 and block.seeds >= FEWEST_SEEDS:
            section.charts.append(_best_over_others(design, key, keys, block))
    if len(design.grid.factors) > 1 and (len(keys) < 2 or block.seeds < FEWEST_SEEDS):
        section.notes.append(
            "The best over the other keys is absent: it needs every combination of two keys or "
            f"more, on {FEWEST_SEEDS} shared seeds."
        )
    table = sensitivity_table(design)
    if table.empty:
        return section
    caption = (
        "Sensitivity is the mean shortfall from the best value, chosen on other seeds. A setting "
        "that fails everywhere is insensitive too, so read it beside the mean. Change is from "
        "the lowest τ, with intervals that hold together at 95%."
    )
    section.tables.append(Table("sensitivity", caption, table))
    if table["change"].notna().any():
        section.findings += _findings(table)
        section.charts.append(_shortfall_chart(table))
    return section


def _slice_chart(design: Design, key: str, part: Slice) -> Chart:
    part, y = part.thinned_out(part.across, MOST_LINES), design.measure

    def point(row: int) -> dict[str, Any]:
        mean, low, high = design.interval(design.scores[[row]])
        return {y: mean, "low": low, "high": high, "n": design.counts[row]}

    name = "performance_by_tau" if key == "tau" else f"sensitivity_{key}"
    caption = f"Bars: {design.describe_interval(part.rows)}.{part.describe()}"
    title, table = f"{y.capitalize()} against {key_name(key)}", part.stack(point)
    return Chart(name, "points", title, caption, table, key, y, part.across)


def _cloud(design: Design, key: str) -> Chart:
    """For a key that never varies alone, as after a search."""
    rows, y = design.grid.order(design.grid.rows, key), design.measure
    mean, low, high = design.interval(design.scores[rows])
    table = design.grid.settings(rows).assign(**{y: mean}, low=low, high=high, is_joined=False)
    caption = f"Other keys vary between the points too. Bars: {design.describe_interval(rows)}."
    title = f"{y.capitalize()} against {key_name(key)}"
    return Chart(f"sensitivity_{key}", "cloud", title, caption, table, key, y)


def _best_over_others(design: Design, key: str, keys: list[str], block: Paired) -> Chart:
    across = "tau" if key != "tau" and "tau" in keys and len(keys) > 2 else None
    groups = design.grid.group(block.rows, across, key)
    y, bests = design.measure, (held_out_best(own, design.confidence) for own in block.of(groups))
    picks, scores = zip(*bests, strict=True)
    rows = [group[pick] for group, pick in zip(groups, picks, strict=True)]
    mean, low, high = np.array(scores).T
    table = design.grid.settings(rows).assign(**{y: mean}, low=low, high=high, n=block.seeds // 2)
    tuned = listing([key_name(other) for other in keys if other not in (key, across)])
    caption = (
        f"With the best {tuned} for each point, chosen on half the seeds. Bars: 95% t interval on "
        f"the other half, n = {block.seeds // 2} runs.{design.grid.describe_rest(rows[0], keys)}"
    )
    title = f"Tuned {y} against {key_name(key)}"
    return Chart(f"tuned_{key}", "points", title, caption, table, key, y, across, is_extra=True)


def _findings(table: pd.DataFrame) -> list[Finding]:
    findings = []
    for key, rows in table.groupby("key", sort=False):
        if len(rows) < 2:
            continue
        first, last = rows.iloc[0], rows.iloc[-1]
        verb = "falls" if last["change_high"] < 0 else "rises" if last["change_low"] > 0 else None
        change = with_interval(last["change"], last["change_low"], last["change_high"])
        findings.append(
            Finding(
                f"From τ = {spell(first['tau'])} to {spell(last['tau'])}, sensitivity to "
                f"{key_name(key)} {verb or 'is not shown to change'}: the mean shortfall from "
                f"the best value changes by {change}.",
                is_claim=verb is not None,
                is_fragile=bool(last["fragile"]),
            )
        )
    return findings


def _shortfall_chart(table: pd.DataFrame) -> Chart:
    caption = (
        "Mean shortfall from the best value, which is chosen on other seeds; lower is easier to "
        f"tune. Bars: 95% interval from resampling whole seeds, n = {table['n'].min()} or more."
    )
    shown = table.assign(key=table["key"].map(key_name))
    title = "Does replay make tuning easier?"
    return Chart(
        "shortfall",
        "points",
        title,
        caption,
        shown,
        "tau",
        "sensitivity",
        panel="key",
        is_extra=True,
    )
