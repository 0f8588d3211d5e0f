"""What a study swept: its configurations as rows of a matrix of scores, and lines through them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from replay_study.analysis.content import Ties, key_name
from replay_study.analysis.tasks import split_tasks, yardsticks
from replay_study.config.conditions import CONDITIONS
from replay_study.config.keys import freeze, sort_key, spell
from replay_study.messages.errors import UsageError
from replay_study.messages.wording import count, listing
from replay_study.statistics.grids import common_seeds, complete_subgrid
from replay_study.statistics.intervals import Array, Interval, Method, mean_interval, moments
from replay_study.store.study import Study


@dataclass(frozen=True)
class Options:
    baseline: Mapping[str, Any] = field(default_factory=dict)
    """Keys in which the baseline differs from the study's base configuration."""
    threshold: float | None = None
    """The return to reach."""
    margin: float | None = None
    """Differences within it count as none."""
    interval: Method = "t"
    """For a configuration's mean. Comparisons always use t."""


class Block(NamedTuple):
    """Configurations, and their scores on the seeds that they all have."""

    rows: Array
    scores: Array

    @property
    def seeds(self) -> int:
        return int(self.scores.shape[-1])

    def of(self, groups: list[list[int]]) -> list[Array]:
        """The scores of each group of its rows."""
        position = {row: i for i, row in enumerate(self.rows.tolist())}
        return [self.scores[[position[row] for row in group]] for group in groups]


class Slice(NamedTuple):
    """Configurations that differ in `key`, and in `across` if it is set, and in nothing else."""

    key: str | None
    across: str | None
    rows: list[int]
    omissions: str = ""
    """Says which values a figure has no room for."""


