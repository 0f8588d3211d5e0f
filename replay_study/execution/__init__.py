"""Executors. Each turns a backlog into a stream of events, and cleans up when it is closed."""

from importlib import import_module
from importlib.util import find_spec

from replay_study.config.command import ExecutorConfig
from replay_study.execution.events import Events
from replay_study.messages.errors import UsageError
from replay_study.planning.backlog import Backlog
from replay_study.store.checkpoints import Checkpoints

_LIBRARIES = {"ray": "ray", "slurm": "submitit"}


def check_installed(executor: ExecutorConfig) -> None:
    library = _LIBRARIES.get(executor.name)
    if library and find_spec(library) is None:
        raise UsageError(f"executor={executor.name}: needs `pip install {library}`")


def execute(backlog: Backlog, workers: int) -> Events:
    """`workers` are those of this machine."""
    seconds = backlog.plan.command.checkpoint_seconds
    checkpoints = Checkpoints(backlog.plan.path.resolve(), seconds) if seconds else None
    module = import_module(f"{__name__}.{backlog.plan.command.executor.name}")
    events: Events = module.execute(backlog, workers, checkpoints)
    return events
