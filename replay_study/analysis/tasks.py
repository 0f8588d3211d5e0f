"""The parts of a study that cannot be ranked together."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from replay_study.config.keys import Tree, sort_key, spell
from replay_study.store.study import Study


class Task(NamedTuple):
    name: str
    study: Study
    is_current: bool
    """False for the runs of earlier code, which stay out of every aggregate."""


def split_tasks(study: Study) -> list[Task]:
    """By environment, its settings and its budget, and by the age of the code."""
    cells = study.runs.sort_values("stored_at").drop_duplicates("config_id", keep="last")
    cells = cells.set_index("config_id")
    ages = _code_ages(study, cells)
    labels = cells["environment"].astype(object).fillna("").to_dict()
    has_arm, numerics = cells["arm"].notna().to_dict(), cells["numerics"].to_dict()
    keys = [key for key in study.runs if key.startswith("env.") or key in ("steps", "episodes")]
    tasks: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for cell, config in study.configs.items():
        # A wrapper may change the rewards. Making it an arm says that it may be compared.
        facts = [None if key == "env.wrappers" and has_arm[cell] else config[key] for key in keys]
        name = labels[cell] or config["env.id"] or config["env"]
        tasks[name, config["env"], *facts, numerics[cell], ages[cell]].append(cell)

    def name_of(task: tuple[Any, ...]) -> str:
        namesakes = [other for other in tasks if other[0] == task[0]]
        facts = [f"{key.rpartition('.')[2]} = {{}}" for key in ("env", *keys)]
        words = [
            fact.replace("{}", spell(task[i]))
            for i, fact in enumerate([*facts, "numerics {}"], 1)
            if task[i] is not None and len({other[i] for other in namesakes}) > 1
        ]
        age = ["earlier code" + f" {task[-1]}" * (task[-1] > 1)] if task[-1] else []
        return ", ".join([task[0], *words, *age])

    declared, newest = list(cells["environment"].cat.categories), max(numerics.values())

    def is_current(task: tuple[Any, ...]) -> bool:
        return bool(task[-2:] == (newest, 0))

    def place(task: tuple[Any, ...]) -> tuple[Any, ...]:
        rank = declared.index(task[0]) if task[0] in declared else len(declared)
        return not is_current(task), rank, sort_key(task)

    return [
        Task(name_of(task), study.select({"config_id": tasks[task]}), is_current(task))
        for task in sorted(tasks, key=place)
    ]


def _code_ages(study: Study, cells: pd.DataFrame) -> dict[str, int]:
    """For each configuration, how often the user's code that it names has been edited since."""
    sources = cells["source"].to_dict()
    if len(set(sources.values())) == 1:
        return dict.fromkeys(sources, 0)
    named = {cell: frozenset(_files_named(config)) for cell, config in study.configs.items()}
    revisions: dict[frozenset[str], dict[str, Any]] = defaultdict(dict)
    for cell, stored_at in cells["stored_at"].items():  # Oldest first, so the last time stays.
        revisions[named[cell]][sources[cell]] = stored_at

    def age(names: frozenset[str], source: str) -> int:
        # An environment that was edited under one rule is out of date under another too.
        last = revisions[names][source]
        return max(
            sum(time > last for time in sorted(times.values())[1:])
            for others, times in revisions.items()
            if others <= names
        )

    ages = {
        (names, source): age(names, source) for names in revisions for source in revisions[names]
    }
    return {cell: ages[named[cell], source] for cell, source in sources.items()}


def _files_named(config: Tree) -> Iterator[str]:
    """The values that may name a user's code or data."""

    def texts(value: Any) -> Iterator[str]:
        if isinstance(value, tuple):
            for item in value:
                yield from texts(item)
        elif isinstance(value, str):
            yield value.partition("(")[0]  # Arguments name no code.

    for key, value in config.items():
        if key != "device":
            yield from (t for t in texts(value) if key == "env.id" or not set(t).isdisjoint(":./"))
