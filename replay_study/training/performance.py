"""A run's score, from its episodes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def mean_performance(
    ends: NDArray[Any], returns: NDArray[Any], budget: int, last_share: float = 1.0
) -> float:
    """The mean return over the last share of a budget.

    `ends` is where each episode ended, in the budget's unit. Each unit scores the return of the
    episode that contains it, and units past the budget do not count.
    """
    span = max(round(budget * last_share), 1)
    inside = np.clip(ends, budget - span, budget) - (budget - span)
    inside[1:] -= inside[:-1].copy()
    return float((inside * returns).sum() / span)
