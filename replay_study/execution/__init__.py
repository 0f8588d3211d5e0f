"""Executors. Each turns a backlog into a stream of events, and cleans up when it is closed."""

from importlib import import_module
from importlib.util import find_spec

from replay_study.config.command import ExecutorConfig
from replay_study.execution.attempt import Events
from replay_study.messages.errors import UsageError
from replay_study.planning.backlog import Backlog

_LIBRARIES = {"ray": "ray", "slurm": "submitit"}


def check_installed(executor: ExecutorConfig) -> None:
    library = _LIBRARIES.get(executor.name)
    if library and find_spec(library) is None:
        raise UsageError(f"executor={executor.name}: needs `pip install {library}`")


def execute(backlog: Backlog, workers: int) -> Events:
    """Yields a result for each run, progress where it is known, and None while it waits."""
    module = import_module(f"{__name__}.{backlog.plan.command.executor.name}")
    events: Events = module.execute(backlog, workers)
    return events
