"""Intervals for one configuration: for its mean, and for its runs."""

from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special  # scipy.stats takes half a second more to import.

Array = NDArray[Any]
Method = Literal["t", "bootstrap"]

CONFIDENCE = 0.95
RESAMPLES = 4000
FEW_RUNS = 10
RUNS_PER_SQUARED_SKEW = 5


class Interval(NamedTuple):
    estimate: Any
    low: Any
    high: Any

    def within(self, lowest: Any, highest: Any) -> "Interval":
        """Cut to the possible range. A limit that the estimate itself passes was no limit."""
        estimate, low, high = self
        return Interval(
            estimate,
            np.maximum(low, np.where(estimate >= lowest, lowest, -np.inf)),
            np.minimum(high, np.where(estimate <= highest, highest, np.inf)),
        )


class Moments(NamedTuple):
    n: Array
    mean: Array
    deviation: Array


def moments(scores: ArrayLike) -> Moments:
    """The count, mean and sample standard deviation, or NaN where too few. Allows gaps."""
    values = np.asarray(scores, float)
    n = np.count_nonzero(~np.isnan(values), axis=-1)
    with np.errstate(all="ignore"):
        mean = np.nansum(values, axis=-1) / n
        squares = np.nansum((values - mean[..., None]) ** 2, axis=-1)
        return Moments(n, mean, np.where(n > 1, np.sqrt(squares / (n - 1)), np.nan))


def mean_interval(
    scores: ArrayLike, confidence: Any = CONFIDENCE, method: Method = "t"
) -> Interval:
    """The mean, with a Student t or a percentile bootstrap interval. Allows gaps."""
    values = np.asarray(scores, float)
    n, mean, deviation = moments(values)
    if method == "t":
        half = t_quantile(confidence, n) * deviation / np.sqrt(np.maximum(n, 1))
        return Interval(mean, mean - half, mean + half)
    rows = values.reshape(-1, values.shape[-1])
    packed = np.take_along_axis(rows, np.argsort(np.isnan(rows), kind="stable"), axis=-1)
    bounds = np.full((2, len(rows)), np.nan)
    for size in np.unique(n[n > 1]):
        weights = resampling_weights(size).T
        (alike,) = np.nonzero(np.ravel(n) == size)
        for part in np.array_split(alike, len(alike) // 1000 + 1):
            bounds[:, part] = percentiles(packed[part, :size] @ weights, size, confidence)
    return Interval(mean, *bounds.reshape(2, *np.shape(n)))


def share_interval(share: Array, n: ArrayLike, confidence: Any = CONFIDENCE) -> Interval:
    """Clopper and Pearson's exact interval for a share of n runs. A part of a run widens it."""
    runs, tail = np.asarray(n), (1 - confidence) / 2
    fewest, most = np.floor(share * runs + 1e-9), np.ceil(share * runs - 1e-9)
    low = np.where(fewest > 0, special.betaincinv(fewest, runs - fewest + 1, tail), 0.0)
    high = np.where(most < runs, special.betaincinv(most + 1, runs - most, 1 - tail), 1.0)
    return Interval(share, low, high)


def percentiles(resampled: Array, seeds: int, confidence: float) -> Array:
    """The bounds of a bootstrap interval, from the resamples along the last axis.

    Plain percentiles cover only 93% with 30 normal runs, so they are moved outwards as far as
    the t interval is wider than the normal one.
    """
    if seeds < 2:
        return np.full((2, *resampled.shape[:-1]), np.nan)
    tail = special.ndtr(-t_quantile(confidence, seeds) * np.sqrt(seeds / (seeds - 1)))
    bounds: Array = np.quantile(resampled, [tail, 1 - tail], axis=-1)
    return bounds


def t_quantile(confidence: Any, n: ArrayLike) -> Array:
    """For one confidence, or for one with each count of runs."""
    if np.ndim(confidence):
        return np.asarray(special.stdtrit(np.subtract(n, 1), (1 + confidence) / 2))
    sizes, where = np.unique(n, return_inverse=True)
    quantiles: Array = special.stdtrit(sizes - 1, (1 + confidence) / 2)
    return quantiles[where].reshape(np.shape(n))


def simultaneous(comparisons: int, confidence: float = CONFIDENCE) -> float:
    """The confidence that each of several intervals needs for all to hold together (Bonferroni)."""
    return 1 - (1 - confidence) / max(comparisons, 1)


def over_rounds(rounds: int) -> float:
    """The confidence that an interval needs if its seeds stop at one of several declared counts.

    The intervals at all the counts then hold together, so any rule may choose among them.
    """
    return simultaneous(rounds)


@cache
def resampling_weights(seeds: int) -> Array:
    """Bootstrap resamples of whole seeds, as rows of weights that sum to 1."""
    draws = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)
    weights = draws / seeds
    weights.flags.writeable = False
    return weights


def is_fragile(scores: ArrayLike) -> Array:
    """Whether an interval for the mean may fall short of its confidence. Allows gaps.

    That is with fewer than 10 runs, with runs that are all alike, or with fewer than 5 runs per
    squared unit of skewness. There a 95% interval misses 7% of the time or more.
    """
    values = np.asarray(scores, float)
    n, mean, deviation = moments(values)
    with np.errstate(all="ignore"):
        cubes = np.nansum((values - mean[..., None]) ** 3, axis=-1)
        skewness = cubes / deviation**3 * n / ((n - 1) * (n - 2))
    is_sound: Array = (n >= FEW_RUNS) & (n >= RUNS_PER_SQUARED_SKEW * skewness**2)
    return ~is_sound


def unseen_share(runs: int) -> float:
    """The largest share of runs that could behave otherwise, with none of them among these."""
    return float(1 - (1 - CONFIDENCE) ** (1 / runs))


def tolerance_interval(scores: ArrayLike, share: float = 0.9) -> tuple[Array, Array, float]:
    """Order statistics that hold this share of all runs, and the true confidence of that.

    It is the narrowest central pair that reaches 95%, or the extremes if there are too few runs.
    """
    ordered = np.sort(scores, axis=-1)
    n = ordered.shape[-1]
    confidences = np.append(0, special.bdtr(np.arange(n), n, share))  # By the pair's span.
    span = min(int(np.searchsorted(confidences, CONFIDENCE)), n - 1)
    first = (n - 1 - span) // 2
    return ordered[..., first], ordered[..., first + span], float(confidences[span])


def median_run(scores: ArrayLike) -> int:
    """The position of one real run: with an even count, the lower of the middle two."""
    order = np.argsort(scores, kind="stable")
    return int(order[(len(order) - 1) // 2])


def interquartile_mean(scores: ArrayLike) -> Array:
    """The mean without the lowest and the highest quarter, each rounded down. Allows gaps."""
    ordered = np.sort(np.asarray(scores, float), axis=-1)
    n = moments(ordered).n[..., None]
    rank = np.arange(ordered.shape[-1])
    return moments(np.where((rank >= n // 4) & (rank < n - n // 4), ordered, np.nan)).mean
