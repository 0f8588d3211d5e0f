"""Each run's learning curve: exact for a few configurations, and in outline for all of them."""

from typing import NamedTuple

import numpy as np

from replay_study.analysis.content import Outline
from replay_study.analysis.design import Design
from replay_study.analysis.grid import Rows
from replay_study.messages.wording import count
from replay_study.statistics.curves import (
    BINS,
    EPISODE_WINDOW,
    mean_between,
    moving_average,
    returns_at,
    turning_steps,
)
from replay_study.statistics.intervals import Array, mean_interval
from replay_study.training.performance import mean_performance

OUTLINE_POINTS = 400_000
"""For all the configurations of a study, which bounds the size of its page."""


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
        logs = design.study_of(rows).logs("episode_length", "episode_return")
        places = design.places()
        self._episodes = {
            places[run]: [array.copy() for array in arrays] for run, arrays in logs if run in places
        }

    @property
    def smoothing(self) -> str:
        return f"mean of the last {count(self.window, self.design.unit)}" * (self.window > 1)

    def runs(self, row: int) -> list[list[Array]]:
        """The lengths and returns of each run with a score."""
        columns = np.flatnonzero(~np.isnan(self.design.scores[row])).tolist()
        return [self._episodes[row, column] for column in columns]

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


def part_means(design: Design, rows: Rows, parts: int) -> Array:
    """(rows, parts, seeds): each run's mean return in equal parts of the budget."""
    edges, places = np.linspace(0, design.budget, parts + 1), design.places()
    position, is_by_step = {row: i for i, row in enumerate(rows)}, design.unit == "step"
    means = np.full((len(rows), parts, len(design.seeds)), np.nan, np.float32)
    for run, (lengths, returns) in design.study_of(rows).logs("episode_length", "episode_return"):
        if run in places:
            row, column = places[run]
            weights = lengths if is_by_step else np.ones(len(returns))
            means[position[row], :, column] = mean_between(weights, returns, edges[:-1], edges[1:])
    return means


def outlines(designs: list[Design]) -> list[Outline]:
    room = OUTLINE_POINTS // sum(len(design.grid.rows) for design in designs)
    return [_outline(design, min(max(room, 10), 200, design.budget)) for design in designs]


def _outline(design: Design, parts: int) -> Outline:
    grid = design.grid
    means = part_means(design, grid.rows, parts)
    some = np.array_split(means, len(means) // 500 + 1)
    mean, _, high = np.concatenate([mean_interval(own, design.confidence) for own in some], axis=1)
    settings = grid.settings(grid.rows)[[k for key in grid.factors for k in grid.tied_to(key)]]
    settings = settings.assign(
        label=[grid.label(row) or "baseline" for row in grid.rows],
        score=np.nanmean(design.scores[grid.rows], axis=1),
        is_shown=np.isin(grid.rows, design.slices[0].line().readable().rows),
    )
    caption = (
        f"Lines: the mean return in each of {parts} equal parts of the budget. "
        f"Bands: 95% t interval, {design.describe_n(grid.rows)}."
    )
    x = (np.arange(parts) + 0.5) * design.budget / parts
    return Outline(design.name, design.unit, x, settings, mean, high - mean, caption)
