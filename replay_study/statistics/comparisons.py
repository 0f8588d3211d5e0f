"""Compare configurations by their differences, seed by seed."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from replay_study.statistics.intervals import (
    CONFIDENCE,
    FEW_RUNS,
    Array,
    Interval,
    is_fragile,
    mean_interval,
    moments,
    share_interval,
    simultaneous,
    t_quantile,
)


def paired_differences(
    scores: ArrayLike, baseline: ArrayLike, confidence: float = CONFIDENCE
) -> Interval:
    """Each row minus the baseline, with t intervals that all hold together. Allows gaps."""
    differences = np.atleast_2d(np.subtract(scores, baseline))
    return mean_interval(differences, simultaneous(len(differences), confidence))


def verdicts(difference: Interval, margin: Any, seeds: ArrayLike) -> Array:
    """`better`, `worse`, `equivalent` if the interval is within the margin, or `undecided`.

    A few seeds can all miss a common kind of failure, so they never show equivalence.
    """
    _, low, high = difference
    is_within = (low > -margin) & (high < margin) & (np.asarray(seeds) >= FEW_RUNS)
    cases = {"better": low > 0, "worse": high < 0, "equivalent": is_within}
    return np.select(list(cases.values()), list(cases), "undecided")


def is_verdict_fragile(differences: Array, interval: Interval) -> Array:
    """As `is_fragile`, but for a difference so clear that skew cannot account for it.

    From 10 seeds, that is one which an interval of twice the width would still show. Allows gaps.
    """
    n, mean, deviation = moments(differences)
    is_clear = np.abs(mean) > interval.high - interval.low
    fragile: Array = is_fragile(differences) & ~(is_clear & (n >= FEW_RUNS) & (deviation > 0))
    return fragile


def probability_of_improvement(differences: ArrayLike, confidence: Any = CONFIDENCE) -> Interval:
    """The chance of winning on a new seed, with an exact interval. Ties count half."""
    n, share, _ = moments((np.sign(differences) + 1) / 2)
    return share_interval(share, n, confidence)


def jackknife(estimate: ArrayLike, leaving_out: Array, confidence: float = CONFIDENCE) -> Interval:
    """An interval from the estimates that each leave one seed out."""
    n, _, deviation = moments(leaving_out)
    half = t_quantile(confidence, n) * deviation * (n - 1) / np.sqrt(n)
    return Interval(estimate, estimate - half, estimate + half)


def spread_ratio(scores: Array, baseline: Array, confidence: float = CONFIDENCE) -> Interval:
    """The ratio of standard deviations between runs, by the jackknife of its logarithm.

    Leading axes, such as the steps of a curve, are pooled as the mean of their variances.
    """
    pair = np.stack([scores, baseline]).reshape(2, -1, np.shape(scores)[-1])
    n = pair.shape[-1]
    squares = ((pair - pair.mean(axis=-1, keepdims=True)) ** 2).mean(axis=1)
    whole = squares.sum(axis=-1)
    without = whole[:, None] - squares * n / (n - 1)
    logs = jackknife(np.log(whole[0] / whole[1]), np.log(without[0] / without[1]), confidence)
    return Interval(*np.exp(np.divide(logs, 2)))
