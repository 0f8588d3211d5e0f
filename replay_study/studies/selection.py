"""Pick a study's runs by conditions that are typed as a sweep's overrides are."""

import math
from typing import Any

import pandas as pd

from replay_study.config.keys import field_of, freeze, sort_key, spell
from replay_study.config.overrides import read_values
from replay_study.config.schema import RunConfig
from replay_study.config.validate import read_setting
from replay_study.messages.errors import UsageError
from replay_study.store.labels import LABELS, telling_columns
from replay_study.store.study import Study

_MOST_VALUES = 12


def select(study: Study, conditions: list[str]) -> Study:
    """Refuses conditions that match no run, stored or missing, and names the values there are."""
    for condition in conditions:
        key, _, text = condition.partition("=")
        key = key if key in study.runs else key.removesuffix(".name")
        if not text or key not in study.missing:
            raise UsageError(f"{condition}: should be KEY=VALUE, with a column of study.runs")
        present = list(dict.fromkeys(map(_plain, [*study.runs.get(key, ()), *study.missing[key]])))
        typed = _read(key, text, present)
        wanted = [value for value in present if any(_means(each, value) for each in typed)]
        if not wanted:
            values = ", ".join(map(spell, sorted(present, key=sort_key)[:_MOST_VALUES]))
            raise UsageError(f"{condition}: no run matches; {key} is {values or 'nothing'}")
        study = study.select({key: wanted})
    return study


def distinguishing(runs: pd.DataFrame) -> list[str]:
    """The labels and settings that tell these runs' configurations apart."""
    cells = runs.drop_duplicates("config_id")
    own = [key for key in cells if key.partition(".")[0] in (*RunConfig.model_fields, *LABELS)]
    rows = cells[own].to_dict("records")
    keys = telling_columns([{key: _plain(value) for key, value in row.items()} for row in rows])
    return [*keys, "age"] if cells["age"].any() else keys


def _read(key: str, text: str, present: list[Any]) -> list[Any]:
    """The values of a sweep. Labels, ids and other text that is no setting are read as names."""
    is_name = not field_of(key) and any(isinstance(value, str) for value in present)
    return [freeze(read_setting(key, value)) for value in read_values(f"{key}={text}", is_name)]


def _plain(value: Any) -> Any:
    return None if pd.isna(value) is True else getattr(value, "item", lambda: value)()


def _means(typed: Any, value: Any) -> bool:
    if isinstance(value, float) and isinstance(typed, int | float):
        return math.isclose(typed, value, rel_tol=1e-11)  # As far as `show` prints it.
    return bool(typed == value or (isinstance(value, str) and spell(typed) == value))