class Design:
    """One task's configurations. `scores` is (configurations, seeds), with NaN for no result."""

    def __init__(self, name: str, study: Study, options: Options) -> None:
        self.name, self.study, self.options = name, study, options
        self.ids, self.configs = list(study.configs), list(study.configs.values())
        self.keys = study.swept
        self.seeds, self._columns = np.unique(study.runs["seed"], return_inverse=True)
        self._rows = pd.Index(self.ids).get_indexer(study.runs["config_id"])
        self.scores = self.by_seed(study.runs["performance"].replace([np.inf, -np.inf], np.nan))
        self.counts = moments(self.scores).n
        self.scored = np.flatnonzero(self.counts)
        self.factors, self._followers = self._independent_keys()
        self.baseline = max(self.scored.tolist(), key=self._likeness_to_baseline, default=0)
        usual = yardsticks(self.configs[self.baseline], study.runs)
        self.threshold = usual.threshold if options.threshold is None else options.threshold
        self.margin = usual.margin if options.margin is None else options.margin

    def by_seed(self, values: Any) -> Array:
        """A value for each row of `study.runs`, laid out like `scores`."""
        matrix = np.full((len(self.ids), len(self.seeds)), np.nan)
        matrix[self._rows, self._columns] = values
        return matrix

    def interval(self, scores: Array) -> Interval:
        return mean_interval(scores, method=self.options.interval)

    def describe_interval(self, rows: Sequence[int] | Array) -> str:
        method = "Student t" if self.options.interval == "t" else "bootstrap"
        return f"95% {method} interval of the mean, {self.describe_n(rows)}"

    def describe_n(self, rows: Sequence[int] | Array) -> str:
        fewest, most = self.counts[rows].min(), self.counts[rows].max()
        return f"n = {fewest} to {most} runs" if fewest < most else f"n = {count(most, 'run')}"

    def label(self, row: int, keys: Sequence[str] | None = None) -> str:
        shown = [k for key in (self.factors if keys is None else keys) for k in self._with(key)]
        return ", ".join(f"{key_name(key)} = {spell(self.configs[row][key])}" for key in shown)

    def describe_slice(self, part: Slice) -> str:
        moving = [key for key in (part.key, part.across) if key]
        return self.describe_rest(part.rows[0], moving) + part.omissions

    def describe_rest(self, row: int, moving: list[str]) -> str:
        """What is held fixed while these keys move, and what moves along with them."""
        fixed = self.label(row, [key for key in self.factors if key not in moving])
        notes = [f" At {fixed}."] if fixed else []
        for key in moving:
            if followers := [key_name(other) for other in self._followers[key]]:
                notes.append(f" With {key_name(key)}, {listing(followers)} changes too.")
        return "".join(notes)

    def settings(self, rows: Sequence[int] | Array) -> pd.DataFrame:
        """The swept keys of these rows, with values as they are in the config."""
        cells = {key: [self.configs[row][key] for row in rows] for key in self.keys}
        return pd.DataFrame(cells, index=range(len(rows)), dtype=object)

    def levels(self, key: str, rows: Sequence[int] | Array) -> list[Any]:
        return sorted({self.configs[row][key] for row in rows}, key=sort_key)

    def group(self, rows: Sequence[int] | Array, *keys: str | None) -> list[list[int]]:
        """The rows, split by their values of these keys, and in the order of those values."""
        groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for row in rows:
            groups[tuple(self.configs[row][key] for key in keys if key)].append(int(row))
        return [groups[values] for values in sorted(groups, key=sort_key)]

    def block(self, rows: Sequence[int] | Array) -> Block:
        kept, seeds = common_seeds(~np.isnan(self.scores[rows]))
        chosen = np.asarray(rows)[kept]
        return Block(chosen, self.scores[np.ix_(chosen, seeds)])

    def factorial(self, rows: Sequence[int] | Array) -> tuple[list[str], Block]:
        """A complete sub-grid of these rows with common seeds, in grid order, and its keys."""
        block = self.block(rows)
        columns = [[self.configs[row][key] for row in block.rows] for key in self.factors]
        codes = np.array([_ranks(column) for column in columns]).T
        kept = complete_subgrid(codes)
        kept = kept[np.lexsort(codes[kept].T[::-1])]
        keys = [
            key for key, column in zip(self.factors, codes[kept].T, strict=True) if np.ptp(column)
        ]
        return keys, Block(block.rows[kept], block.scores[kept])

    def through_baseline(self, *keys: str | None) -> list[int]:
        """The rows that differ from the baseline in these keys at most."""
        base, fixed = self.configs[self.baseline], [key for key in self.factors if key not in keys]
        return [int(r) for r in self.scored if all(self.configs[r][k] == base[k] for k in fixed)]

    def thinned_out(self, part: Slice, key: str | None, most: int) -> Slice:
        """With at most this many values of a key, evenly spread, and the baseline's among them."""
        groups = self.group(part.rows, key)
        if key is None or len(groups) <= most:
            return part
        picks = np.linspace(0, len(groups) - 1, most).round().astype(int)
        for i, group in enumerate(groups):
            if self.baseline in group and i not in picks:
                picks[1 + np.abs(picks[1:-1] - i).argmin()] = i  # The ends stay.
        note = f" Shows {most} of {len(groups):,} values of {key_name(key)}."
        rows = [row for pick in picks for row in groups[pick]]
        return part._replace(rows=rows, omissions=part.omissions + note)

    @cached_property
    def tied(self) -> Ties:
        configs = [self.configs[row] for row in self.scored]
        return {
            key: {config[key]: {other: config[other] for other in others} for config in configs}
            for key, others in self._followers.items()
            if others
        }

    @cached_property
    def slices(self) -> list[Slice]:
        """One for each key that varies alone somewhere. The first is τ's, if τ does."""
        found = [part for key in self.factors if (part := self._slice(key))]
        return found or [Slice(None, None, [self.baseline])]

    @cached_property
    def main_line(self) -> Slice:
        """The first slice, along its key only."""
        key, across, rows, _ = self.slices[0]
        lines = self.group(rows, across)
        return Slice(key, None, max(lines, key=lambda line: (self.baseline in line, len(line))))

    def _slice(self, key: str) -> Slice | None:
        others = [other for other in self.factors if other != key]
        planes = {}
        for other in others:
            lines = [
                line for line in self.group(self.through_baseline(key, other), other) if line[1:]
            ]
            if len(lines) > 1:
                planes[other] = [row for line in lines for row in line]
        line = self.through_baseline(key)
        whole = [other for other, rows in planes.items() if set(line) <= set(rows)]
        if whole and (key != "tau" or len(others) == 1):
            across = "tau" if "tau" in whole else max(whole, key=lambda other: len(planes[other]))
            return Slice(key, across, planes[across])
        line = line if line[1:] else max(self.group(self.scored, *others), key=len)
        return Slice(key, None, self.order(line, key)) if line[1:] else None

    def order(self, rows: Sequence[int], *keys: str | None) -> list[int]:
        return [row for group in self.group(rows, *keys) for row in group]

    def _with(self, key: str) -> list[str]:
        return [key, *self._followers.get(key, ())]

    def _independent_keys(self) -> tuple[list[str], dict[str, list[str]]]:
        """Leaves out a key that another implies, and joins keys that only ever change together."""

        def distinct(*keys: Any) -> int:
            return len({tuple(self.configs[row][key] for key in keys) for row in self.scored})

        def is_implied(key: str) -> bool:
            configs = [self.configs[row] for row in self.scored]
            if key == "replay.start":
                return all(config[key] == config["replay.batch_size"] - 1 for config in configs)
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

    def _likeness_to_baseline(self, row: int) -> tuple[int, ...]:
        config = self.configs[row]
        chosen = sum(config[key] == freeze(value) for key, value in self.options.baseline.items())
        return chosen, sum(config[key] == self.study.base.get(key) for key in self.factors), -row


def designs(study: Study, options: Options | None = None) -> list[Design]:
    """One for each task in the study."""
    options = options or Options()
    if not np.isfinite(study.runs["performance"].astype(float)).any():
        raise UsageError(f"{study.path} has no run with a result")
    wanted = {key: [value] for key, value in options.baseline.items()}
    if study.select({**wanted, "status": ["completed", "diverged"]}).runs.empty:
        typed = " ".join(f"{key}={spell(value)}" for key, value in options.baseline.items())
        raise UsageError(f"baseline {typed}: {study.path} has no such run")
    return [Design(name, task, options) for name, task in split_tasks(study).items()]


def _ranks(values: list[Any]) -> list[int]:
    rank = {value: i for i, value in enumerate(sorted(set(values), key=sort_key))}
    return [rank[value] for value in values]
