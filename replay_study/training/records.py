"""What passes between planning, training and the store: a run, and its result."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from replay_study.config.schema import LogConfig, RunConfig

NUMERICS_VERSION = 1
"""Part of every run's identity. Raise it with any change that alters a result, however little."""


class Cell(NamedTuple):
    """One point of a grid, before seeds."""

    id: str
    config: RunConfig
    source: str
    """A hash of the user's own modules that the config names, if any."""
    registration: bytes | None = None
    """A pickled Gymnasium spec, for a worker in which the environment is not registered."""


class Run(NamedTuple):
    cell: Cell
    seed: int
    log: LogConfig

    @property
    def id(self) -> str:
        return f"{self.cell.id}-{self.seed}"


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
    network: bytes | None = None
    series: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Logs by episode, diagnostic reading and evaluation."""


class Result(NamedTuple):
    run: Run
    outcome: Outcome
