"""The fewest columns by which a table tells configurations apart."""

from collections import defaultdict
from collections.abc import Collection

from replay_study.config.conditions import CONDITIONS
from replay_study.config.keys import Tree, swept_values

LABELS = ("arm", "environment")
_MACHINERY = ("learner", "device")


def defines_task(key: str) -> bool:
    """Whether runs that differ in a key cannot be ranked. No wrapper changes what a score is."""
    is_about_task = key.partition(".")[0] in ("env", "steps", "episodes")
    return is_about_task and key not in ("env.wrappers", "env.bounds")


def telling_columns(cells: Collection[Tree]) -> list[str]:
    """Of flat configs with their labels: the labels, and the keys that vary under one of them."""
    groups = defaultdict(list)
    for cell in cells:
        groups[tuple(map(cell.get, LABELS))].append(cell)
    labels = [label for i, label in enumerate(LABELS) if any(names[i] for names in groups)]
    return [
        *labels,
        *dict.fromkeys(key for group in groups.values() for key in telling_keys(group)),
    ]


def telling_keys(configs: Collection[Tree]) -> list[str]:
    """The keys that someone swept. Those that only follow a choice, as Adam's betas do, are not."""
    swept = swept_values(configs)

    def distinct(*keys: str) -> int:
        return len({tuple(map(config.get, keys)) for config in configs})

    def is_implied(key: str) -> bool:
        if key == "replay.start":
            return all((config[key] or 0) + 1 == config["replay.batch_size"] for config in configs)
        if key == "env.max_episode_steps":
            causes = ["env", "env.id"]
        elif key in CONDITIONS and len(set(swept[key]) - {None}) == 1:
            causes = list(CONDITIONS[key].choices)
        else:
            return False
        return distinct(*causes, key) == distinct(*causes)

    keys = [key for key in swept if key != "env.bounds" and not is_implied(key)]
    chosen = [key for key in keys if key not in _MACHINERY]
    return chosen if distinct(*chosen) == distinct(*keys) else keys
