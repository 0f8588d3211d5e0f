"""Scores across environments, which weigh equally, after Agarwal et al. (2021).

`scores` holds an array for each environment, shaped (..., seeds), without gaps. The bootstrap
resamples seeds within each environment, and every leading row gets the same resamples, so rows stay
paired. `families` numbers the environments: variants of one environment run alike on the same seed,
so those with the same number are resampled together. By default each stands alone.
"""

from collections.abc import Sequence

import numpy as np

from replay_study.statistics.intervals import (
    CONFIDENCE,
    Array,
    Interval,
    percentiles,
    resampling_weights,
    simultaneous,
    t_quantile,
)
from replay_study.statistics.selection import split_seeds

Scores = Sequence[Array]
Families = Sequence[int] | None


def aggregate_mean(
    scores: Scores, confidence: float = CONFIDENCE, families: Families = None
) -> Interval:
    runs, weights = _pooled(scores, families)
    rows = runs.reshape(-1, runs.shape[-1])
    parts = np.array_split(rows, len(rows) // 1000 + 1)
    found = [_interval(part @ weights.T, scores, confidence) for part in parts]
    return Interval(*np.concatenate(found, axis=1).reshape(3, *runs.shape[:-1]))


def aggregate_iqm(
    scores: Scores, confidence: float = CONFIDENCE, families: Families = None
) -> Interval:
    """The mean of all runs without their lowest and highest quarter, each rounded down."""
    runs, weights = _pooled(scores, families)
    cut = runs.shape[-1] // 4 / runs.shape[-1]
    found = []
    for row in runs.reshape(-1, runs.shape[-1]):
        order = np.argsort(row)
        below = np.clip(weights[:, order].cumsum(axis=1), cut, 1 - cut)
        means = np.diff(below, prepend=cut) @ row[order] / (1 - 2 * cut)
        found.append(_interval(means, scores, confidence))
    return Interval(*np.transpose(found).reshape(3, *runs.shape[:-1]))


def aggregate_differences(
    scores: Scores, baseline: int, confidence: float = CONFIDENCE, families: Families = None
) -> Interval:
    """Each row's mean minus the baseline row's, with intervals that all hold together."""
    differences = [own - own[baseline] for own in scores]
    return _t_interval(differences, simultaneous(len(scores[0]) - 1, confidence), families)


def performance_profile(
    scores: Scores, levels: Array, confidence: float = CONFIDENCE, families: Families = None
) -> Interval:
    """The share of runs above each level, shaped (..., levels). Each interval stands alone."""
    above = [own[..., None, :] > levels[:, None] for own in scores]
    return aggregate_mean(above, confidence, families)


def price_of_one_setting(
    scores: Scores, confidence: float = CONFIDENCE, families: Families = None
) -> tuple[int, list[int], Interval]:
    """The best shared row, each environment's own best row, and what sharing loses.

    After Adkins et al. (2024). Half the seeds choose the rows, and the other half score them.
    """
    choosing, scoring = zip(*map(split_seeds, scores), strict=True)
    means = np.array([own.mean(axis=-1) for own in choosing])
    shared, tuned = int(means.mean(axis=0).argmax()), means.argmax(axis=1).tolist()
    losses = [own[row] - own[shared] for own, row in zip(scoring, tuned, strict=True)]
    return shared, tuned, _t_interval(losses, confidence, families)


def _t_interval(scores: Scores, confidence: float, families: Families) -> Interval:
    """On the bootstrap's standard error.

    Percentiles cannot pass the runs' own range, which is too narrow for a few seeds, and for the
    far tails that many rows need.
    """
    runs, weights = _pooled(scores, families)
    estimate, seeds = runs @ weights[0], _fewest_seeds(scores)
    spread = np.atleast_2d(np.cov(weights[1:].T))
    variance = np.abs((runs @ spread * runs).sum(axis=-1)) * seeds / max(seeds - 1, 1)
    half = t_quantile(confidence, seeds) * np.sqrt(variance)
    return Interval(estimate, estimate - half, estimate + half)


def _pooled(scores: Scores, families: Families) -> tuple[Array, Array]:
    """All runs side by side, and their weights: first in the sample, then in each resample."""
    weights = [
        np.vstack([np.full(seeds := own.shape[-1], 1 / seeds), resampling_weights(seeds, family)])
        for own, family in zip(scores, families or range(len(scores)), strict=True)
    ]
    return np.concatenate(scores, axis=-1, dtype=float), np.hstack(weights) / len(scores)


def _interval(estimates: Array, scores: Scores, confidence: float) -> Array:
    bounds = percentiles(estimates[..., 1:], _fewest_seeds(scores), confidence)
    return np.array([estimates[..., 0], *bounds])


def _fewest_seeds(scores: Scores) -> int:
    return min(int(own.shape[-1]) for own in scores)
