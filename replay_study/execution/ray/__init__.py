"""Train on Ray. Code goes out and results come back through Ray, so no file system is shared."""

import math
import time
from collections import deque
from collections.abc import Generator
from typing import Any

import ray
from ray.exceptions import RayError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from replay_study.execution.attempt import attempt
from replay_study.execution.events import TICK_SECONDS, Events, failure
from replay_study.execution.ray.connection import connected
from replay_study.messages.errors import UsageError
from replay_study.planning.backlog import Backlog
from replay_study.store.checkpoints import Checkpoints
from replay_study.training.records import Outcome, Result, Run

PACK_SECONDS = 1.0
RETRIES = 3
START_SECONDS = 60.0
"""The most that a worker of our own instance may take to start."""


def _train_pack(runs: list[Run], checkpoints: Checkpoints | None) -> list[Outcome]:
    if checkpoints and not checkpoints.study.is_dir():  # This node does not see the study.
        checkpoints = None
    return [event.outcome for event in attempt(runs, checkpoints) if isinstance(event, Result)]


def execute(backlog: Backlog, workers: int, checkpoints: Checkpoints | None) -> Events:
    command = backlog.plan.command
    patience = command.executor.patience or math.inf
    with connected(backlog.plan, workers) as is_own:
        train_pack = ray.remote(max_retries=RETRIES)(_train_pack)
        first = _request(backlog, [next(iter(backlog))])
        nodes = yield from _await_nodes(first, 0 if is_own else patience)
        start_seconds = min(patience, START_SECONDS) if is_own else patience
        yield from _try_a_worker(train_pack, next(iter(nodes)), start_seconds)

        cpus, counted_at = sum(nodes.values()), time.monotonic()
        packs = deque(backlog.packs(min(PACK_SECONDS, backlog.seconds / cpus / 4)))
        running: dict[Any, list[Run]] = {}
        try:
            while packs or running:
                if running and time.monotonic() - counted_at > 1:
                    oldest = _request(backlog, next(iter(running.values())))
                    nodes = yield from _await_nodes(oldest, 0 if is_own else patience)
                    cpus, counted_at = sum(nodes.values()), time.monotonic()
                # A queue beyond the CPUs keeps them busy, and lets a cluster see a reason to grow.
                while packs and len(running) < (command.workers or 2 * cpus + 2):
                    pack = packs.popleft()
                    task = train_pack.options(**_request(backlog, pack)).remote(pack, checkpoints)
                    running[task] = pack
                for task in ray.wait(list(running), timeout=TICK_SECONDS)[0]:
                    pack = running.pop(task)
                    try:
                        yield from map(Result, pack, ray.get(task))
                    except RuntimeEnvSetupError as error:
                        raise _cannot_start(error) from error
                    except RayError as error:
                        if len(pack) == 1:
                            yield failure(pack[0], f"{error}\nRay lost it: {type(error).__name__}")
                        else:  # One run may be crashing the rest.
                            packs.extendleft([run] for run in pack)
                yield None
        finally:
            for task in running:
                ray.cancel(task, force=True)


def _request(backlog: Backlog, pack: list[Run]) -> dict[str, int]:
    needs = backlog.needs(run.cell for run in pack)
    has_gpu = any(run.cell.config.device.startswith("cuda") for run in pack)
    return {"num_cpus": 1, "num_gpus": int(has_gpu), "memory": int(needs.memory + needs.footprint)}


def _await_nodes(
    request: dict[str, int], patience: float
) -> Generator[None, None, dict[str, float]]:
    """The CPUs of each node that is large enough, once there is one."""
    wanted = {"CPU": 1, "GPU": request["num_gpus"], "memory": request["memory"]}
    deadline = time.monotonic() + patience

    def fitting() -> dict[str, float]:
        alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        fits = (n for n, has in alive.items() if all(has.get(k, 0) >= v for k, v in wanted.items()))
        return {node: alive[node]["CPU"] for node in fits}

    if nodes := fitting():
        return nodes
    demand = ray.remote(**request)(lambda: None).remote()  # A cluster grows only for a task.
    try:
        while not (nodes := fitting()):
            if time.monotonic() > deadline:
                needs = f"a CPU{', a GPU' * wanted['GPU']} and {wanted['memory'] / 1e6:,.0f} MB"
                waited = f" for {patience:g} s" * bool(patience)
                raise UsageError(
                    f"executor=ray: no node could take a run{waited}; it needs {needs}"
                )
            for _ in range(round(1 / TICK_SECONDS)):
                time.sleep(TICK_SECONDS)
                yield None
    finally:
        ray.cancel(demand)
    return nodes


def _try_a_worker(train_pack: Any, node: str, patience: float) -> Events:
    """Ray would restart a worker that dies at once for ever. Asking for no CPU skips the queue."""
    place = NodeAffinitySchedulingStrategy(node, soft=True)
    task = train_pack.options(num_cpus=0, scheduling_strategy=place).remote([], None)
    deadline = time.monotonic() + patience
    while not ray.wait([task], timeout=TICK_SECONDS)[0]:
        if time.monotonic() > deadline:
            raise _cannot_start(f"none came up in {patience:g} s; see Ray's logs")
        yield None
    try:
        ray.get(task)
    except RayError as error:
        raise _cannot_start(error) from error


def _cannot_start(cause: object) -> UsageError:
    last_line = str(cause).strip().splitlines()[-1]
    return UsageError(f"executor=ray: its workers cannot start: {last_line}")
