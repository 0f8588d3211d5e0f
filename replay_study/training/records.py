"""What passes between planning, training and the store: a run, and its result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.training.numerics import EVALUATION_VERSION
from replay_study.usercode.code import NO_CODE, Code
from replay_study.usercode.inputs import Inputs, digest

SEARCH_SEED = 1_000_000_000
"""The first seed of a search. Its winners then run on lower ones, as any other runs do."""
OUTPUTS = {
    "diagnostic_": ("diagnostics_every", "metrics"),
    "evaluation_": (
        "evaluate_every",
        "evaluation_episodes",
        "evaluation_epsilon",
        "evaluation_version",
    ),
    "network": ("save_network",),
}
"""How the columns of each optional output start, and its keys, of which the first turns it on."""


class Cell(NamedTuple):
    """One point of a grid, before seeds."""

    id: str
    config: RunConfig
    source: str
    """A hash of the user's code and packages that the config leads to, if any."""
    code: Code = NO_CODE
    """Those themselves, and the log's metrics."""
    packages: tuple[str, ...] = ()
    """The installed distributions that supply the user's parts, or that their code imports."""
    repeatable: bool = True
    """Whether one seed gives one trajectory of its environment."""
    inputs: Inputs = {}  # noqa: RUF012
    """The parts of `source`, each by its name."""


class Planned(NamedTuple):
    """The runs of a cell that a command asks for. Labels are no part of an id."""

    cell: Cell
    seeds: Sequence[int]
    arm: str | None = None
    environment: str | None = None
    definitions: Inputs = {}  # noqa: RUF012
    """A hash of the overrides behind each label, such as `arm huber`."""
    read: Inputs = {}  # noqa: RUF012
    """By its trial."""
    outputs: str = "{}"
    search: dict[str, Any] | None = None
    """The fields of its `Point`, if it is one."""


class Run(NamedTuple):
    cell: Cell
    seed: int
    log: LogConfig
    metric_sources: tuple[str, ...] = ()
    """A hash of the user's code behind each of the log's metrics."""

    @property
    def id(self) -> str:
        """As it was planned. What it reads may yet give it another in the store."""
        return f"{self.cell.id}-{self.seed}"


def outputs_text(log: LogConfig, metric_sources: Sequence[str]) -> str:
    """What the store's `log` column says of a run that was asked for these outputs."""
    outputs = log.model_dump(mode="json", exclude_defaults=True)
    for metric, source in zip(outputs.get("metrics", ()), metric_sources, strict=False):
        metric["source"] = source
    if log.evaluate_every:
        outputs["evaluation_version"] = EVALUATION_VERSION
    return json.dumps(outputs, separators=(",", ":"))


def serves(asked: str, stored: str | None) -> bool:
    """Whether a run with `stored` in its `log` column has the outputs that are asked for."""
    return stored is not None and all(
        covers(held, wanted)
        for held, wanted in zip(outputs_in(stored), outputs_in(asked), strict=True)
    )


def outputs_in(log: str) -> list[dict[str, Any]]:
    """The settings of each of `OUTPUTS`, from a `log` column. They are empty where it is off."""
    settings = json.loads(log)
    return [
        {key: settings[key] for key in keys if key in settings and keys[0] in settings}
        for keys in OUTPUTS.values()
    ]


def covers(held: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Whether one output's settings give all that the other's do. Finer readings give coarser."""

    def gives(key: str) -> bool:
        if key.endswith("_every"):
            return key in held and wanted[key] % held[key] == 0
        if key == "metrics":
            return all(metric in held.get(key, ()) for metric in wanted.get(key, ()))
        return held.get(key) == wanted.get(key)

    return not wanted or all(map(gives, wanted.keys() | held.keys()))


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
    inputs: Inputs = field(default_factory=dict)
    """The files and variables that it read."""


class Result(NamedTuple):
    run: Run
    outcome: Outcome

    @property
    def config_id(self) -> str:
        planned, read = self.run.cell.id, self.outcome.inputs
        return digest(json.dumps([planned, read], sort_keys=True)) if read else planned
