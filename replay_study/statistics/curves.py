"""Learning curves, from each run's episode lengths and returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

EPISODE_WINDOW = 100
THRESHOLD_WINDOW = 10
BINS = 400


def returns_at(lengths: Array, returns: Array, steps: Array) -> Array:
    """The return of the episode that contains each step, counted from 1."""
    found: Array = returns[np.searchsorted(lengths.cumsum(), steps)]
    return found


def turning_steps(lengths: list[Array], budget: int) -> Array:
    """The first and last step of every episode of these runs. Between them no curve changes."""
    ends = np.concatenate([run.cumsum() for run in lengths])
    return np.unique(np.minimum(np.concatenate([[1], ends, ends + 1]), budget))


def moving_average(returns: Array, window: int = EPISODE_WINDOW) -> Array:
    """The mean of the last `window` returns, or of all so far while there are fewer."""
    sums = returns.cumsum(dtype=float)
    sums[window:] -= sums[:-window].copy()
    means: Array = sums / np.minimum(np.arange(1, len(returns) + 1), window)
    return means


def mean_between(lengths: Array, returns: Array, starts: Array, ends: Array) -> Array:
    """The mean return of the steps after each start, up to its end."""
    knots = np.concatenate([[0], lengths.cumsum()])
    sums = np.concatenate([[0], (lengths * returns).cumsum(dtype=float)])
    means: Array = (np.interp(ends, knots, sums) - np.interp(starts, knots, sums)) / (ends - starts)
    return means


def steps_to_threshold(lengths: Array, returns: Array, threshold: float, budget: float) -> float:
    """The step at which a 10-episode mean first reaches it; infinity if not within the budget."""
    if len(returns) < THRESHOLD_WINDOW:
        return np.inf
    reached = (
        np.convolve(returns, np.ones(THRESHOLD_WINDOW), "valid") >= THRESHOLD_WINDOW * threshold
    )
    first = int(reached.argmax())
    step = lengths[: first + THRESHOLD_WINDOW].sum()
    return float(step) if reached[first] and step <= budget else np.inf


def thin(x: Array, *lines: Array) -> Array:
    """Positions to draw: the ends, and each line's lowest and highest point in each of 400 bins."""
    if len(x) <= 2 * BINS:
        return np.arange(len(x))
    bins = np.searchsorted(np.linspace(x[0], x[-1], BINS + 1)[1:-1], x, side="right")
    firsts = np.flatnonzero(np.diff(bins, prepend=-1))
    ends = np.concatenate([firsts, firsts[1:] - 1, [len(x) - 1]])
    extremes = [np.lexsort((line, bins))[ends] for line in lines]
    return np.unique(np.concatenate([[0, len(x) - 1], *extremes]))
