"""The settings of a whole command: which seeds it runs, where, and into which study."""

from typing import Annotated, Literal

from pydantic import Field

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
    rounds: tuple[Count, ...] | None = key("Run until decided, at these seed counts", default=None)
    study: Text | None = key("The study's name; null derives it from the command", default=None)
    store: Text = key("The folder that holds studies")
    workers: Annotated[Count, Field(le=10**5)] | None = key("Runs at a time; null is one per core")
    checkpoint_seconds: Positive | None = key("Time between a run's checkpoints; null is never")
    dry_run: bool = key("Validate and describe the grid, and run nothing")
    draw: bool = key("Draw the report after a tenth of the runs, and at the end", default=False)
    executor: ExecutorConfig
    log: LogConfig
