"""Where the variance of a complete grid comes from: each key, each pair of keys, and the seed."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats

from replay_study.statistics.comparisons import jackknife
from replay_study.statistics.intervals import Array, Interval, simultaneous

FEWEST_SEEDS = 3


class Share(NamedTuple):
    source: tuple[int, ...] | str
    """The axes of a key or pair, or `higher` for three keys and more, or `seed`."""
    share: Interval
    is_found: bool


def variance_shares(scores: Array) -> list[Share]:
    """Split the variance of scores shaped (values of key 1, ..., values of key k, seeds).

    A key's share is what its effect on one seed has in common with its effect on the others. So
    noise adds nothing to it, and it can come out a little below zero. All that changes with the
    seed is the seed's share. Tests are corrected for their number.
    """
    keys, seeds = range(scores.ndim - 1), scores.shape[-1]
    centred = scores - scores.mean()
    effects: dict[tuple[int, ...] | str, Array] = {}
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
    shares, unexplained = [], np.ones(seeds + 1)
    for source, effect in effects.items():
        by_seed = effect.reshape(-1, seeds)
        products = by_seed.T @ by_seed / len(by_seed)
        across = products - np.diag(products.diagonal())
        share = (kept * (across @ kept)).sum(axis=0) / (n * (n - 1)) / total
        is_found = share[0] > 1e-12 and _p_value(products) < 1 - simultaneous(len(effects))
        shares.append(Share(source, _bounded(share), bool(is_found)))
        unexplained -= share
    return [*shares, Share("seed", _bounded(unexplained), False)]


def _bounded(shares: Array) -> Interval:
    estimate, low, high = jackknife(shares[0], shares[1:])
    return Interval(float(estimate), *np.clip([low, high], 0, 1).tolist())


def _p_value(products: Array) -> float:
    """A repeated-measures F test, with Greenhouse and Geisser's correction for unequal spreads."""
    seeds = len(products)
    scatter = products - products.mean(axis=0) - products.mean(axis=1)[:, None] + products.mean()
    if scatter.trace() <= 1e-12 * products.trace():
        return 0.0
    freedom = scatter.trace() ** 2 / (scatter**2).sum()
    ratio = seeds * products.mean() / (scatter.trace() / (seeds - 1))
    return float(stats.f.sf(ratio, freedom, freedom * (seeds - 1)))
