"""Hand a command to Hydra itself: for help and listings, or for a launcher or sweeper."""

import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig

from replay_study.command.display import Grid, say, summarise
from replay_study.command.sweep import run_job, sweep
from replay_study.config.compose import CONF, Axis, Composer
from replay_study.config.grid import base_block, compose
from replay_study.config.keys import Tree
from replay_study.config.validate import validate_command
from replay_study.execution.interrupts import interruptible
from replay_study.messages.errors import UsageError
from replay_study.planning.naming import study_path
from replay_study.planning.plan import base_tree, make_plan
from replay_study.store.index import read_index
from replay_study.store.writer import open_for_writing

_HONOURED = (
    "hydra.searchpath",
    "hydra.mode",
    "hydra.sweeper.params",
    "hydra/sweeper",
    "hydra/launcher",
)


def plugins_in(composed: Tree) -> list[str]:
    """Which of the launcher and the sweeper are not Hydra's basic ones."""
    targets = {role: composed["hydra"][role]["_target_"] for role in ("launcher", "sweeper")}
    return [role for role, target in targets.items() if not target.startswith("hydra._internal.")]


def refuse_hydra_settings(axes: list[Axis]) -> None:
    """Without a plugin, Hydra launches nothing and writes nothing."""
    for axis in axes:
        if axis.key.startswith(("hydra.", "hydra/")) and not axis.key.startswith(_HONOURED):
            raise UsageError(f"{axis.key}: has no effect here; results go to store= and study=")


def call_hydra(arguments: Sequence[str], job: Callable[[Any], Any] = print) -> None:
    def task(config: Any) -> Any:
        return job(config)

    before, sys.argv = sys.argv, ["replay_study", *arguments]
    try:
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    finally:
        sys.argv = before


def sweep_with_plugins(
    composer: Composer, overrides: list[str], flags: list[str], arguments: list[str]
) -> tuple[Path, int]:
    """Hydra makes the jobs, and each stores its runs in the study that this process holds."""
    axes = composer.parse(overrides)
    composed = compose(composer, axes)
    plugins = plugins_in(composed)
    chosen = f"hydra/{plugins[0]}"
    command = validate_command(next(base_block(composer, axes).trees()))
    if composed.get("sweeps"):
        raise UsageError(f"{chosen}: cannot run a preset's union of sweeps; use executor= instead")
    if command.executor.name != "local" and "launcher" in plugins:
        raise UsageError(f"give hydra/launcher or executor={command.executor.name}, not both")
    plan = None if "sweeper" in plugins else make_plan(composer, axes)
    if command.dry_run:
        if plan is None:
            raise UsageError(f"dry_run=true: {chosen} picks its runs as it goes")
        return plan.path, sweep(plan, arguments)

    path = study_path(command, composer, axes)
    folder = str(path.resolve() / "hydra").replace("\\", "\\\\").replace("'", "\\'")
    extra = {"hydra.sweep.dir": f"'{folder}'", "hydra.output_subdir": "null"}
    if "direction" in composed["hydra"]["sweeper"]:
        extra["hydra.sweeper.direction"] = "maximize"  # Optuna would look for the worst.
    given = {axis.key for axis in axes}
    defaults = [f"{key}={value}" for key, value in extra.items() if key not in given]
    config_dir = composer.config_dir and str(Path(composer.config_dir).resolve())
    job = _Job(config_dir, composer.config_name, path.resolve(), "launcher" in plugins)
    failed = 0
    with interruptible(), open_for_writing(path, base_tree(composer, axes), arguments, say):
        try:
            call_hydra([*flags, "--multirun", *overrides, *defaults], job)
        except SystemExit:  # Hydra has printed the cause.
            failed = 1
    print(summarise(plan, Grid(plan)) if plan else f"Results are in {path}.")
    return path, failed


@dataclass
class _Job:
    config_dir: str | None
    config_name: str | None
    study: Path
    is_launched: bool

    def __call__(self, _config: Any) -> float:
        """Returns the mean performance of the job's seeds."""
        composer = Composer(self.config_dir, self.config_name)
        axes = composer.parse(list(HydraConfig.get().overrides.task))
        plan = make_plan(composer, axes, with_sweeps=False)
        plan.path = self.study
        if run_job(plan, self.is_launched):
            raise UsageError("a run failed; see study.runs.error. The same command retries.")
        (entry,) = plan.entries
        runs = read_index(plan.path, ["performance"]).runs
        scores = dict(zip(runs["run_id"].to_pylist(), runs["performance"].to_pylist(), strict=True))
        return statistics.fmean(scores[f"{entry.cell.id}-{seed}"] for seed in entry.seeds)
