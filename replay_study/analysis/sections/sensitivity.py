"""How performance depends on each key, and whether more replay makes that dependence weaker."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, ReportSection, Table
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.scores import Paired, ScoredGrid
from replay_study.analysis.model.slices import MOST_LINES, Slice
from replay_study.analysis.names import ARM, key_name
from replay_study.config.keys import spell
from replay_study.messages.wording import capitalised, count, listing, with_interval
from replay_study.statistics.intervals import FEW_RUNS, Interval
from replay_study.statistics.selection import (
    SEEDS_TO_SPLIT,
    held_out_best,
    sensitivity,
    sensitivity_change,
)


def sensitivity_table(design: Design) -> pd.DataFrame:
    """A row per τ and other key, through the baseline, on the values and seeds that every τ has.

    `sensitivity` is the mean shortfall of the key's values from the best one, which is chosen on
    other seeds; `mean` is their mean score. `change` is from the lowest τ, and its
    intervals hold together with the report's other differences at 95%.
    """
    grids = []
    for key in design.grid.factors:
        keys, block = design.factorial(design.grid.through_baseline(key, "tau"))
        if key not in ("tau", ARM) and key in keys and block.seeds >= SEEDS_TO_SPLIT:
            lines = [design.grid.order(line, key) for line in design.grid.group(block.rows, "tau")]
            taus = [design.grid.configs[line[0]]["tau"] for line in lines]
            grids.append((key, taus, block.of(lines)))
    rows, widest = [], design.widest_difference
    for key, taus, scores in grids:
        for tau, own in zip(taus, scores, strict=True):
            level, change = np.clip(sensitivity(own, design.confidence), 0, widest), [np.nan] * 3
            if own is not scores[0]:
                found = sensitivity_change(own, scores[0], design.findings.derived_confidence)
                change = np.clip(found, -widest, widest).tolist()
            values, seeds = own.shape
            rows.append([key, tau, *level, own.mean(), *change, values, seeds, seeds < FEW_RUNS])
    columns = ["key", "tau", "sensitivity", "low", "high", "mean", "change", "change_low"]
    return pd.DataFrame(rows, columns=[*columns, "change_high", "values", "n", "fragile"])


def sensitivity_section(design: Design) -> ReportSection | None:
    if not design.grid.factors:
        return None
    section = ReportSection("Sensitivity")
    slices = {part.key: part for part in design.slices}
    keys, block = design.factorial(design.grid.rows)
    for key in design.grid.factors:
        section.charts.append(
            slice_chart(design, slices[key]) if key in slices else _cloud(design, key)
        )
        if key in keys and len(keys) > 1 and block.seeds >= SEEDS_TO_SPLIT:
            section.charts.append(_best_over_others(design, key, keys, block))
    if len(design.grid.factors) > 1:
        section.notes.append(
            "This section uses a slice of the grid. Keys that a figure or a row does not name stay "
            f"at the baseline, {design.grid.label(design.grid.baseline)}, and sensitivity may "
            "differ elsewhere."
        )
    if len(design.grid.factors) > 1 and (len(keys) < 2 or block.seeds < SEEDS_TO_SPLIT):
        section.notes.append(
            "The best over the other keys is absent: it needs every combination of two keys or "
            f"more, on {SEEDS_TO_SPLIT} shared seeds."
        )
    table = sensitivity_table(design)
    if table.empty:
        return section
    remarks = [
        "Sensitivity is the mean shortfall from the best value, chosen on other seeds. A setting "
        "that fails everywhere is insensitive too, so read it beside the mean. Change is from "
        "the lowest τ, and holds together with the report's other differences at 95%.",
        "A sensitivity below zero is shown as zero.",
    ]
    section.tables.append(Table("sensitivity", remarks, table.astype({"tau": object})))
    if table["change"].notna().any():
        section.findings += _findings(table)
        section.charts.append(_shortfall_chart(table))
    return section


def slice_chart(design: ScoredGrid, part: Slice) -> Chart:
    part, key, y = part.thinned_out(part.across, MOST_LINES), str(part.key), design.measure

    def point(row: int) -> dict[str, Any]:
        mean, low, high = design.interval(design.scores[[row]])
        return {y: mean, "low": low, "high": high, "n": design.counts[row]}

    name = "performance_by_tau" if key == "tau" else f"sensitivity_{key}"
    remarks = [*design.describe_interval("Bars", part.rows), *part.describe()]
    title, table = f"{capitalised(y)} against {key_name(key)}", part.stack(point)
    return Chart(name, "points", title, remarks, table, key, y, part.across)


def _cloud(design: Design, key: str) -> Chart:
    """For a key that never varies alone, as after a search."""
    rows, y = design.grid.order(design.grid.rows, key), design.measure
    mean, low, high = design.interval(design.scores[rows])
    table = design.grid.settings(rows).assign(**{y: mean}, low=low, high=high, is_joined=False)
    remarks = [
        "Other keys vary between the points too.",
        *design.describe_interval("Bars", rows),
    ]
    title = f"{capitalised(y)} against {key_name(key)}"
    return Chart(f"sensitivity_{key}", "cloud", title, remarks, table, key, y)


def _best_over_others(design: Design, key: str, keys: list[str], block: Paired) -> Chart:
    across = "tau" if key != "tau" and "tau" in keys and len(keys) > 2 else None
    groups = design.grid.group(block.rows, across, key)
    y, bests = design.measure, (held_out_best(own, design.confidence) for own in block.of(groups))
    picks, scores = zip(*bests, strict=True)
    rows = [group[pick] for group, pick in zip(groups, picks, strict=True)]
    mean, low, high = Interval(*np.array(scores).T).within(*design.possible)
    table = design.grid.settings(rows).assign(**{y: mean}, low=low, high=high, n=block.seeds // 2)
    tuned = listing([key_name(other) for other in keys if other not in (key, across)])
    remarks = [
        f"With the best {tuned} for each point, chosen on half the seeds.",
        f"Bars: 95% t interval on the other half, n = {count(block.seeds // 2, 'seed')}.",
        *design.grid.describe_rest(rows[0], keys),
    ]
    title = f"Tuned {y} against {key_name(key)}"
    return Chart(f"tuned_{key}", "points", title, remarks, table, key, y, across, is_extra=True)


def _findings(table: pd.DataFrame) -> Iterator[Finding]:
    unclear = []
    for key, rows in table.groupby("key", sort=False):
        first, last = rows.iloc[0], rows.iloc[-1]
        if last["change_high"] < 0 or last["change_low"] > 0:
            change = with_interval(last["change"], last["change_low"], last["change_high"])
            text = (
                f"From τ = {spell(first['tau'])} to {spell(last['tau'])}, sensitivity to "
                f"{key_name(key)} {'falls' if last['change'] < 0 else 'rises'}: the mean shortfall "
                f"from the best value changes by {change}."
            )
            yield Finding(text, True, bool(last["fragile"]))
        elif len(rows) > 1:
            unclear.append(key_name(key))
    if unclear:
        subject = f"sensitivity to {listing(unclear)}"
        yield Finding(f"From the lowest τ to the highest, {subject} is not shown to change.")


def _shortfall_chart(table: pd.DataFrame) -> Chart:
    remarks = [
        "Mean shortfall from the best value, which is chosen on other seeds; lower is easier to "
        f"tune. Bars: 95% interval from resampling whole seeds, n = {table['n'].min()} or more."
    ]
    shown = table.assign(key=table["key"].map(key_name))
    title = "Does replay make tuning easier?"
    return Chart(
        "shortfall",
        "points",
        title,
        remarks,
        shown,
        "tau",
        "sensitivity",
        panel="key",
        is_extra=True,
    )
