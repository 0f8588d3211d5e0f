"""What passes between planning, training and the store: a run, and its result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.usercode.code import NO_CODE, Code


class Cell(NamedTuple):
    """One point of a grid, before seeds."""

    id: str
    config: RunConfig
    source: str
    """A hash of the user's code, data and packages that the config leads to, if any."""
    code: Code = NO_CODE
    """Those themselves, and the log's metrics."""
    packages: tuple[str, ...] = ()
    """The installed distributions that supply the user's parts, or that their code imports."""
    repeatable: bool = True
    """Whether one seed gives one trajectory of its environment."""


class Planned(NamedTuple):
    """The runs of a cell that a command asks for. Labels are no part of an id."""

    cell: Cell
    seeds: Sequence[int]
    arm: str | None = None
    environment: str | None = None


class Run(NamedTuple):
    cell: Cell
    seed: int
    log: LogConfig
    metric_sources: tuple[str, ...] = ()
    """A hash of the user's code behind each of the log's metrics."""

    @property
    def id(self) -> str:
        return f"{self.cell.id}-{self.seed}"


def outputs_text(log: LogConfig, metric_sources: Sequence[str]) -> str:
    """What the store's `log` column says of a run that was asked for these outputs."""
    outputs = log.model_dump(mode="json", exclude_defaults=True)
    for metric, source in zip(outputs.get("metrics", ()), metric_sources, strict=False):
        metric["source"] = source
    return json.dumps(outputs, separators=(",", ":"))


@dataclass
class Outcome:
    """What training produced. The fields are columns of the store."""

    status: Literal["completed", "diverged", "failed"]
    performance: float | None = None
    final_performance: float | None = None
    updates: int = 0
    samples: int = 0
    refreshes: int = 0
    diverged_at: int | None = None
    seconds: float = 0.0
    error: str | None = None
    versions: str | None = None
    """Of the packages that it used, where it was trained, as JSON."""
    network: bytes | None = None
    series: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Any number named `episode_*`, `diagnostic_*` or `evaluation_*`. Those of a kind align."""


class Result(NamedTuple):
    run: Run
    outcome: Outcome
