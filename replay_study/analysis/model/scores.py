"""A score for each run, and a grid's scores as a matrix."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from replay_study.analysis.model.grid import Grid, Rows
from replay_study.analysis.model.scales import Range
from replay_study.analysis.model.slices import Slice, slices
from replay_study.analysis.options import Options, Score
from replay_study.messages.wording import span
from replay_study.statistics.grids import common_seeds, complete_subgrid
from replay_study.statistics.intervals import Array, Interval, mean_interval, moments, over_rounds
from replay_study.store.study import Study

if TYPE_CHECKING:
    from replay_study.analysis.model.findings import Findings


class Measure(NamedTuple):
    name: str
    meaning: str


MEASURES: dict[Score, Measure] = {
    "performance": Measure("performance", "its mean return while learning"),
    "final": Measure("final performance", "its mean return over the last tenth of its budget"),
    "evaluation": Measure("evaluation return", "the mean return of its last evaluation"),
}


def run_scores(study: Study, score: Score) -> pd.Series:
    """For each row of `study.runs`. NaN if a run has no finite score."""
    if score == "evaluation":
        last = {run: log[-1] for run, (log,) in study.logs("evaluation_return") if len(log)}
        scores = study.runs["run_id"].map(last).astype(float)
    else:
        scores = study.runs["final_performance" if score == "final" else score].astype(float)
    return scores.where(np.isfinite(scores))


class Paired(NamedTuple):
    """Configurations, and their scores on the seeds that they all have."""

    rows: Array
    scores: Array
    columns: Array

    @property
    def seeds(self) -> int:
        return int(self.scores.shape[-1])

    def of(self, groups: list[list[int]]) -> list[Array]:
        """The scores of each group of its rows."""
        position = {row: i for i, row in enumerate(self.rows.tolist())}
        return [self.scores[[position[row] for row in group]] for group in groups]


class ScoredGrid:
    """`scores` is (configurations, seeds), with NaN for no result."""

    findings: "Findings"
    """Of the whole report, since its claims share one rate of error."""

    def __init__(
        self,
        name: str,
        grid: Grid,
        scores: Array,
        margin: float,
        possible: Range,
        options: Options,
        rounds: list[int],
    ) -> None:
        self.name, self.grid, self.scores, self.margin = name, grid, scores, margin
        self.possible, self.widest_difference = possible, possible[1] - possible[0]
        self.options, self.rounds = options, rounds
        self.measure = MEASURES[options.score].name
        self.confidence = over_rounds(len(rounds))
        self.counts = moments(scores).n
        self.tuning_variances = np.zeros(len(scores))
        """Of each row's true score, over the winners that its search might have had."""

    @cached_property
    def slices(self) -> list[Slice]:
        return slices(self.grid)

    def interval(self, scores: Array, possible: Range | None = None) -> Interval:
        """Of one mean alone, within the possible scores unless another range is given."""
        found = mean_interval(scores, self.confidence, self.options.interval)
        return found.within(*(possible or self.possible))

    def describe_interval(self, marks: str, rows: Rows) -> list[str]:
        """Two remarks, since environments side by side may share the first and not the second."""
        method = "Student t" if self.options.interval == "t" else "bootstrap"
        return [f"{marks}: 95% {method} interval of the mean.", f"{self.describe_n(rows)}."]

    def describe_n(self, rows: Rows) -> str:
        fewest, most = self.counts[rows].min(), self.counts[rows].max()
        return f"n = {span(fewest, most, 'seed')}"

    def shared(self, is_present: Array) -> tuple[Array, Array]:
        """The rows and seeds of a mask that make a large block without gaps."""
        seeds = np.flatnonzero(is_present.all(axis=0))
        if self.rounds and len(seeds) >= self.rounds[0]:
            # Results chose who got more seeds, so leaving out the others would be a bias.
            return np.arange(len(is_present)), seeds
        return common_seeds(is_present)

    def block(self, rows: Rows) -> Paired:
        kept, seeds = self.shared(~np.isnan(self.scores[rows]))
        chosen = np.asarray(rows)[kept]
        return Paired(chosen, self.scores[np.ix_(chosen, seeds)], seeds)

    def factorial(self, rows: Rows) -> tuple[list[str], Paired]:
        """A complete sub-grid of these rows with common seeds, in grid order, and its keys."""
        block = self.block(rows)
        codes = self.grid.codes(block.rows)
        kept = complete_subgrid(codes)
        kept = kept[np.lexsort(codes[kept].T[::-1])]
        columns = zip(self.grid.factors, codes[kept].T, strict=True)
        keys = [key for key, column in columns if np.ptp(column)]
        return keys, Paired(block.rows[kept], block.scores[kept], block.columns)
