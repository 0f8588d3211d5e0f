"""A preset's lists of overrides. Its study is environments × arms × sweeps × table."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from replay_study.config.compose import Composer
from replay_study.config.keys import FIELDS, Tree, spell
from replay_study.config.overrides import LABEL_KEYS, Axis
from replay_study.config.table import TableRow, table_rows
from replay_study.messages.errors import UsageError

PRESET_KEYS = (*LABEL_KEYS, "sweeps")
RIVALS = {"steps": "episodes", "episodes": "steps", "seed": "seeds", "seeds": "seed"}
_EXAMPLES = {
    "sweeps": 'a: ["tau=1,4"]',
    "arms": "huber: [agent.loss=huber]",
    "environments": "acrobot: [env=acrobot]",
}

Labelled = list[tuple[str | None, list[Axis]]]


class Part(NamedTuple):
    """One sweep of one arm in one environment."""

    axes: list[Axis]
    arm: str | None = None
    environment: str | None = None
    definitions: tuple[tuple[str, str], ...] = ()
    """Each label, such as `arm huber`, with what it sets."""
    place: str | None = None
    """The line of the table that it comes from."""
    tuned: tuple[Axis, ...] = ()
    """Where it is one point of a search, the axes that were narrowed to it."""


def parts(composer: Composer, composed: Tree, command: list[Axis]) -> Iterator[Part]:
    """Of two settings of a key the later counts: environment, arm, sweep, command line.

    But nothing may change what an arm sets, or the key that names an environment.
    """
    picks = {axis.key: axis for axis in command if axis.key in LABEL_KEYS and not axis.overrides}
    given = [axis for axis in command if axis.key not in picks]
    arms, environments = (_labelled(composer, composed, key, picks.get(key)) for key in LABEL_KEYS)
    environments, given = _picked_by_env(environments, given)
    sweeps = preset_sweeps(composer, composed) or [[]]
    rows = _table(composer, composed, given, [axis for sweep in sweeps for axis in sweep])
    for (environment, task), (arm, treatment), swept, row in product(
        environments, arms, sweeps, rows
    ):
        sweep = swept + row.axes
        naming = [axis for axis in task if axis.key in ("env", "env.name", "env.id")]
        _refuse_relabelling("environments", environment, naming, [*treatment, *sweep, *given])
        _refuse_relabelling("arms", arm, treatment, [*sweep, *given])
        labels = ("arm", arm, treatment), ("environment", environment, task)
        definitions = tuple((f"{k} {name}", _definition(axes)) for k, name, axes in labels if name)
        yield Part(
            _layered(task, treatment, sweep, given), arm, environment, definitions, row.place
        )


def _table(
    composer: Composer, composed: Tree, given: list[Axis], swept: list[Axis]
) -> list[TableRow]:
    file = next((axis.values[0] for axis in given if axis.key == "table"), composed.get("table"))
    if file is None:
        return [TableRow([])]
    rows = table_rows(composer, str(file))
    columns = {axis.key for row in rows for axis in row.axes}
    others = {key for axis in (*given, *swept) for key in axis.settings}
    for column, other in product(sorted(columns), sorted(others)):
        if _overlap(column, other):
            raise UsageError(f"{other}: {file} sets {column}; set it in one place")
    return rows


def _definition(axes: list[Axis]) -> str:
    return " ".join(
        sorted(f"{axis.key}={spell(list(axis.values))}{sorted(axis.tags) or ''}" for axis in axes)
    )


def preset_sweeps(composer: Composer, composed: Tree) -> list[list[Axis]]:
    """Those under `sweeps`, each crossed with Hydra's own `hydra.sweeper.params`."""
    params = composed["hydra"]["sweeper"].get("params") or {}
    shared = [f"{key}={spell(v) if v is None else v}" for key, v in params.items()]
    lists = [overrides + shared for overrides in _lists(composed, "sweeps").values()]
    return [composer.parse(overrides) for overrides in lists or [shared] if lists or shared]


def _picked_by_env(environments: Labelled, given: list[Axis]) -> tuple[Labelled, list[Axis]]:
    """`env=acrobot` picks the environments that are set to it, if the preset has any."""

    def chosen(axes: list[Axis]) -> set[Any]:
        return {value for axis in axes if axis.key == "env" for value in axis.values}

    wanted = chosen(given)
    picked = [(name, task) for name, task in environments if chosen(task) & wanted]
    if wanted and wanted == {value for _, task in picked for value in chosen(task)}:
        return picked, [axis for axis in given if axis.key != "env"]
    return environments, given


def _labelled(composer: Composer, composed: Tree, key: str, pick: Axis | None) -> Labelled:
    lists = _lists(composed, key)
    for name in pick.values if pick else ():
        if not isinstance(name, str) or name not in lists:
            choices = f"choose from {', '.join(lists)}" if lists else "the preset names none"
            raise UsageError(f"{key}={spell(name)}: {choices}")
    names = [name for name in lists if not pick or name in pick.values]
    return [(name, composer.parse(lists[name])) for name in names] or [(None, [])]


def _lists(composed: Tree, key: str) -> dict[str, list[str]]:
    named = composed.get(key) or {}
    if not isinstance(named, dict) or not all(map(_is_list_of_text, named.values())):
        raise UsageError(f"{key}: give each {key[:-1]} a name and a list, such as {_EXAMPLES[key]}")
    return {name: _rejoin(items or []) for name, items in named.items()}


def _is_list_of_text(value: Any) -> bool:
    is_list = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
    return is_list or value is None


def _rejoin(items: list[Any]) -> list[str]:
    """YAML reads an unquoted `[tau=1,4]` as two items."""
    overrides: list[str] = []
    for item in items:
        text = "null" if item is None else str(item)
        if overrides and "=" not in text and not text.startswith("~"):
            overrides[-1] += f",{text}"
        else:
            overrides.append(text)
    return overrides


def _layered(*layers: list[Axis]) -> list[Axis]:
    axes: list[Axis] = []
    for layer in layers:
        replaced = {key for axis in layer for key in (axis.key, RIVALS.get(axis.key))}
        axes = [axis for axis in axes if axis.key not in replaced] + layer
    return axes


def _refuse_relabelling(kind: str, name: str | None, own: list[Axis], later: list[Axis]) -> None:
    kept, changed = ({key for axis in axes for key in axis.settings} for axes in (own, later))
    for key, other in product(sorted(kept), changed):
        if _overlap(key, other):
            raise UsageError(
                f"{key}: {kind}.{name} sets it, and would not be what its name says; "
                f"set it in one place, or run only some {kind} with {kind}=NAME"
            )


def _overlap(key: str, other: str) -> bool:
    """Whether one replaces the other, as `env.kwargs` does `env.kwargs.length`."""
    chosen = (f"{each}.name" if f"{each}.name" in FIELDS else each for each in (key, other))
    outer, inner = sorted(chosen, key=len)
    return f"{inner}.".startswith(f"{outer}.") or RIVALS.get(key) == other
