"""What a return means: the parts of a study that cannot be pooled, and each one's yardsticks."""

from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from replay_study.config.keys import Tree
from replay_study.store.study import Study

EQUIVALENCE_SHARE = 0.05

_THRESHOLDS = {"mountain_car": -200.0, "cart_pole": 475.0, "acrobot": -100.0}
_SHORTEST_EPISODE = {"mountain_car": 100}


class Yardsticks(NamedTuple):
    threshold: float
    margin: float


def split_tasks(study: Study) -> dict[str, Study]:
    """By environment, unit of budget, engine numerics, and revision of a user's own code."""
    cells = study.runs.sort_values("stored_at").drop_duplicates("config_id")
    revisions: dict[object, list[str]] = defaultdict(list)
    tasks: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for cell, numerics, source in zip(
        cells["config_id"], cells["numerics"], cells["source"], strict=True
    ):
        config = study.configs[cell]
        named = [
            config[key] for key in ("env", "env.id", "agent.network", "replay", "optimizer.id")
        ]
        sources = revisions[*named]
        sources += [source] * (source not in sources)
        unit = "steps" if config["steps"] else "episodes"
        facts = f"budget in {unit}", f"numerics {numerics}", f"revision {sources.index(source) + 1}"
        tasks[config["env.id"] or config["env"], *facts].append(cell)
    shown = [i for i in range(4) if i == 0 or len({task[i] for task in tasks}) > 1]
    return {
        ", ".join(task[i] for i in shown): study.select({"config_id": tasks[task]})
        for task in sorted(tasks)
    }


def yardsticks(config: Tree, runs: pd.DataFrame) -> Yardsticks:
    """For an environment that is not built in, the runs themselves must give the scale."""
    if config["env"] in _THRESHOLDS:
        span = config["env.max_episode_steps"] - _SHORTEST_EPISODE.get(config["env"], 0)
        return Yardsticks(_THRESHOLDS[config["env"]], EQUIVALENCE_SHARE * max(span, 1))
    scores = runs[["performance", "final_performance"]]
    span = scores.max().max() - scores.min().min()
    threshold = float(f"{runs['final_performance'].median():.3g}")
    return Yardsticks(threshold, EQUIVALENCE_SHARE * float(span))
