"""Hand a command to Hydra itself: for a launcher or a sweeper."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from replay_study.command.display import Grid, summarise
from replay_study.command.sweep import run_job, sweep
from replay_study.config.compose import Composer
from replay_study.config.grid import base_block, compose
from replay_study.config.hydra_internals import application, is_basic, run_and_report
from replay_study.config.keys import Tree
from replay_study.config.overrides import Axis
from replay_study.config.presets import PRESET_KEYS, parts
from replay_study.config.validate import validate_command
from replay_study.execution.interrupts import interruptible
from replay_study.messages.console import say
from replay_study.messages.errors import UsageError
from replay_study.planning.naming import study_path
from replay_study.planning.plan import base_tree, make_plan
from replay_study.store.ages import current_runs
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
    return [role for role in ("launcher", "sweeper") if not is_basic(composed["hydra"][role])]


def refuse_hydra_settings(axes: list[Axis]) -> None:
    """Without a plugin, Hydra launches nothing and writes nothing."""
    for axis in axes:
        if axis.key.startswith(("hydra.", "hydra/")) and not axis.key.startswith(_HONOURED):
            raise UsageError(f"{axis.key}: has no effect here; results go to store= and study=")


def sweep_with_plugins(
    composer: Composer, axes: list[Axis], arguments: list[str]
) -> tuple[Path, int]:
    """Hydra makes the jobs, and each stores its runs in the study that this process holds."""
    composed = compose(composer, axes)
    plugins = plugins_in(composed)
    chosen = f"hydra/{plugins[0]}"
    command = validate_command(next(base_block(composer, axes).trees()))
    if any(composed.get(key) for key in PRESET_KEYS):
        raise UsageError(f"{chosen}: cannot run a preset's sweeps or arms; use executor= instead")
    if command.rounds or command.draw or command.executor.wait is False:
        raise UsageError(f"{chosen}: does not go with rounds, draw or executor.wait=false")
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
    extra["hydra.mode"] = "MULTIRUN"
    given = {axis.key for axis in axes}
    defaults = [f"{key}={value}" for key, value in extra.items() if key not in given]
    overrides = [axis.text for axis in axes] if plan is None else _spelled_out(composer, axes)
    job = _Job(composer.config_dir, composer.config_name, path.resolve(), "launcher" in plugins)
    failed = 0
    with interruptible(), open_for_writing(path, base_tree(composer, axes), arguments, say):
        try:
            with application(composer.loader) as hydra:
                run_and_report(lambda: hydra.multirun(composer.primary, job, overrides + defaults))
        except SystemExit:  # Hydra has printed the cause.
            failed = 1
    print(summarise(plan, Grid(plan)) if plan else f"Results are in {path}.")
    return path, failed


def _spelled_out(composer: Composer, axes: list[Axis]) -> list[str]:
    """The plan's overrides, with fractions listed, since Hydra's ranges drift."""
    (part,) = parts(composer, compose(composer, axes), axes)
    return [
        f"++{axis.key}={','.join(map(repr, axis.values))}"
        if axis.overrides is None and all(type(value) is float for value in axis.values)
        else axis.text
        for axis in part.axes
    ]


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
        plan = make_plan(composer, axes, with_preset=False)
        plan.path = self.study
        if run_job(plan, self.is_launched):
            raise UsageError("a run failed; see study.runs.error. The same command retries.")
        (entry,) = plan.entries
        runs = current_runs(plan.path)
        scores = dict(zip(runs["run_id"].to_pylist(), runs["performance"].to_pylist(), strict=True))
        return statistics.fmean(scores[f"{entry.cell.id}-{seed}"] for seed in entry.seeds)
