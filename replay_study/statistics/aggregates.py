"""Scores across environments, which weigh equally, after Agarwal et al. (2021).

`scores` is (environments, ..., seeds). A seed's runs on all the environments are one sample,
however alike they are. So the aggregate mean needs nothing of its own: it is `mean_interval` of
`scores.mean(axis=0)`.
"""

from collections.abc import Sequence

import numpy as np

from replay_study.statistics.intervals import (
    CONFIDENCE,
    FEW_RUNS,
    Array,
    Interval,
    interquartile_mean,
    mean_interval,
    percentiles,
    resampling_weights,
    share_interval,
)
from replay_study.statistics.selection import split_seeds


def aggregate_iqm(scores: Array, confidence: float = CONFIDENCE) -> Interval:
    """The interquartile mean of (environments, seeds), with a bootstrap interval from 10 seeds."""
    runs, (environments, seeds) = scores.ravel(), scores.shape
    estimate = float(interquartile_mean(runs))
    if seeds < FEW_RUNS:
        return Interval(estimate, np.nan, np.nan)
    order, cut = np.argsort(runs), len(runs) // 4 / len(runs)
    weights = resampling_weights(seeds)[:, order % seeds] / environments
    below = np.clip(weights.cumsum(axis=1), cut, 1 - cut)
    resampled = np.diff(below, prepend=cut) @ runs[order] / (1 - 2 * cut)
    return Interval(estimate, *percentiles(resampled, seeds, confidence))


def performance_profile(
    scores: Array,
    levels: Array,
    confidence: float = CONFIDENCE,
    families: Sequence[int] | None = None,
) -> Interval:
    """The share of (environments, seeds) above each level. Each exact interval stands alone.

    Variants of one environment run alike on one seed. Those with the same number in `families`
    are no more evidence than one.
    """
    _, sizes = np.unique(families or range(len(scores)), return_counts=True)
    independent = scores.shape[-1] * sizes.sum() ** 2 // (sizes**2).sum()
    return share_interval((scores.ravel() > levels[:, None]).mean(axis=1), independent, confidence)


def price_of_one_setting(
    scores: Array, confidence: float = CONFIDENCE
) -> tuple[int, list[int], Interval]:
    """Of (environments, rows, seeds): the best shared row, each one's own, and what sharing loses.

    After Adkins et al. (2024). Half the seeds choose the rows, and the other half score them.
    """
    choosing, scoring = split_seeds(scores)
    means = choosing.mean(axis=-1)
    shared, tuned = int(means.mean(axis=0).argmax()), means.argmax(axis=1)
    losses = scoring[np.arange(len(scores)), tuned] - scoring[:, shared]
    return shared, tuned.tolist(), mean_interval(losses.mean(axis=0), confidence)
