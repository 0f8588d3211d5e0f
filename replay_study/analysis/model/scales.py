"""Which returns count as the worst, the best and a success on a task, and which are possible."""

from math import inf
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from replay_study.statistics.intervals import mean_interval
from replay_study.store.study import Study

Range = tuple[float, float]
ANY: Range = (-inf, inf)

_THRESHOLDS = {"mountain_car": -200.0, "cart_pole": 475.0, "acrobot": -100.0}
_SHORTEST_CLIMB, _QUICKEST_FALL = 100, 10
_CHANCE_OF_NOISE = 0.001


class ReturnScale(NamedTuple):
    worst: float
    best: float
    source: Literal["bounds", "runs", "noise"]
    """With `noise`, nothing shows that the worst and the best run differ by more than luck."""
    threshold: float
    possible: Range
    floor: float
    """A run that ends at or below it has learned nothing."""

    @property
    def span(self) -> float:
        return self.best - self.worst or 1.0


def scale_of(study: Study, scores: pd.Series) -> ReturnScale:
    """Of one task. Where neither it nor `env.bounds` has bounds, its runs must give the scale."""
    configs = list(study.configs.values())
    name, cap = configs[0]["env"], configs[0]["env.max_episode_steps"]
    bounds = next((own["env.bounds"] for own in configs if own.get("env.bounds")), None)
    threshold = _THRESHOLDS.get(name) or float(f"{study.runs['final_performance'].median():.3g}")
    if name == "cart_pole":
        worst, best = bounds or (0, cap)
        return ReturnScale(worst, best, "bounds", threshold, (0, cap), _QUICKEST_FALL)
    if name in _THRESHOLDS:
        top = -_SHORTEST_CLIMB if name == "mountain_car" and cap > _SHORTEST_CLIMB else 0
        worst, best = bounds or (-cap, top)
        return ReturnScale(worst, best, "bounds", threshold, (-cap, 0), -cap)
    if bounds:
        worst, best = bounds  # They may be mere references, such as a random and a human score.
        possible = worst if scores.min() >= worst else -inf, best if scores.max() <= best else inf
        return ReturnScale(worst, best, "bounds", threshold, possible, worst)
    floor = 0 if name.startswith("minatar_") else -inf
    worst, best = float(scores.min()), float(scores.max())
    has_signal = _runs_improve(study.runs) or _configurations_differ(study.runs, scores)
    return ReturnScale(
        worst, best, "runs" if has_signal else "noise", threshold, (floor, inf), floor
    )


def _runs_improve(runs: pd.DataFrame) -> bool:
    """Where actions change nothing, the runs of one seed are copies, and count once."""
    gains = (runs["final_performance"] - runs["performance"]).drop_duplicates()
    return bool(mean_interval(gains.to_numpy(float), 1 - 2 * _CHANCE_OF_NOISE).low > 0)


def _configurations_differ(runs: pd.DataFrame, scores: pd.Series) -> bool:
    """By a one-way analysis of variance."""
    groups = scores.groupby(runs["config_id"].to_numpy())
    cells, means = int((groups.count() > 0).sum()), groups.transform("mean").where(scores.notna())
    freedom = cells - 1, scores.count() - cells
    between, within = ((means - scores.mean()) ** 2).sum(), ((scores - means) ** 2).sum()
    with np.errstate(all="ignore"):
        ratio = np.divide(between * freedom[1], within * freedom[0])
    return bool(special.fdtrc(*freedom, ratio) < _CHANCE_OF_NOISE)
