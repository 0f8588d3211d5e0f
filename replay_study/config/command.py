"""The settings of a whole command: which seeds it runs, where, and into which study."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from replay_study.config.schema import (
    Count,
    Keywords,
    LogConfig,
    Positive,
    Section,
    Text,
    Whole,
    key,
)

_FEWEST_SEEDS = 10
"""With fewer, intervals are fragile and nothing is called equivalent."""


def _rising(rounds: tuple[int, ...]) -> tuple[int, ...]:
    if len(rounds) < 2 or rounds[0] < _FEWEST_SEEDS or any(a >= b for a, b in pairwise(rounds)):
        raise ValueError(
            f"should be rising seed counts from {_FEWEST_SEEDS} up, such as [10,20,40]"
        )
    return rounds


Rounds = Annotated[tuple[Count, ...], AfterValidator(_rising)]


class ExecutorConfig(Section):
    name: Literal["local", "ray", "slurm"] = key("Where runs are trained")
    address: Text | None = key("A Ray cluster; null starts a local one", default=None)
    patience: Positive | None = key("Seconds to wait while a cluster has no CPU", default=None)
    task_minutes: Positive | None = key("Estimated work packed into a Slurm task", default=None)
    wait: bool | None = key("False submits to Slurm and returns at once", default=None)
    kwargs: Keywords = key("Passed to submitit's `SlurmExecutor`", default={})


class CommandConfig(Section):
    """What a command does with its runs."""

    seed: Whole | None = key("The seed of every random stream", default=None)
    seeds: Count | None = key("Run seeds 0 to N - 1, in place of `seed`", default=None)
    rounds: Rounds | None = key("Seed counts at which to stop where all is decided", default=None)
    points: Annotated[Count, Field(ge=2)] | None = key(
        "The size of a search over tuned keys; null is 32", default=None
    )
    tune_across: tuple[Text, ...] = key("Compared keys whose values share one winner", default=())
    table: Text | None = key("A CSV file with a configuration in each row", default=None)
    study: Text | None = key("The study's name; null derives it from the command", default=None)
    store: Text = key("The folder that holds studies")
    workers: Annotated[Count, Field(le=10**5)] | None = key("Runs at a time; null is one per core")
    checkpoint_seconds: Positive | None = key("Time between a run's checkpoints; null is never")
    dry_run: bool = key("Validate and describe the grid, and run nothing")
    draw: bool = key("Draw the report after a tenth of the runs, and at the end", default=False)
    executor: ExecutorConfig
    log: LogConfig
