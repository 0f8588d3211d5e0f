"""When a backlog will be done."""

import heapq
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_FEW_RUNS = 2000


def finish_time(
    seconds: NDArray[np.float64], waiting: NDArray[np.int64], running: Sequence[float], workers: int
) -> float:
    """`waiting[i]` runs take `seconds[i]` each, and those that are `running` have so long left."""
    if waiting.sum() > _FEW_RUNS:
        return float(seconds @ waiting + sum(running)) / workers
    # With few runs, workers stand idle at the end. They are taken as a backlog orders them.
    cells = np.repeat(np.arange(len(waiting)), waiting)
    rounds_left = np.repeat(waiting.cumsum(), waiting) - np.arange(len(cells))
    free_at = sorted([*running, *[0.0] * (min(workers, _FEW_RUNS) - len(running))])
    for cell in cells[np.lexsort((-seconds[cells], -rounds_left))].tolist():
        heapq.heapreplace(free_at, free_at[0] + seconds[cell])
    return float(max(free_at))
