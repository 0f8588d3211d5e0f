"""Which file's value counts when two set one key. Hydra goes by the order of the defaults list.

A file's setting is a default if it lies in the file's own group, and deliberate otherwise.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from replay_study.config.keys import Tree, leaves, spell
from replay_study.messages.errors import UsageError

_ROOT = "config"


class Source(NamedTuple):
    path: str
    """Such as `env/cart_pole`."""
    includers: tuple[str, ...]
    """The files whose defaults lists lead to it."""
    package: str
    settings: Tree

    @property
    def group(self) -> str:
        return self.path.rpartition("/")[0]


def lost_settings(sources: Sequence[Source]) -> Tree:
    """The deliberate settings that a later default would override, given Hydra's order."""
    setters: dict[str, list[tuple[Source, Any]]] = defaultdict(list)
    for source in sources:
        for key, value in leaves(source.settings, source.package):
            setters[key].append((source, value))
    lost = {}
    for key, entries in setters.items():
        deliberate = [(source, v) for source, v in entries if _is_deliberate(source, key, v)]
        *overridden, (winner, value) = deliberate or entries
        for loser, other in overridden:
            if other != value and not _may_override(winner, loser, bool(deliberate)):
                raise UsageError(_conflict(key, loser, other, winner, value))
        if value != entries[-1][1]:
            lost[key] = value
    return lost


def _is_deliberate(source: Source, key: str, value: Any) -> bool:
    if source.path == _ROOT:
        return "." in key and value not in (None, [])
    return not key.startswith(f"{source.group}.")


def _may_override(winner: Source, loser: Source, is_deliberate: bool) -> bool:
    if loser.path == _ROOT:
        return True
    if loser.path in winner.includers:  # Its `_self_` comes too early.
        return False
    is_built_on = winner.path in loser.includers or winner.group == loser.group
    return is_built_on or winner.group == "experiment" or not is_deliberate


def _conflict(key: str, loser: Source, lost: Any, winner: Source, kept: Any) -> str:
    is_misordered = loser.path in winner.includers
    advice = "put _self_ last in its defaults list" if is_misordered else "set it in one of them"
    return (
        f"{loser.path}.yaml sets {key} to {spell(lost)}, "
        f"but {winner.path}.yaml then sets it to {spell(kept)}; {advice}"
    )
