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
    remarks: list[str]
    """The caption's sentences. They say what each band or bar is, and its n."""
    table: pd.DataFrame
    x: str
    y: str
    hue: str | None = None
    panel: str | None = None
    tied: Ties = field(default_factory=dict)
    hues: list[Any] = field(default_factory=list)
    """Every value of the hue in the report, so that each has one colour in all its figures."""
    y_label: str | None = None
    """Where the column's name does not say enough."""
    is_extra: bool = False
    """A report of several environments leaves it out, to stay short."""

    @property
    def caption(self) -> str:
        return " ".join(self.remarks)

    def setting(self, key: str, value: Any) -> dict[str, Any]:
        """A key's value, and those of the keys that change with it."""
        return {key: value, **self.tied.get(key, {}).get(value, {})}


class Table(NamedTuple):
    name: str
    remarks: list[str]
    frame: pd.DataFrame
    """The columns that say what a row is come first, and hold objects. The result follows."""


class Finding(NamedTuple):
    text: str
    is_claim: bool = False
    """It says that settings differ, and so counts towards the rate of false findings."""
    is_fragile: bool = False
    """An interval behind it may cover less than it states."""
    lead: str = ""
    """The answer without its numbers, to be read first."""
    parts: tuple["Finding", ...] = ()
    """Each environment's own answer, led by its name."""


class Caution(NamedTuple):
    text: str
    table: str = ""
    filter: str = ""
    """Picks the rows of that table that it is about."""


@dataclass
class ReportSection:
    title: str
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


class Outline(NamedTuple):
    """One series on one environment, coarsely, for all its configurations."""

    environment: str
    series: str
    label: str
    unit: str
    x: Array
    rows: list[int]
    """Where its configurations are in the chooser's table."""
    bands: Array
    """(mean, low and high; configurations; points)"""
    remarks: list[str]


class Chooser(NamedTuple):
    """Every setting, with its score on each environment, and all the curves to choose among."""

    settings: pd.DataFrame
    scores: pd.DataFrame
    chosen: list[int]
    outlines: list[Outline]


@dataclass
class Report:
    introduction: str
    findings: list[Finding]
    cautions: list[Caution]
    """To be read before the findings."""
    limits: list[str]
    lead: Chart
    """The figure that stands beside the findings."""
    sections: list[ReportSection]
    chooser: Chooser
    settings: dict[str, dict[str, Any]]
    """Under a heading each: what all runs share, and what is each environment's or arm's own."""

    @property
    def charts(self) -> dict[str, Chart]:
        charts = [self.lead, *(chart for section in self.sections for chart in section.charts)]
        return {chart.name: chart for chart in charts}

    @property
    def tables(self) -> dict[str, Table]:
        return {table.name: table for section in self.sections for table in section.tables}
