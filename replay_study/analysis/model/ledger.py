"""Every difference in a report, each with one interval and one verdict. All share one 5%."""

import math
from collections import Counter
from collections.abc import Collection
from enum import Enum
from typing import NamedTuple

import numpy as np

from replay_study.analysis.model.contrasts import Contrast, Question
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.statistics.comparisons import is_verdict_fragile, verdicts
from replay_study.statistics.families import error_rates
from replay_study.statistics.intervals import Array, Interval, mean_interval, moments, t_quantile

Entry = tuple[ScoredGrid, Contrast]


class Tier(Enum):
    """A kind of claim, with its share of the report's error. An empty one leaves it to the rest."""

    MAIN = 0.6
    """A key's effect on an environment, or on all of them."""
    DETAIL = 0.24
    """Its cases and the gaps between them, rankings, and comparisons with the baseline."""
    TUNED = 0.08
    """The effect of τ at any two learning rates, of which the best two are told."""
    PICKED = 0.05
    """Any other two configurations. The results pick them, so every such pair is paid for."""
    DERIVED = 0.03
    """What is no plain difference: a change in sensitivity, and the price of one setting."""


class Estimate(NamedTuple):
    difference: float
    low: float
    high: float
    verdict: str
    n: int
    fragile: bool
    confidence: float
    """That of this interval alone."""

    @property
    def is_shown(self) -> bool:
        return self.verdict in ("better", "worse")

    @property
    def reach(self) -> float:
        """The largest effect, either way, that the runs allow."""
        return math.inf if math.isnan(self.low) else max(-self.low, self.high)

    def times(self, sign: int) -> "Estimate":
        if sign > 0:
            return self
        verdict = {"better": "worse", "worse": "better"}.get(self.verdict, self.verdict)
        return Estimate(-self.difference, -self.high, -self.low, verdict, *self[4:])


class Ledger:
    """Answers the `planned` questions, and any question about two rows of one of the `grids`."""

    def __init__(self, planned: dict[Entry, Tier], grids: list[ScoredGrid], derived: int) -> None:
        sizes = Counter(planned.values())
        sizes[Tier.DERIVED] = derived
        sizes[Tier.PICKED] = sum(math.comb(len(scored.grid.rows), 2) for scored in grids)
        sizes[Tier.PICKED] -= sum(
            own.weights == (1, -1) for scored, own in planned if scored in grids
        )
        error = (1 - grids[0].confidence) / (sum(tier.value for tier in +sizes) or 1)
        self._rates = {tier: error * tier.value / max(sizes[tier], 1) for tier in Tier}

        values = _by_seed(list(planned))
        rates = np.array([self._rates[tier] for tier in planned.values()])
        if not grids[0].rounds:  # With rounds, a later seed must not reopen what was decided.
            rates = error_rates(values, rates)
        self._found = _estimates(list(planned), values, rates)

    @property
    def derived_confidence(self) -> float:
        return 1 - self._rates[Tier.DERIVED]

    def answers(self, scored: ScoredGrid, questions: Collection[Question]) -> list[Estimate]:
        entries = [(scored, question.contrast) for question in questions]
        if picked := [entry for entry in entries if entry not in self._found]:
            rates = np.full(len(picked), self._rates[Tier.PICKED])
            self._found |= _estimates(picked, _by_seed(picked), rates)
        return [self._found[scored, contrast].times(sign) for contrast, sign in questions]


def _by_seed(entries: list[Entry]) -> Array:
    """(entries, seeds), with NaN where a row of the contrast lacks the seed."""
    width = max((scored.scores.shape[1] for scored, _ in entries), default=0)
    values = np.full((len(entries), width), np.nan)
    for row, (scored, contrast) in zip(values, entries, strict=True):
        scores, weights = scored.scores[list(contrast.rows)], np.array(contrast.weights)
        sums = weights @ scores
        is_rounding = np.abs(sums) < 1e-12 * (np.abs(weights) @ np.abs(scores))
        row[: len(sums)] = np.where(is_rounding, 0.0, sums)
    return values


def _estimates(entries: list[Entry], values: Array, rates: Array) -> dict[Entry, Estimate]:
    widest = np.array([scored.widest_difference for scored, _ in entries])
    interval, seeds = mean_interval(values, 1 - rates), moments(values).n
    luck = np.array([np.square(c.weights) @ g.tuning_variances[list(c.rows)] for g, c in entries])
    if luck.any():  # Another search would have had other winners, however many seeds these run.
        mean, _, high = interval
        half = np.hypot(high - mean, t_quantile(1 - rates, seeds) * np.sqrt(luck))
        interval = Interval(mean, mean - half, mean + half)
    verdict = verdicts(interval, np.array([scored.margin for scored, _ in entries]), seeds)
    fragile = is_verdict_fragile(values, interval)
    columns = (*interval.within(-widest, widest), verdict, seeds, fragile, 1 - rates)
    return dict(zip(entries, map(Estimate, *(own.tolist() for own in columns)), strict=True))
