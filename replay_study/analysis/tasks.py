"""The parts of a study that cannot be ranked together."""

from collections import defaultdict
from typing import Any, NamedTuple

from replay_study.config.keys import sort_key, spell
from replay_study.store.labels import defines_task
from replay_study.store.study import Study


class Task(NamedTuple):
    name: str
    study: Study
    is_current: bool
    """False for the runs of earlier code or data, which stay out of every aggregate."""


def split_tasks(study: Study) -> list[Task]:
    """By environment, its settings and its budget, and by the age of the runs' inputs."""
    cells = study.runs.drop_duplicates("config_id").set_index("config_id")
    labels, ages = cells["environment"].astype(object).fillna("").to_dict(), cells["age"].to_dict()
    keys = list(filter(defines_task, study.runs))
    tasks: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for cell, config in study.configs.items():
        name = labels[cell] or config["env.id"] or config["env"]
        tasks[name, *(config[key] for key in keys), ages[cell]].append(cell)

    def name_of(task: tuple[Any, ...]) -> str:
        namesakes, age = [other for other in tasks if other[0] == task[0]], task[-1]
        words = [
            f"{key.rpartition('.')[2]} = {spell(task[i])}"
            for i, key in enumerate(keys, 1)
            if task[i] is not None and len({other[i] for other in namesakes}) > 1
        ]
        if age:
            words.append(f"earlier code {age}" if age > 1 else "earlier code")
        return ", ".join([task[0], *words])

    declared = list(cells["environment"].cat.categories)

    def place(task: tuple[Any, ...]) -> tuple[Any, ...]:
        rank = declared.index(task[0]) if task[0] in declared else len(declared)
        return task[-1] > 0, rank, sort_key(task)

    return [
        Task(name_of(task), study.select({"config_id": tasks[task]}), task[-1] == 0)
        for task in sorted(tasks, key=place)
    ]
