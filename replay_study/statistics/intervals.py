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


class Interval(NamedTuple):
    estimate: Any
    low: Any
    high: Any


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
    scores: ArrayLike, confidence: float = CONFIDENCE, method: Method = "t"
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


def t_quantile(confidence: float, n: ArrayLike) -> Array:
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
def resampling_weights(seeds: int, stream: int = 0) -> Array:
    """Bootstrap resamples of whole seeds, as rows of weights that sum to 1."""
    draws = np.random.default_rng(stream).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)
    weights = draws / seeds
    weights.flags.writeable = False
    return weights


def is_fragile(scores: ArrayLike) -> Array:
    """Whether an interval for the mean may fall short of its confidence. Allows gaps.

    That is with fewer than 10 runs, with runs that are all alike, or with fewer than 25 runs per
    squared unit of skewness, which is Cochran's rule.
    """
    values = np.asarray(scores, float)
    n, mean, deviation = moments(values)
    with np.errstate(all="ignore"):
        cubes = np.nansum((values - mean[..., None]) ** 3, axis=-1)
        skewness = cubes / deviation**3 * n / ((n - 1) * (n - 2))
    is_sound: Array = (n >= FEW_RUNS) & (n >= 25 * skewness**2)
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
