"""Hand a command to Hydra itself: for a launcher or a sweeper."""

import statistics
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString

from replay_study.command.display import Grid, summarise
from replay_study.command.search import RESULTS, check_search, winner
from replay_study.command.sweep import run_job, sweep
from replay_study.config.command import CommandConfig
from replay_study.config.compose import Composer
from replay_study.config.grid import base_block, compose, each_choice
from replay_study.config.hydra_internals import application, is_basic
from replay_study.config.keys import Tree, get
from replay_study.config.overrides import Axis
from replay_study.config.presets import PRESET_KEYS, parts
from replay_study.config.validate import validate_command
from replay_study.execution.interrupts import interruptible
from replay_study.messages.console import say
from replay_study.messages.errors import UsageError
from replay_study.messages.wording import count
from replay_study.planning.naming import study_path
from replay_study.planning.plan import base_tree, make_plan
from replay_study.store.ages import current_runs
from replay_study.store.writer import open_for_writing
from replay_study.usercode.blame import describe_error

_OUTPUTS = ("hydra.run.", "hydra.sweep.dir", "hydra.output_subdir")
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
    command = validate_command(next(base_block(composer, axes).trees()))
    _refuse_what_plugins_cannot_do(composer, axes, command)
    (whole,) = parts(composer, composed, axes)  # With `hydra.sweeper.params`.
    if "sweeper" in plugins:
        check_search(composer, whole.axes)
        plan, overrides = None, [axis.text for axis in whole.axes]
    else:
        plan, overrides = make_plan(composer, axes), list(map(_spelled_out, whole.axes))
        if plan.contests:
            raise UsageError("hydra/launcher: cannot run a search; use executor= instead")
        if command.dry_run:
            return plan.path, sweep(plan, arguments)

    path = study_path(command, composer, axes)
    folder = path.resolve() / "hydra"
    with interruptible(), open_for_writing(path, base_tree(composer, axes), arguments, say):
        folder.mkdir(exist_ok=True)
        (folder / RESULTS).unlink(missing_ok=True)
        faults = _run_jobs(composer, overrides, folder, "launcher" in plugins)
    print(summarise(plan, Grid(plan)) if plan else f"{winner(folder)}Results are in {path}.")
    for fault, jobs in faults.items():
        say(f"{count(jobs, 'job')} failed: {fault}")
    return path, faults.total()


def _refuse_what_plugins_cannot_do(
    composer: Composer, axes: list[Axis], command: CommandConfig
) -> None:
    composed = compose(composer, axes)
    plugins = plugins_in(composed)
    chosen = f"hydra/{plugins[0]}"
    presets = (compose(composer, narrowed) for narrowed in each_choice(axes))
    if any(preset.get(key) for preset in presets for key in PRESET_KEYS):
        raise UsageError(f"{chosen}: cannot run a preset's sweeps or arms; use executor= instead")
    if command.rounds or command.table or command.draw or command.executor.wait is False:
        raise UsageError(f"{chosen}: does not go with rounds, table, draw or executor.wait=false")
    if command.executor.name != "local" and "launcher" in plugins:
        raise UsageError(f"give hydra/launcher or executor={command.executor.name}, not both")
    if command.dry_run and "sweeper" in plugins:
        raise UsageError("dry_run=true: hydra/sweeper picks its runs as it goes")
    if get(composed, "hydra.job.chdir"):
        raise UsageError("hydra.job.chdir: a job would not find your modules and files")
    if isinstance(get(composed, "hydra.sweeper.direction"), list):
        raise UsageError("hydra.sweeper.direction: a job returns one number; give one direction")
    refuse_hydra_settings([axis for axis in axes if axis.key.startswith(_OUTPUTS)])


def _spelled_out(axis: Axis) -> str:
    """An override with its fractions listed, since Hydra's ranges drift."""
    is_fractional = axis.overrides is None and all(type(value) is float for value in axis.values)
    return f"++{axis.key}={','.join(map(repr, axis.values))}" if is_fractional else axis.text


def _run_jobs(
    composer: Composer, overrides: list[str], folder: Path, is_launched: bool
) -> Counter[str]:
    """Returns why jobs failed. They leave that in files, since a sweeper keeps it to itself."""
    settings = [
        f"hydra.sweep.dir={QuotedString(str(folder), Quote.single).with_quotes()}",
        "hydra.output_subdir=null",
        "hydra.mode=MULTIRUN",
        "++hydra.sweeper.params=null",  # They are among the overrides.
    ]
    with TemporaryDirectory(dir=folder) as shared, application(composer.loader) as hydra:
        configs = composer.config_dir, composer.config_name
        job, stop = _Job(*configs, folder.parent, Path(shared), is_launched), None
        try:
            hydra.multirun(composer.primary, job, overrides + settings)
        except Exception as error:
            stop = error
        faults = Counter(file.read_text("utf-8") for file in job.shared.glob("*.fault"))
    if stop and not faults:
        raise UsageError(f"Hydra's plugin stopped: {describe_error(stop)}") from stop
    return faults


@dataclass
class _Job:
    config_dir: str | None
    config_name: str | None
    study: Path
    shared: Path
    """A folder for the jobs of one command."""
    is_launched: bool

    def __call__(self, _config: Any) -> float:
        """Returns the mean performance of the job's seeds."""
        try:
            return self._train(list(HydraConfig.get().overrides.task))
        except Exception as error:
            fault = str(error) if isinstance(error, UsageError) else describe_error(error)
            (self.shared / f"{uuid.uuid4()}.fault").write_text(fault, "utf-8")
            raise

    def _train(self, overrides: list[str]) -> float:
        composer = Composer(self.config_dir, self.config_name)
        plan = make_plan(composer, composer.parse(overrides), with_preset=False)
        plan.path = self.study
        (entry,) = plan.entries
        ids = {f"{entry.cell.id}-{seed}" for seed in entry.seeds}
        with FileLock(self.shared / f"{min(ids)}.lock"):  # Two jobs may come to the same runs.
            run_job(plan, self.is_launched)
        stored = current_runs(plan.path, ["performance", "error"]).to_pylist()
        runs = [run for run in stored if run["run_id"] in ids]
        if errors := [run["error"] for run in runs if run["error"]]:
            raise UsageError(errors[0])
        return statistics.fmean(run["performance"] for run in runs)
