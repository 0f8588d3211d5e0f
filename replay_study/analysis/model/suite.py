"""Several environments at once: the settings that they share, on one scale."""

import numpy as np

from replay_study.analysis.model.design import Design
from replay_study.analysis.model.grid import Grid
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.messages.wording import listing
from replay_study.statistics.intervals import Array

TOP = 100
"""The normalised score of an environment's best return. That of its worst is 0."""


class Suite(ScoredGrid):
    """`rows[e, s]` is the row of shared setting s in `designs[e]`.

    `layers` is (environments, settings, seeds), normalised, and `scores` is its mean over the
    environments. A seed's mean is one sample, however alike its runs on two environments are.
    """

    def __init__(self, designs: list[Design], rows: Array) -> None:
        self.designs, self.rows, first = designs, rows, designs[0]
        self.layers = self.stacked([d.scores[own] for d, own in zip(designs, rows, strict=True)])
        scores = self.layers.mean(axis=0)
        configs = [first.grid.configs[row] for row in rows[0]]
        scored = np.flatnonzero(~np.isnan(scores).all(axis=1))
        grid = Grid(configs, scored, [first.grid.configs[first.grid.baseline]])
        margin = float(np.mean([TOP * design.margin / design.scale.span for design in designs]))
        lowest, highest = self.stacked([np.array(d.possible) for d in designs], 2).mean(axis=0)
        name = listing([design.name for design in designs])
        super().__init__(name, grid, scores, margin, (lowest, highest), first.options, first.rounds)
        self.measure = f"normalised {self.measure}"
        self.tuning_variances = np.sum(
            [
                design.tuning_variances[own] * (TOP / design.scale.span / len(designs)) ** 2
                for design, own in zip(designs, rows, strict=True)
            ],
            axis=0,
        )

    def stacked(self, returns: list[Array], seeds: int | None = None) -> Array:
        """Each environment's (..., seeds), normalised, on as many seeds as all of them have."""
        seeds = seeds or min(len(design.seeds) for design in self.designs)
        scales = (design.scale for design in self.designs)
        pairs = zip(returns, scales, strict=True)
        return np.array(
            [TOP * (own[..., :seeds] - scale.worst) / scale.span for own, scale in pairs]
        )

    @property
    def families(self) -> list[int]:
        """The same number for variants of one environment."""
        games = [(d.grid.configs[0]["env"], d.grid.configs[0]["env.id"]) for d in self.designs]
        return [games.index(game) for game in games]


def joined(designs: list[Design]) -> Suite | None:
    """Without an environment whose scale would stretch mere noise from 0 to 100."""
    designs = [d for d in designs if d.is_current and d.scale.source != "noise"]
    if len(designs) < 2:
        return None
    keys = {key for design in designs for key in design.grid.factors}
    by_setting = [
        {tuple(design.grid.configs[row][key] for key in keys): row for row in design.grid.rows}
        for design in designs
    ]
    shared = [setting for setting in by_setting[0] if all(setting in own for own in by_setting)]
    if not shared:
        return None
    suite = Suite(designs, np.array([[own[setting] for setting in shared] for own in by_setting]))
    return suite if suite.grid.rows else None
