"""What an analysis hands to the figures and the report."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pandas as pd

from replay_study.statistics.intervals import Array

ENVIRONMENT = "environment"
"""The column that names the environment, in every table and chart of a report."""

Ties = dict[str, dict[Any, dict[str, Any]]]
"""For a key and its value, the values of other keys that only ever change with it."""


@dataclass
class Chart:
    """A figure, as a table and the parts that its columns play.

    Columns `low` and `high` bound `y`. `hue` and `panel` name columns that hold config values.
    Each environment has panels of its own.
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
    y_label: str | None = None
    """Where the column's name does not say enough."""
    is_extra: bool = False
    """A report of several environments leaves it out, to stay short."""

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
    is_fragile: bool = False
    """An interval behind it may cover less than it states."""
    lead: str = ""
    """The answer without its numbers, to be read first."""


@dataclass
class ReportSection:
    title: str
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


class Outline(NamedTuple):
    """Coarse curves of all of an environment's configurations, for a reader to choose among."""

    environment: str
    unit: str
    x: Array
    settings: pd.DataFrame
    mean: Array
    """(configurations, points)"""
    half_width: Array
    caption: str


@dataclass
class Report:
    introduction: str
    findings: list[Finding]
    cautions: list[str]
    """To be read before the findings."""
    limits: list[str]
    lead: Chart
    """The figure that stands beside the findings."""
    sections: list[ReportSection]
    outlines: list[Outline]
    settings: dict[str, dict[str, Any]]
    """Under a heading each: what all runs share, and what is each environment's or arm's own."""

    @property
    def charts(self) -> dict[str, Chart]:
        charts = [self.lead, *(chart for section in self.sections for chart in section.charts)]
        return {chart.name: chart for chart in charts}

    @property
    def tables(self) -> dict[str, Table]:
        return {table.name: table for section in self.sections for table in section.tables}
