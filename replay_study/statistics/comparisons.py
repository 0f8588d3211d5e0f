"""Compare configurations by their differences, seed by seed."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from replay_study.statistics.intervals import (
    CONFIDENCE,
    Array,
    Interval,
    mean_interval,
    moments,
    simultaneous,
    t_quantile,
)

POWER = 0.8


def paired_differences(scores: ArrayLike, baseline: ArrayLike) -> Interval:
    """Each row minus the baseline, with t intervals that all hold together at 95%. Allows gaps."""
    differences = np.atleast_2d(np.subtract(scores, baseline))
    return mean_interval(differences, simultaneous(len(differences)))


def verdicts(difference: Interval, margin: float) -> Array:
    """`better`, `worse`, `equivalent` if the interval is within the margin, or `undecided`."""
    _, low, high = difference
    cases = {"better": low > 0, "worse": high < 0, "equivalent": (low > -margin) & (high < margin)}
    return np.select(list(cases.values()), list(cases), "undecided")


def probability_of_improvement(differences: ArrayLike) -> Interval:
    """The chance of winning on a new seed, with an exact 95% interval. Ties count half."""
    values = np.asarray(differences, float)
    n, wins = moments(values).n, (values > 0).sum(axis=-1) + (values == 0).sum(axis=-1) / 2
    fewest, most, tail = np.floor(wins), np.ceil(wins), (1 - CONFIDENCE) / 2
    low = np.where(fewest > 0, stats.beta.ppf(tail, fewest, n - fewest + 1), 0.0)
    high = np.where(most < n, stats.beta.isf(tail, most + 1, n - most), 1.0)
    return Interval(wins / np.where(n > 0, n, np.nan), low, high)


def seeds_needed(differences: ArrayLike, margin: float, confidence: float = CONFIDENCE) -> Array:
    """Seeds in all for an 80% chance of a verdict, if the mean and spread seen so far are true."""
    n, mean, deviation = moments(differences)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio = (deviation / np.maximum(np.abs(mean), margin - np.abs(mean))) ** 2
    too_few, enough = n.astype(float), np.full(np.shape(n), 2.0**24)
    while np.any(enough - too_few > 1):
        trial = np.ceil((too_few + enough) / 2)
        suffices = trial >= ratio * (t_quantile(confidence, trial) + stats.norm.ppf(POWER)) ** 2
        too_few, enough = np.where(suffices, too_few, trial), np.where(suffices, trial, enough)
    return np.where(enough < 2.0**24, enough, np.nan)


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
