"""Train on Ray. Code goes out and results come back through Ray, so no file system is shared."""

import logging
import math
import os
import site
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray.exceptions import RayError

from replay_study.execution.attempt import attempt
from replay_study.execution.events import ONE_THREAD, TICK_SECONDS, Events, failure
from replay_study.messages.errors import UsageError
from replay_study.planning.backlog import Backlog
from replay_study.planning.plan import Plan
from replay_study.training.records import Outcome, Result, Run
from replay_study.usercode.sources import user_sources

PACK_SECONDS = 1.0
RETRIES = 3


def _train_pack(runs: list[Run]) -> list[Outcome]:
    return [event.outcome for event in attempt(runs) if isinstance(event, Result)]


def execute(backlog: Backlog, workers: int, _checkpoints: object) -> Events:
    plan = backlog.plan
    patience = plan.command.executor.patience or math.inf
    with _connected(plan, workers):
        train_pack = ray.remote(_train_pack)
        packs = deque(backlog.packs(min(PACK_SECONDS, backlog.seconds / max(_cpus(), 1) / 4)))
        running: dict[Any, list[Run]] = {}
        cpus, counted_at, last_had_cpus = 0.0, -math.inf, time.monotonic()
        try:
            while packs or running:
                if (now := time.monotonic()) - counted_at > 1:
                    cpus, counted_at = _cpus(_needs_gpu(next(iter(running.values()), []))), now
                    last_had_cpus = now if cpus else last_had_cpus
                if now - last_had_cpus > patience:
                    raise UsageError(f"executor=ray: no node could take a run for {patience:g} s")
                # A queue beyond the CPUs keeps them busy, and lets a cluster see a reason to grow.
                while packs and len(running) < (plan.command.workers or 2 * cpus + 2):
                    pack = packs.popleft()
                    options = {"max_retries": RETRIES, "num_gpus": int(_needs_gpu(pack))}
                    running[train_pack.options(**options).remote(pack)] = pack
                for task in ray.wait(list(running), timeout=TICK_SECONDS)[0]:
                    pack = running.pop(task)
                    try:
                        yield from map(Result, pack, ray.get(task))
                    except RayError as error:
                        if len(pack) == 1:
                            yield failure(pack[0], f"{error}\nRay lost it: {type(error).__name__}")
                        else:  # One run may be crashing the rest.
                            packs.extendleft([run] for run in pack)
                yield None
        finally:
            for task in running:
                ray.cancel(task, force=True)


def _needs_gpu(runs: list[Run]) -> bool:
    return any(run.cell.config.device.startswith("cuda") for run in runs)


def _cpus(with_gpu: bool = False) -> float:
    resources = ray.cluster_resources()
    return float(resources.get("CPU", 0) if resources.get("GPU") or not with_gpu else 0)


@contextmanager
def _connected(plan: Plan, workers: int) -> Iterator[None]:
    address = plan.command.executor.address
    if ray.is_initialized():
        if address:
            raise UsageError(f"executor.address={address}: this process is already using Ray")
        yield
        return
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        if address:
            _join(address, plan)
        else:
            _start(workers, Path(stack.enter_context(TemporaryDirectory())))
        yield


def _join(address: str, plan: Plan) -> None:
    code = {"env_vars": ONE_THREAD, "py_modules": _code_to_ship(plan)}
    try:
        ray.init(address, runtime_env=code, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(f"executor.address={address}: {error}") from error


def _start(cpus: int, home: Path) -> None:
    """An instance that contacts no other host.

    Even with usage statistics off, Ray asks the cloud providers' metadata services where it is,
    unless it finds a cluster's config in HOME.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    for_tasks = ONE_THREAD | {"HOME": str(Path.home()), "PYTHONPATH": os.pathsep.join(sys.path)}
    token = os.environ.get("RAY_AUTH_TOKEN_PATH", home / ".ray" / "auth_token")
    for_tasks["RAY_AUTH_TOKEN_PATH"] = str(token)  # Ray leaves it in the HOME that it was given.
    for_ray = {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # Else 127.0.0.1 means the public address.
    }
    with patch.dict(os.environ, for_ray), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            runtime_env={"env_vars": for_tasks},
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
        )


def _code_to_ship(plan: Plan) -> list[str]:
    """This package and the user's modules, so that every node runs the very same code."""
    names = {name.partition(".")[0] for name in (str(__package__), *user_sources(*plan.modules))}
    modules = map(import_module, sorted(names))
    return [str(Path(next(iter(getattr(m, "__path__", [m.__file__]))))) for m in modules]
