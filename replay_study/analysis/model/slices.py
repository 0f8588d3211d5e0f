"""The lines and planes of a grid that figures show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from replay_study.analysis.model.grid import Grid
from replay_study.analysis.names import ARM, key_name

MOST_LINES, MOST_PANELS = 8, 6


class Slice(NamedTuple):
    """Configurations that differ in `key`, and in `across` if it is set, and in nothing else."""

    grid: Grid
    key: str | None
    across: str | None
    rows: list[int]
    omissions: tuple[str, ...] = ()
    """Says which values a figure has no room for."""

    def describe(self) -> list[str]:
        moving = [key for key in (self.key, self.across) if key]
        return [*self.grid.describe_rest(self.rows[0], moving), *self.omissions]

    def line(self) -> "Slice":
        """Along its key only, and through the baseline if it can be."""
        lines = self.grid.group(self.rows, self.across)
        rows = max(lines, key=lambda line: (self.grid.baseline in line, len(line)))
        return self._replace(across=None, rows=rows)

    def thinned_out(self, key: str | None, most: int) -> "Slice":
        """With at most this many values of a key, evenly spread, and the baseline's among them."""
        groups = self.grid.group(self.rows, key)
        if key is None or len(groups) <= most:
            return self
        picks = np.linspace(0, len(groups) - 1, most).round().astype(int)
        for i, group in enumerate(groups):
            if self.grid.baseline in group and i not in picks:
                picks[1 + np.abs(picks[1:-1] - i).argmin()] = i  # The ends stay.
        note = f"Shows {most} of {len(groups):,} values of {key_name(key)}."
        rows = [row for pick in picks for row in groups[pick]]
        return self._replace(rows=rows, omissions=(*self.omissions, note))

    def readable(self) -> "Slice":
        """With no more lines and panels than a figure can show."""
        return self.thinned_out(self.key, MOST_LINES).thinned_out(self.across, MOST_PANELS)

    def stack(self, table_of: Callable[[int], dict[str, Any]]) -> pd.DataFrame:
        """The columns of each row, one below the other, headed by the keys that vary."""
        rows = self.grid.order(self.rows, self.across, self.key)
        tables = [table_of(row) for row in rows]
        columns = [np.broadcast_arrays(*map(np.atleast_1d, own.values())) for own in tables]
        keys = [key for key in (self.across, self.key) if key]
        settings = self.grid.settings(rows)[keys]
        heads = settings.loc[settings.index.repeat([len(own[0]) for own in columns])]
        body = zip(tables[0], map(np.concatenate, zip(*columns, strict=True)), strict=True)
        return heads.reset_index(drop=True).assign(**dict(body))


def slices(grid: Grid) -> list[Slice]:
    """One for each key that varies alone somewhere. The arm's comes first, and then τ's."""
    found = [part for key in grid.factors if (part := _slice(grid, key))]
    return found or [Slice(grid, None, None, [grid.baseline])]


def _slice(grid: Grid, key: str) -> Slice | None:
    others = [other for other in grid.factors if other != key]
    planes = {}
    for other in others:
        lines = [line for line in grid.group(grid.through_baseline(key, other), other) if line[1:]]
        if len(lines) > 1:
            planes[other] = [row for line in lines for row in line]
    line = grid.through_baseline(key)
    whole = [other for other, rows in planes.items() if set(line) <= set(rows)]
    if whole and (key != "tau" or len(others) == 1 or ARM in whole):
        across = max(whole, key=lambda other: (other == ARM, other == "tau", len(planes[other])))
        return Slice(grid, key, across, planes[across])
    line = line if line[1:] else max(grid.group(grid.rows, *others), key=len)
    return Slice(grid, key, None, grid.order(line, key)) if line[1:] else None
