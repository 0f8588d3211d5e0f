"""Which returns count as the worst, the best and a success on a task."""

from typing import NamedTuple

import pandas as pd

from replay_study.store.study import Study

EQUIVALENCE_SHARE = 0.05

_THRESHOLDS = {"mountain_car": -200.0, "cart_pole": 475.0, "acrobot": -100.0}
_SHORTEST_CLIMB = 100


class Scale(NamedTuple):
    """The returns that count as the worst and the best, and the one that counts as success."""

    low: float
    high: float
    threshold: float
    is_fixed: bool

    @property
    def span(self) -> float:
        return self.high - self.low or 1.0


def scale_of(study: Study, scores: pd.Series) -> Scale:
    """For an environment that is not built in, the runs themselves must give the scale."""
    config = next(iter(study.configs.values()))
    name, cap = config["env"], config["env.max_episode_steps"]
    is_wrapped = any(config.get("env.wrappers") for config in study.configs.values())
    if name in _THRESHOLDS and not is_wrapped:
        best = -_SHORTEST_CLIMB if name == "mountain_car" and cap > _SHORTEST_CLIMB else 0
        low, high = (0, cap) if name == "cart_pole" else (-cap, best)
        return Scale(low, high, _THRESHOLDS[name], is_fixed=True)
    threshold = float(f"{study.runs['final_performance'].median():.3g}")
    return Scale(float(scores.min()), float(scores.max()), threshold, is_fixed=False)
