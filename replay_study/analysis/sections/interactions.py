"""Pairs of keys: heat maps, and the share of variance that each explains."""

from itertools import combinations

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, ReportSection, Table
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.scores import Paired
from replay_study.analysis.names import key_name
from replay_study.messages.wording import capitalised, count, listing
from replay_study.statistics.intervals import FEW_RUNS
from replay_study.statistics.variance import SEEDS_FOR_SHARES, variance_shares

MOST_MAPS, MOST_NAMED, MOST_BARS = 3, 4, 20


def variance_table(design: Design) -> pd.DataFrame:
    """The share of variance of each key, each pair and the seed, on a complete sub-grid.

    `found` is true for a key with an effect that was shown, and for a pair with a dependence that
    was. The table is empty if there is no such grid.
    """
    columns = ["source", "share", "low", "high", "found", "fragile"]
    keys, block = design.factorial(design.grid.rows)
    if not keys or block.seeds < SEEDS_FOR_SHARES or np.ptp(block.scores) == 0:
        return pd.DataFrame(columns=columns)
    shape = [len(design.grid.levels(key, block.rows)) for key in keys]
    scores, rows = block.scores.reshape(*shape, -1), []
    effects = design.findings.effects(design)
    found = [{effect.change.key} for effect in effects if effect.whole.is_shown]
    found += [{effect.change.key, one.on} for effect in effects for one in effect.dependences]
    for source, (share, low, high) in variance_shares(scores, design.confidence).items():
        own = [keys[axis] for axis in source] if isinstance(source, tuple) else []
        name = " × ".join(map(key_name, own)) or (
            "seed" if source == "seed" else "three keys or more"
        )
        is_found = set(own) in found
        low = low if is_found or source == "seed" else 0.0  # Else it would be a second verdict.
        rows.append([name, share, low, high, is_found, block.seeds < FEW_RUNS])
    return pd.DataFrame(rows, columns=columns).sort_values("share", ascending=False, kind="stable")


def interaction_section(design: Design) -> ReportSection | None:
    if len(design.grid.factors) < 2:
        return None
    section = ReportSection("Interactions")
    keys, block = design.factorial(design.grid.rows)
    if len(keys) < 2:
        section.notes.append(
            "Interactions are absent: they need every combination of two keys or more on shared "
            "seeds, and this study changes its keys one at a time or is unfinished."
        )
        return section
    scope = ""
    if len(block.rows) < len(design.grid.rows):
        scope = f"Within the complete grid of {listing([key_name(key) for key in keys])}, "
        section.notes.append(
            f"The study does not hold every combination of its keys. Shares of variance cover a "
            f"complete sub-grid, {len(block.rows):,} of its {len(design.grid.rows):,} "
            "configurations, and pairs that it never varies together are absent."
        )
    table = variance_table(design)
    if table.empty:
        section.notes.append(
            f"Shares of variance need {SEEDS_FOR_SHARES} shared seeds, and runs that differ."
        )
    else:
        remarks = [
            f"Over {count(len(block.rows), 'configuration')} and {block.seeds} seeds.",
            "The seed's share is all that differs between runs of one configuration. Intervals are "
            "95%, by the jackknife over seeds, and reach down to zero unless an effect was shown.",
        ]
        section.findings += _findings(table, scope)
        section.tables.append(Table("variance", remarks, table.drop(columns="found")))
        title, top = "Share of variance", table.head(MOST_BARS)
        chart = Chart("variance", "bars", title, remarks, top, "source", "share", is_extra=True)
        section.charts.append(chart)
    section.charts += _heat_maps(design, keys, block, list(table["source"]))
    return section


def _findings(table: pd.DataFrame, scope: str) -> list[Finding]:
    def shares(rows: pd.DataFrame) -> str:
        return listing(
            [
                f"{r.source} has {r.share:.1%} ({r.low:.1%} to {r.high:.1%})"
                for r in rows.itertuples()
            ]
        )

    found, seed = table[table["found"]], shares(table[table["source"] == "seed"])
    if found.empty:
        return [
            Finding(capitalised(f"{scope}no key has a clear effect. Of the variance, the {seed}."))
        ]
    largest = shares(found.head(MOST_NAMED))
    text = capitalised(f"{scope}the variance splits as follows: {largest}, while the {seed}.")
    return [Finding(text, True, bool(table["fragile"].any()))]


def _heat_maps(design: Design, keys: list[str], grid: Paired, ranking: list[str]) -> list[Chart]:
    """Pairs in the complete grid, strongest first, then complete planes through the baseline."""

    def rank(pair: tuple[str, str]) -> int:
        name = " × ".join(map(key_name, pair))
        return ranking.index(name) if name in ranking else len(ranking)

    charts: list[Chart] = []
    for pair in sorted(combinations(design.grid.factors, 2), key=rank):
        own, block = keys, grid
        if not set(pair) <= set(keys):
            own, block = design.factorial(design.grid.through_baseline(*pair))
        if set(pair) <= set(own) and len(charts) < MOST_MAPS:
            charts.append(_heat_map(design, pair, own, block))
    return charts


def _heat_map(design: Design, pair: tuple[str, str], keys: list[str], block: Paired) -> Chart:
    cells = design.grid.group(block.rows, *pair)
    mean, low, high = design.interval(np.array([cell.mean(axis=0) for cell in block.of(cells)]))
    table = design.grid.settings([cell[0] for cell in cells])[list(pair)]
    table = table.assign(**{design.measure: mean}, low=low, high=high, n=block.seeds)
    averaged = [
        count(block.seeds, "seed"),
        *(f"every {key_name(k)}" for k in keys if k not in pair),
    ]
    rest = design.grid.describe_rest(block.rows[0], keys)
    remarks = [f"Mean {design.measure} over {listing(averaged)}.", *rest]
    down, along = pair
    title = f"{capitalised(design.measure)} by {key_name(down)} and {key_name(along)}"
    name, y = f"heatmap_{down}_{along}", design.measure
    return Chart(name, "heatmap", title, remarks, table, along, y, down, is_extra=True)
