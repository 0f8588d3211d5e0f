"""Intervals that hold together, for a family of differences on the same seeds."""

import numpy as np
from scipy import special

from replay_study.statistics.intervals import FEW_RUNS, Array, moments

FLIPS = 1999
_ROWS_AT_ONCE = 2000


def error_rates(differences: Array, shares: Array) -> Array:
    """For each row, the chance of a miss that its t interval may take.

    `differences` is (rows, seeds), and allows gaps. `shares` is (rows,): the chances that
    Bonferroni's rule would give, whose sum is that of any miss at all. Rows that share runs miss
    together, so every chance can grow by one factor. Flipping the signs of whole seeds finds it
    (Westfall and Young, 1993). Rows with few seeds have too few flips, and keep their share.
    """
    n, mean, deviation = moments(differences)
    is_flipped = (n >= FEW_RUNS) & (deviation > 0)
    if is_flipped.sum() < 2:
        return shares
    # An effect that is clear anyway is taken out, or the flips would see it in place of the noise.
    unflipped = np.ones((1, differences.shape[1]))
    is_clear = _p_value(_alignments(differences, unflipped)[:, 0], n) < shares
    noise = differences - np.where(is_clear, mean, 0)[:, None]
    factor = _spare_factor(noise[is_flipped], shares[is_flipped])
    return np.where(is_flipped, np.minimum(max(factor, 1) * shares, shares.sum()), shares)


def _spare_factor(noise: Array, shares: Array) -> float:
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (FLIPS, noise.shape[1]))
    counts, smallest = moments(noise).n, np.full(FLIPS, np.inf)
    for n, share in set(zip(counts.tolist(), shares.tolist(), strict=True)):
        alike = noise[(counts == n) & (shares == share)]
        parts = np.array_split(alike, len(alike) // _ROWS_AT_ONCE + 1)
        largest = np.max([_alignments(part, signs).max(axis=0) for part in parts], axis=0)
        smallest = np.minimum(smallest, _p_value(largest, n) / share)
    allowed = int(shares.sum() * (FLIPS + 1))
    # The runs as they are may be one of the flips, and a tie must not count as a finding.
    return float(np.sort(smallest)[allowed - 1]) * (1 - 1e-6) if allowed else 1.0


def _alignments(rows: Array, signs: Array) -> Array:
    """(rows, flips): a flipped row's squared mean over its mean square, which rises with |t|."""
    values = np.nan_to_num(rows)
    sizes = moments(rows).n * (values**2).sum(axis=1)
    cosines: Array = values / np.sqrt(np.where(sizes > 0, sizes, 1))[:, None] @ signs.T
    return cosines**2


def _p_value(alignment: Array, n: Array | int) -> Array:
    """Of Student's two-sided test."""
    found: Array = special.betainc((n - 1) / 2, 0.5, np.maximum(1 - alignment, 0))
    return found
