"""Pack runs into a job array, and ask for the time, memory and GPU that they need."""

import math
import os
import shlex
from collections.abc import Iterator
from typing import Any

import submitit

from replay_study.execution.slurm.queue import job_name, without_filters
from replay_study.execution.slurm.task import train_pack
from replay_study.execution.variables import variables_set_to, worker_variables
from replay_study.messages.errors import UsageError
from replay_study.planning.backlog import Backlog
from replay_study.store.checkpoints import Checkpoints
from replay_study.training.records import Run

MAX_TASKS = 1000
"""Slurm's default `MaxArraySize` is 1001."""
TIME_MARGIN, MEMORY_MARGIN = 4, 1.25
_SPARE_MINUTES, _SPARE_MEGABYTES = 10, 512
_LEAST_MINUTES = 60
"""Slurm may cut a longer limit down to this, to fit a partition, if the runs save themselves."""
_WARNING_SECONDS = 90
"""Before the time limit. Slurm may send the warning up to a minute sooner."""
_USERS_OWN = ("SBATCH_", "SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_UMASK")
"""Variables that say how to reach the cluster and how to submit, and that describe no job."""


def submit(
    backlog: Backlog, runs: list[Run], checkpoints: Checkpoints | None, too_short: int | None
) -> Iterator[dict[str, list[str]]]:
    """An array for the CPU's runs and one for the GPU's. Yields the runs of each one's tasks.

    `too_short` is the seconds in which an earlier task got nowhere.
    """
    study, executor = backlog.plan.path.resolve(), backlog.plan.command.executor
    for has_gpu in (False, True):
        if own := [run for run in runs if run.cell.config.device.startswith("cuda") == has_gpu]:
            total = math.fsum(map(backlog.seconds_of, own))
            seconds = max(60 * (executor.task_minutes or 0), total / (MAX_TASKS - 1))
            packs = list(backlog.packs(seconds, own))
            options = _options(backlog, packs, has_gpu, too_short)
            try:
                with variables_set_to(_variables_for_sbatch()):
                    slurm = submitit.SlurmExecutor(str(study / "slurm" / "%j"))
                    slurm.update_parameters(**options, job_name=job_name(study))
                    arguments = ([argument] * len(packs) for argument in (study, checkpoints))
                    jobs = slurm.map_array(train_pack, packs, *arguments)
            except (ValueError, submitit.core.utils.FailedJobError) as error:
                raise UsageError(f"executor=slurm: {str(error).strip().splitlines()[0]}") from error
            yield {job.job_id: [r.id for r in pack] for job, pack in zip(jobs, packs, strict=True)}


def _variables_for_sbatch() -> dict[str, str]:
    """Inside an allocation, a task would inherit that job's ids and resources as its own."""
    variables = without_filters()
    if "SLURM_JOB_ID" not in variables:
        return variables
    with submitit.helpers.clean_env():
        clean = set(os.environ)
    return {k: v for k, v in variables.items() if k in clean or k.startswith(_USERS_OWN)}


def _options(
    backlog: Backlog, packs: list[list[Run]], has_gpu: bool, too_short: int | None
) -> dict[str, Any]:
    command = backlog.plan.command
    given: dict[str, Any] = command.executor.kwargs
    if "job_name" in given:
        raise UsageError("executor.kwargs.job_name: the name is how a study finds its tasks")
    longest = max(math.fsum(map(backlog.seconds_of, pack)) for pack in packs)
    minutes = given.get("time") or math.ceil(_SPARE_MINUTES + TIME_MARGIN * longest / 60)
    sbatch: dict[str, Any] = {"requeue": True}
    if too_short is not None:
        doubled = math.ceil(2 * (too_short + _WARNING_SECONDS + 60) / 60)
        minutes = max(doubled, minutes) if isinstance(minutes, int) else doubled
    elif command.checkpoint_seconds and "time" not in given and minutes > _LEAST_MINUTES:
        sbatch["time_min"] = _LEAST_MINUTES
    options: dict[str, Any] = {
        "cpus_per_task": 1,
        "array_parallelism": command.workers or len(packs),
        "signal_delay_s": min(_WARNING_SECONDS, 15 * minutes if isinstance(minutes, int) else 1e9),
    }
    if not any(key.startswith("mem") for key in given):
        needs = backlog.needs(run.cell for pack in packs for run in pack)
        megabytes = _SPARE_MEGABYTES + MEMORY_MARGIN * (needs.memory + needs.footprint) / 2**20
        options["mem"] = f"{math.ceil(megabytes)}M"
    if has_gpu and not any(key.startswith(("gres", "gpus", "num_gpus")) for key in given):
        options["gres"] = "gpu:1"
    exports = [f"export {key}={shlex.quote(value)}" for key, value in worker_variables().items()]
    setup = given.get("setup", [])
    return options | {
        **given,
        "time": minutes,
        "setup": [*exports, *([setup] if isinstance(setup, str) else setup)],
        "additional_parameters": sbatch | given.get("additional_parameters", {}),
    }
