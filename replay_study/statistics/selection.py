"""The best of many is flattered by luck, so it is chosen on some seeds and scored on others.

Scores are (configurations, seeds), without gaps.
"""

import numpy as np
from scipy import special

from replay_study.statistics.comparisons import paired_differences
from replay_study.statistics.intervals import (
    CONFIDENCE,
    Array,
    Interval,
    mean_interval,
    resampling_weights,
    t_quantile,
)

SEEDS_TO_SPLIT = 4
"""Two to choose on, and two for an interval."""


def split_seeds(scores: Array) -> tuple[Array, Array]:
    """Alternate seeds: those that choose, and those that score."""
    return scores[..., 0::2], scores[..., 1::2]


def held_out_best(scores: Array, confidence: float = CONFIDENCE) -> tuple[int, Interval]:
    """The row that half the seeds choose, and its mean on the other half."""
    choosing, scoring = split_seeds(scores)
    best = int(choosing.mean(axis=-1).argmax())
    return best, mean_interval(scoring[best], confidence)


def chance_of_best(scores: Array) -> Array:
    """The share of resamples of the seeds in which each row leads. Ties share the lead."""
    weights = resampling_weights(scores.shape[-1])
    wins = np.zeros(len(scores))
    for some in np.array_split(weights, len(scores) // 1000 + 1):
        means = some @ scores.T
        leads = np.isclose(means, means.max(axis=1, keepdims=True), rtol=1e-12, atol=0)
        wins += (leads / leads.sum(axis=1, keepdims=True)).sum(axis=0)
    return wins / len(weights)


def lead_over_rivals(scores: Array, row: int, confidence: float = CONFIDENCE) -> Interval:
    """Simultaneous intervals for a row minus each other row. It is best if all are above 0."""
    return paired_differences(scores[row], np.delete(scores, row, axis=0), confidence)


def sensitivity(scores: Array, confidence: float = CONFIDENCE) -> Interval:
    """The mean shortfall of a hyperparameter's values, the rows, from the best of them."""
    return _bootstrapped(*_shortfall(scores), scores.shape[-1], confidence)


def sensitivity_change(scores: Array, baseline: Array, confidence: float = CONFIDENCE) -> Interval:
    """One sensitivity minus another, on the same seeds."""
    (estimate, resampled), (base, base_resampled) = _shortfall(scores), _shortfall(baseline)
    return _bootstrapped(estimate - base, resampled - base_resampled, scores.shape[-1], confidence)


def _shortfall(scores: Array) -> tuple[float, Array]:
    """Each seed scores the value that the other seeds choose. Also for each resample of seeds."""
    seeds = scores.shape[-1]
    weights = np.vstack([np.full(seeds, 1 / seeds), resampling_weights(seeds)])
    sums, gains = weights @ scores.T, scores - scores.mean(axis=0)
    shortfalls = np.zeros(len(weights))
    for seed, weight in enumerate(weights.T):
        chosen = (sums - weight[:, None] * scores[:, seed]).argmax(axis=1)
        shortfalls += weight * gains[chosen, seed]
    return float(shortfalls[0]), shortfalls[1:]


def _bootstrapped(estimate: float, resampled: Array, seeds: int, confidence: float) -> Interval:
    """A t interval on the bootstrap's standard error, which reaches far tails too."""
    error = resampled.std() * np.sqrt(seeds / (seeds - 1))
    half = float(t_quantile(confidence, seeds) * error)
    return Interval(estimate, estimate - half, estimate + half)


def efficient_frontier(costs: Array, means: Array) -> Array:
    """The rows that no row as cheap does better than, cheapest first."""
    order = np.lexsort((-means, costs))
    best_before = np.maximum.accumulate(np.concatenate([[-np.inf], means[order][:-1]]))
    return order[means[order] > best_before]


def expected_pick(scores: Array, size: int) -> float:
    """The score to expect of the best of so many random points, from scores of (points, seeds).

    Each seed in turn picks, and the others score its pick, so luck in the picking adds nothing.
    """
    points, seeds = scores.shape
    below = np.arange(points)
    # The chance that a point is drawn, with all the others of the draw from below it.
    log_ways = special.gammaln(below + 1) - special.gammaln(np.maximum(below - size + 2, 1))
    chances = special.softmax(np.where(below >= size - 1, log_ways, -np.inf))
    others = (scores.sum(axis=1, keepdims=True) - scores) / (seeds - 1)
    ranked = np.take_along_axis(others, scores.argsort(axis=0, kind="stable"), axis=0)
    return float(chances @ ranked.mean(axis=1))


def explained_share(groups: list[Array]) -> float:
    """Of the variance of all values, what their groups explain beyond chance (Kelley's ε²)."""
    values = np.concatenate(groups)
    if len(values) <= len(groups) or np.ptp(values) == 0:
        return np.nan
    within = sum(len(group) * group.var() for group in groups) / (len(values) - len(groups))
    return max(float(1 - within / values.var(ddof=1)), 0.0)
