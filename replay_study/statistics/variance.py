"""Where the variance of a complete grid comes from: each key, each pair of keys, and the seed."""

from itertools import combinations

import numpy as np

from replay_study.statistics.comparisons import jackknife
from replay_study.statistics.intervals import CONFIDENCE, Array, Interval

SEEDS_FOR_SHARES = 3

Source = tuple[int, ...] | str
"""The axes of a key or pair, or `higher` for three keys and more, or `seed`."""


def variance_shares(scores: Array, confidence: float = CONFIDENCE) -> dict[Source, Interval]:
    """Split the variance of scores shaped (values of key 1, ..., values of key k, seeds).

    A key's share is what its effect on one seed has in common with its effect on the others. So
    noise adds nothing to it. All that changes with the seed is the seed's share. An estimate below
    zero counts as zero, and the rest are scaled to sum to 1.
    """
    keys, seeds = range(scores.ndim - 1), scores.shape[-1]
    centred = scores - scores.mean()
    effects: dict[Source, Array] = {}
    rest = centred - centred.mean(axis=tuple(keys), keepdims=True)
    for axes in (*combinations(keys, 1), *combinations(keys, 2)):
        others = tuple(axis for axis in keys if axis not in axes)
        effects[axes] = rest.mean(axis=others, keepdims=True)
        rest = rest - effects[axes]
    if len(keys) > 2:
        effects["higher"] = rest

    # Column 0 weighs all the seeds, and each other column leaves one out.
    kept = np.hstack([np.ones((seeds, 1)), 1 - np.eye(seeds)])
    n, runs = kept.sum(axis=0), centred.reshape(-1, seeds)
    total = (runs**2).mean(axis=0) @ kept / n - (runs.mean(axis=0) @ kept / n) ** 2
    total = np.maximum(total, np.finfo(float).tiny)
    shares: dict[Source, Array] = {}
    for source, effect in effects.items():
        by_seed = effect.reshape(-1, seeds)
        products = by_seed.T @ by_seed / len(by_seed)
        across = products - np.diag(products.diagonal())
        shares[source] = (kept * (across @ kept)).sum(axis=0) / (n * (n - 1)) / total
    shares["seed"] = 1 - np.sum(list(shares.values()), axis=0)
    whole = sum(max(share[0], 0) for share in shares.values())
    return {
        source: _bounded(max(share[0], 0) / whole, share, confidence)
        for source, share in shares.items()
    }


def _bounded(estimate: float, shares: Array, confidence: float) -> Interval:
    _, low, high = jackknife(shares[0], shares[1:], confidence)
    return Interval(*np.clip([estimate, min(low, estimate), max(high, estimate)], 0, 1).tolist())
