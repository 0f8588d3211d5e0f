"""Find the complete part of an incomplete grid."""

from collections import Counter

import numpy as np

from replay_study.statistics.intervals import Array


def common_seeds(is_present: Array) -> tuple[Array, Array]:
    """Rows and columns of a (configurations, seeds) mask that make a large block without gaps."""
    patterns = Counter(map(bytes, is_present)).most_common(50)
    candidates = [is_present.all(axis=0), *(np.frombuffer(row, bool) for row, _ in patterns)]
    blocks = [(is_present[:, seeds].all(axis=1), seeds) for seeds in candidates if seeds.any()]
    rows, seeds = max(
        blocks, key=lambda block: ((block[0].sum() - 1) * block[1].sum(), block[1].sum())
    )
    return np.flatnonzero(rows), np.flatnonzero(seeds)


def complete_subgrid(codes: Array) -> Array:
    """Rows of distinct (configurations, keys) value codes that hold every combination of theirs.

    It drops the emptiest value until that is so, which finds a large sub-grid if not the largest.
    """
    rows = np.arange(len(codes))
    while True:
        columns = [np.unique(column, return_counts=True) for column in codes[rows].T]
        if np.prod([float(len(values)) for values, _ in columns]) == len(rows):
            return rows
        _, _, key, value = min(
            (counts.min() * len(values), -len(values), key, values[counts.argmin()])
            for key, (values, counts) in enumerate(columns)
            if len(values) > 1
        )
        rows = rows[codes[rows, key] != value]
