"""Configurations as points of a grid: the keys that vary, the baseline, and each point's name."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from replay_study.analysis.content import Ties
from replay_study.analysis.names import ARM, Arm, is_number, key_name, setting_name
from replay_study.config.keys import Tree, sort_key
from replay_study.messages.wording import listing
from replay_study.statistics.intervals import Array
from replay_study.store.labels import telling_keys

Rows = Sequence[int] | Array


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

        def unlikeness(row: int) -> list[tuple[int, float]]:
            apart = [[_distance(configs[row][key], own[key]) for key in own] for own in tiers]
            return [(sum(map(bool, distances)), sum(distances)) for distances in apart]

        self.baseline = min(self.rows, key=unlikeness, default=0)

    def label(self, row: int, keys: Sequence[str] | None = None) -> str:
        shown = [k for key in (self.factors if keys is None else keys) for k in self.tied_to(key)]
        return ", ".join(setting_name(key, self.configs[row][key]) for key in shown)

    def describe_rest(self, row: int, moving: Sequence[str]) -> list[str]:
        """What is held fixed while these keys move, and what moves along with them."""
        fixed = self.label(row, [key for key in self.factors if key not in moving])
        remarks = [f"At {fixed}."] if fixed else []
        for key in moving:
            if followers := [key_name(other) for other in self._followers[key]]:
                remarks.append(f"With {key_name(key)}, {listing(followers)} changes too.")
        return remarks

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

    def by_value(self, key: str) -> dict[Any, list[int]]:
        return {self.configs[rows[0]][key]: rows for rows in self.group(self.rows, key)}

    def is_choice(self, key: str) -> bool:
        """Whether a key's values are names, which have no order of their own."""
        return not all(value is None or is_number(value) for value in self.levels(key, self.rows))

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
        """An arm's name stands for the keys that it sets."""
        keys, rows = telling_keys(self.configs), range(len(self.configs))
        if not any(isinstance(config.get(ARM), Arm) for config in self.configs):
            return keys
        arms = self._distinct([ARM], rows)
        return [ARM, *(key for key in keys if self._distinct([ARM, key], rows) > arms)]

    def _independent_keys(self) -> tuple[list[str], dict[str, list[str]]]:
        """Joins keys that only ever change together."""

        def distinct(*keys: Any) -> int:
            return self._distinct(keys, self.rows)

        followers: dict[str, list[str]] = {}
        for key in (key for key in self.keys if distinct(key) > 1):
            twins = [k for k in followers if distinct(k) == distinct(key) == distinct(k, key)]
            if twins:
                followers[twins[0]].append(key)
            else:
                followers[key] = []
        return list(followers), followers


def _distance(value: Any, wish: Any) -> float:
    """From 0 to 1. Positive numbers are as far apart as their ratio."""
    if value == wish:
        return 0
    if not (is_number(value) and is_number(wish)):
        return 1
    gap = abs(math.log(value / wish) if min(value, wish) > 0 else value - wish)
    return float(gap / (1 + gap))
