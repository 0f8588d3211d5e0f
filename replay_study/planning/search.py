"""A search's contests: each compared setting, with the configuration that it has at each point."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from replay_study.config.command import CommandConfig
from replay_study.config.grid import Block
from replay_study.config.keys import Tree, freeze
from replay_study.config.points import space_of
from replay_study.messages.errors import UsageError
from replay_study.training.records import SEARCH_SEED

_ENVIRONMENT = "environment", "env", "env.id"


@dataclass
class Contest:
    settings: Tree
    """The labels, and the overrides that are not tuned."""
    space: dict[str, dict[str, Any]]
    """The range or the choices of each tuned key."""
    ids: list[str] = field(default_factory=list)
    values: list[Tree] = field(default_factory=list)
    """Of the tuned keys. Both lists are by point."""


def plan_search(
    command: CommandConfig, grid: list[Block], ids: list[str], last_seed: int
) -> list[list[Contest]]:
    """In groups that share a winner. `ids` are those of the grid's trees, in their order."""
    if not any(block.part.tuned for block in grid):
        if command.points or command.tune_across:
            key = "points" if command.points else "tune_across"
            raise UsageError(f"{key}: applies only with a key that is an interval, or tagged tune")
        return []
    if command.rounds:
        raise UsageError("rounds: does not go with tuned keys; give the winners their seeds=")
    if last_seed >= SEARCH_SEED:
        raise UsageError(f"seed={last_seed}: those from {SEARCH_SEED:,} up are the search's own")
    found: dict[str, Contest] = {}
    every = ((block.part, settings) for block in grid for settings in block.settings())
    for (part, settings), cell in zip(every, ids, strict=True):
        space = {axis.key: space_of(axis) for axis in part.tuned}
        values = {key: settings.pop(key) for key in space}
        settings |= {"arm": part.arm, "environment": part.environment}
        contest = found.setdefault(
            repr((sorted(settings.items()), space)), Contest(settings, space)
        )
        contest.ids.append(cell)
        contest.values.append(values)
    # Settings that a choice has put out of use can make two contests one.
    distinct = {tuple(contest.ids): contest for contest in found.values()}
    return _sharing_winners(list(distinct.values()), command.tune_across)


def _sharing_winners(contests: list[Contest], across: Sequence[str]) -> list[list[Contest]]:
    """Those of a group differ only in the keys of `across`, and in what follows from them."""

    def value_of(*keys: str) -> Callable[[Contest], Hashable]:
        return lambda contest: tuple(freeze(contest.settings.get(key)) for key in keys)

    def variety(*keys: str) -> int:
        return len(set(map(value_of(*keys), contests)))

    shared: list[str] = []
    for name in across:
        keys = _ENVIRONMENT if name in _ENVIRONMENT else (name,)
        if variety(*keys) == 1:
            raise UsageError(f"tune_across: {name} is not compared, so there is nothing to share")
        shared += keys
    if not shared:
        return [[contest] for contest in contests]
    every = dict.fromkeys(key for contest in contests for key in contest.settings)
    apart = value_of(*(key for key in every if variety(key, *shared) > variety(*shared)))
    groups = defaultdict(list)
    for contest in contests:
        groups[apart(contest)].append(contest)
    if any(own.space != group[0].space for group in groups.values() for own in group):
        raise UsageError("tune_across: settings that share a winner need the same tuned keys")
    return list(groups.values())
