"""What an analysis hands to the figures and the report."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pandas as pd

Ties = dict[str, dict[Any, dict[str, Any]]]
"""For a key and its value, the values of other keys that only ever change with it."""

_NAMES = {
    "tau": "τ",
    "agent.gamma": "γ",
    "agent.hidden": "hidden layers",
    "agent.n_step": "n-step",
    "agent.reset.period": "reset period",
    "agent.bootstrap_on_truncation": "bootstrap on truncation",
    "optimizer.lr": "learning rate",
    "optimizer.schedule": "schedule",
    "replay.batch_size": "batch size",
    "replay.batch_growth": "batch growth",
    "replay.capacity": "capacity",
    "target": "target rule",
    "target.period": "target period",
    "target.unit": "target unit",
}


def key_name(key: str) -> str:
    return _NAMES.get(key, key)


@dataclass
class Chart:
    """A figure, as a table and the parts that its columns play.

    Columns `low` and `high` bound `y`. `hue` and `panel` name columns that hold config values,
    in the order in which they first appear.
    """

    name: str
    kind: Literal["bands", "points", "histograms", "heatmap", "bars", "cloud"]
    title: str
    caption: str
    """Says what each band or bar is, and its n."""
    table: pd.DataFrame
    x: str
    y: str
    hue: str | None = None
    panel: str | None = None
    tied: Ties = field(default_factory=dict)

    def setting(self, key: str, value: Any) -> dict[str, Any]:
        """A key's value, and those of the keys that change with it."""
        return {key: value, **self.tied.get(key, {}).get(value, {})}


class Table(NamedTuple):
    name: str
    caption: str
    frame: pd.DataFrame


class Finding(NamedTuple):
    text: str
    is_claim: bool = False
    """It says that settings differ, and so counts towards the rate of false findings."""


@dataclass
class Section:
    title: str
    findings: list[Finding] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    """Shown with the findings."""
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


class Part(NamedTuple):
    """The analysis of one task. Tasks are never pooled or compared."""

    name: str
    sections: list[Section]
