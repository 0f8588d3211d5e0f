"""Each run's exact learning curve, for a few configurations."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from replay_study.analysis.model.design import Design
from replay_study.analysis.model.grid import Rows
from replay_study.messages.wording import count
from replay_study.statistics.curves import (
    BINS,
    EPISODE_WINDOW,
    mean_between,
    moving_average,
    returns_at,
    turning_steps,
)
from replay_study.statistics.intervals import Array
from replay_study.training.performance import mean_performance


class Curves(NamedTuple):
    """One configuration's runs, at every point where any of them changes."""

    x: Array
    returns: Array
    """(points, runs)"""
    scores: Array


class Logs:
    """The episodes of some configurations, read in one pass."""

    def __init__(self, design: Design, rows: Rows) -> None:
        self.design = design
        self.window = design.options.smooth or (1 if design.unit == "step" else EPISODE_WINDOW)
        self._episodes: dict[int, dict[int, list[Array]]] = defaultdict(dict)
        rows = sorted(set(rows))
        for i, column, logs in design.logs(rows, "episode_length", "episode_return"):
            self._episodes[rows[i]][column] = [array.copy() for array in logs]

    @property
    def smoothing(self) -> str:
        is_smoothed = self.window > 1
        return f"mean of the last {count(self.window, self.design.unit)}" if is_smoothed else ""

    def runs(self, row: int) -> list[list[Array]]:
        """The lengths and returns of each run with a score."""
        return [logs for _, logs in sorted(self._episodes[row].items())]

    def curves(self, row: int) -> Curves:
        runs, scores, budget = self.runs(row), self.design.scores[row], self.design.budget
        if self.design.unit == "episode":
            x, lines = np.arange(budget) + 1, [moving_average(r, self.window) for _, r in runs]
        elif self.window > 1:
            x = np.unique(np.linspace(1, budget, 2 * BINS).round()).astype(int)
            starts = np.maximum(x - self.window, 0)
            lines = [mean_between(lengths, returns, starts, x) for lengths, returns in runs]
        else:
            x = turning_steps([lengths for lengths, _ in runs], budget)
            lines = [returns_at(lengths, returns, x) for lengths, returns in runs]
        return Curves(x, np.stack(lines, axis=-1), scores[~np.isnan(scores)])

    def prefix_performance(self, row: int, budgets: Array) -> Array:
        """(budgets, runs): the performance that each run had reached by then."""
        columns = []
        for lengths, returns in self.runs(row):
            ends = lengths.cumsum() if self.design.unit == "step" else np.arange(len(returns)) + 1
            columns.append([mean_performance(ends, returns, budget) for budget in budgets])
        return np.array(columns).T
