"""Configurations as points of a grid: the keys that vary, the baseline, and each point's name."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from replay_study.analysis.content import Ties
from replay_study.analysis.names import ARM, Arm, key_name, setting_name
from replay_study.config.conditions import CONDITIONS
from replay_study.config.keys import Tree, sort_key, swept_values
from replay_study.messages.wording import listing
from replay_study.statistics.intervals import Array

Rows = Sequence[int] | Array

_MACHINERY = ("learner", "device")


class Grid:
    """`rows` are the configs that have results. `factors` are the keys that vary independently.

    The baseline is the row most like the first of `wishes`, then like the second, and so on.
    """

    def __init__(self, configs: list[Tree], rows: Rows, wishes: Sequence[Tree]) -> None:
        self.configs, self.rows = configs, [int(row) for row in rows]
        self.keys = self._treatments()
        self.factors, self._followers = self._independent_keys()

        tiers = [
            {key: wish[key] for key in keys if key in wish}
            for wish in wishes
            for keys in (self.factors, self.keys)
        ]

        def likeness(row: int) -> list[int]:
            return [sum(configs[row][key] == tier[key] for key in tier) for tier in tiers]

        self.baseline = max(self.rows, key=likeness, default=0)

    def label(self, row: int, keys: Sequence[str] | None = None) -> str:
        shown = [k for key in (self.factors if keys is None else keys) for k in self.tied_to(key)]
        return ", ".join(setting_name(key, self.configs[row][key]) for key in shown)

    def describe_rest(self, row: int, moving: Sequence[str]) -> str:
        """What is held fixed while these keys move, and what moves along with them."""
        fixed = self.label(row, [key for key in self.factors if key not in moving])
        notes = [f" At {fixed}."] if fixed else []
        for key in moving:
            if followers := [key_name(other) for other in self._followers[key]]:
                notes.append(f" With {key_name(key)}, {listing(followers)} changes too.")
        return "".join(notes)

    def settings(self, rows: Rows) -> pd.DataFrame:
        """The swept keys of these rows, with values as they are in the config."""
        cells = {key: [self.configs[row][key] for row in rows] for key in self.keys}
        return pd.DataFrame(cells, index=range(len(rows)), dtype=object)

    def levels(self, key: str, rows: Rows) -> list[Any]:
        return sorted({self.configs[row][key] for row in rows}, key=sort_key)

    def group(self, rows: Rows, *keys: str | None) -> list[list[int]]:
        """The rows, split by their values of these keys, and in the order of those values."""
        groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for row in rows:
            groups[tuple(self.configs[row][key] for key in keys if key)].append(int(row))
        return [groups[values] for values in sorted(groups, key=sort_key)]

    def order(self, rows: Rows, *keys: str | None) -> list[int]:
        return [row for group in self.group(rows, *keys) for row in group]

    def codes(self, rows: Rows) -> Array:
        """(rows, factors): each value's rank among those of its key."""
        ranks = [{v: i for i, v in enumerate(self.levels(key, rows))} for key in self.factors]
        columns = zip(self.factors, ranks, strict=True)
        return np.array([[rank[self.configs[row][key]] for row in rows] for key, rank in columns]).T

    def through_baseline(self, *keys: str | None) -> list[int]:
        """The rows that differ from the baseline in these keys at most."""
        base, fixed = self.configs[self.baseline], [key for key in self.factors if key not in keys]
        return [row for row in self.rows if all(self.configs[row][k] == base[k] for k in fixed)]

    def tied_to(self, key: str) -> list[str]:
        return [key, *self._followers.get(key, ())]

    @cached_property
    def tied(self) -> Ties:
        configs = [self.configs[row] for row in self.rows]
        return {
            key: {config[key]: {other: config[other] for other in others} for config in configs}
            for key, others in self._followers.items()
            if others
        }

    def _distinct(self, keys: Sequence[str], rows: Rows) -> int:
        return len({tuple(self.configs[row][key] for key in keys) for row in rows})

    def _treatments(self) -> list[str]:
        """An arm's name stands for its keys. The learner is named only if nothing else differs."""
        keys, rows = list(swept_values(self.configs)), range(len(self.configs))
        if any(isinstance(config.get(ARM), Arm) for config in self.configs):
            arms = self._distinct([ARM], rows)
            keys = [ARM, *(key for key in keys if self._distinct([ARM, key], rows) > arms)]
        chosen = [key for key in keys if key not in _MACHINERY]
        is_enough = chosen == keys or self._distinct(chosen, rows) == len(rows)
        return chosen if is_enough else keys

    def _independent_keys(self) -> tuple[list[str], dict[str, list[str]]]:
        """Leaves out a key that another implies, and joins keys that only ever change together."""
        configs = [self.configs[row] for row in self.rows]

        def distinct(*keys: Any) -> int:
            return self._distinct(keys, self.rows)

        def is_implied(key: str) -> bool:
            if key == "replay.start":
                return all(config[key] + 1 == config["replay.batch_size"] for config in configs)
            has_one_value = len({config[key] for config in configs} - {None}) == 1
            cause = CONDITIONS[key].on.removesuffix(".name") if key in CONDITIONS else None
            return has_one_value and cause in self.keys and distinct(cause, key) == distinct(cause)

        followers: dict[str, list[str]] = {}
        for key in (key for key in self.keys if distinct(key) > 1 and not is_implied(key)):
            twins = [k for k in followers if distinct(k) == distinct(key) == distinct(k, key)]
            if twins:
                followers[twins[0]].append(key)
            else:
                followers[key] = []
        return list(followers), followers
