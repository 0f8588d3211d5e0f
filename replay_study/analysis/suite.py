"""Several environments at once: the settings that they share, on one scale."""

import numpy as np

from replay_study.analysis.design import Design
from replay_study.analysis.grid import Grid
from replay_study.analysis.scores import ScoredGrid
from replay_study.messages.wording import listing, number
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
        self.name = listing([design.name for design in designs])
        seeds = max(len(design.seeds) for design in designs)
        self.layers = np.full((*rows.shape, seeds), np.nan)
        for layer, design, own in zip(self.layers, designs, rows, strict=True):
            layer[:, : len(design.seeds)] = normalised(design, design.scores[own])
        scores = self.layers.mean(axis=0)
        configs = [first.grid.configs[row] for row in rows[0]]
        scored = np.flatnonzero(~np.isnan(scores).all(axis=1))
        grid = Grid(configs, scored, [first.grid.configs[first.grid.baseline]])
        margin = float(np.mean([TOP * design.margin / design.scale.span for design in designs]))
        super().__init__(grid, scores, margin, first.options, first.rounds)
        self.measure = f"normalised {self.measure}"

    @property
    def families(self) -> list[int]:
        """The same number for variants of one environment."""
        games = [(d.grid.configs[0]["env"], d.grid.configs[0]["env.id"]) for d in self.designs]
        return [games.index(game) for game in games]

    def describe_scale(self) -> str:
        ranges = [
            f"{number(low)} to {number(high)} on {design.name}, "
            + ("by its fixed bounds" if is_fixed else "by the study's lowest and highest run")
            for design in self.designs
            for low, high, _, is_fixed in [design.scale]
        ]
        return (
            f"Normalised scores of 0 to {TOP} stand for returns of {'; '.join(ranges)}. "
            "Environments weigh equally, and the intervals take these scales as given."
        )


def normalised(design: Design, returns: Array) -> Array:
    return TOP * (returns - design.scale.low) / design.scale.span


def suite_of(designs: list[Design]) -> Suite | None:
    """None unless some setting has results on each of several environments."""
    designs = [design for design in designs if design.is_current and design.grid.rows]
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
