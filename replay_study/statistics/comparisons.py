"""Compare configurations by their differences, seed by seed."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from replay_study.statistics.intervals import (
    CONFIDENCE,
    FEW_RUNS,
    Array,
    Interval,
    mean_interval,
    moments,
    simultaneous,
    t_quantile,
)


def paired_differences(
    scores: ArrayLike, baseline: ArrayLike, confidence: float = CONFIDENCE
) -> Interval:
    """Each row minus the baseline, with t intervals that all hold together. Allows gaps."""
    differences = np.atleast_2d(np.subtract(scores, baseline))
    return mean_interval(differences, simultaneous(len(differences), confidence))


def verdicts(difference: Interval, margin: float, seeds: ArrayLike) -> Array:
    """`better`, `worse`, `equivalent` if the interval is within the margin, or `undecided`.

    A few seeds can all miss a common kind of failure, so they never show equivalence.
    """
    _, low, high = difference
    is_within = (low > -margin) & (high < margin) & (np.asarray(seeds) >= FEW_RUNS)
    cases = {"better": low > 0, "worse": high < 0, "equivalent": is_within}
    return np.select(list(cases.values()), list(cases), "undecided")


def probability_of_improvement(differences: ArrayLike, confidence: float = CONFIDENCE) -> Interval:
    """The chance of winning on a new seed, with an exact interval. Ties count half."""
    values = np.asarray(differences, float)
    n, wins = moments(values).n, (values > 0).sum(axis=-1) + (values == 0).sum(axis=-1) / 2
    fewest, most, tail = np.floor(wins), np.ceil(wins), (1 - confidence) / 2
    low = np.where(fewest > 0, special.betaincinv(fewest, n - fewest + 1, tail), 0.0)
    high = np.where(most < n, special.betaincinv(most + 1, n - most, 1 - tail), 1.0)
    return Interval(wins / np.where(n > 0, n, np.nan), low, high)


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
