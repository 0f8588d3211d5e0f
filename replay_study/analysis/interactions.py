"""Pairs of keys: heat maps, and the share of variance that each explains."""

from itertools import combinations

import numpy as np
import pandas as pd

from replay_study.analysis.content import Chart, Finding, ReportSection, Table
from replay_study.analysis.design import Design
from replay_study.analysis.names import key_name
from replay_study.analysis.scores import Paired
from replay_study.messages.wording import count, listing
from replay_study.statistics.intervals import is_fragile
from replay_study.statistics.variance import FEWEST_SEEDS, variance_shares

MOST_MAPS, MOST_NAMED, MOST_BARS = 3, 4, 20


def variance_table(design: Design) -> pd.DataFrame:
    """The share of variance of each key, each pair and the seed, on a complete sub-grid.

    `found` is a test, corrected for the number of rows. Empty if there is no such grid.
    """
    columns = ["source", "share", "low", "high", "found", "fragile"]
    keys, block = design.factorial(design.grid.rows)
    if not keys or block.seeds < FEWEST_SEEDS or np.ptp(block.scores) == 0:
        return pd.DataFrame(columns=columns)
    shape = [len(design.grid.levels(key, block.rows)) for key in keys]
    rows, fragile = [], is_fragile(block.scores).any()
    scores = block.scores.reshape(*shape, -1)
    for source, share, is_found in variance_shares(scores, design.confidence):
        if isinstance(source, tuple):
            name = " × ".join(key_name(keys[axis]) for axis in source)
        else:
            name = "three keys or more" if source == "higher" else source
        rows.append([name, *share, is_found, fragile])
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
            f"Shares of variance need {FEWEST_SEEDS} shared seeds, and runs that differ."
        )
    else:
        caption = (
            f"Over {count(len(block.rows), 'configuration')} and {block.seeds} seeds. The seed's "
            "share is all that differs between runs of one configuration. Intervals are 95%, by "
            "the jackknife over seeds, and rough for a share near zero or where runs are fragile."
        )
        section.findings += _findings(table, scope)
        untested = table.astype({"found": "boolean"})
        untested.loc[table["source"] == "seed", "found"] = pd.NA
        section.tables.append(Table("variance", caption, untested))
        title, top = "Share of variance", table.head(MOST_BARS)
        chart = Chart("variance", "bars", title, caption, top, "source", "share", is_extra=True)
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
    start = f"{scope}the" if scope else "The"
    if found.empty:
        return [Finding(f"{start} variance is not shown to depend on any key: the {seed}.")]
    largest = shares(found.head(MOST_NAMED))
    text = f"{start} variance splits as follows: {largest}, while the {seed}."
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
    caption = f"Mean {design.measure} over {listing(averaged)}.{rest}"
    down, along = pair
    title = f"{design.measure.capitalize()} by {key_name(down)} and {key_name(along)}"
    name, y = f"heatmap_{down}_{along}", design.measure
    return Chart(name, "heatmap", title, caption, table, along, y, down, is_extra=True)
