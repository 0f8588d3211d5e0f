"""Time a few steps of the real environment and learner, for each kind of run in a backlog."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress

from pydantic import BaseModel

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.config.validate import replace
from replay_study.planning.backlog import Backlog
from replay_study.training.train import Training

SAMPLE_SECONDS = 0.02
_LONGEST_SAMPLE_SECONDS = 2.0
_WARM_UP_STEPS = 4096
_COUNTS = {"steps", "episodes", "max_episode_steps", "capacity", "start", "train_every", "epsilon"}
"""These say how many steps and updates there are, and hardly change what one costs."""


def measure(backlog: Backlog, patience: float) -> None:
    """Correct the backlog's costs. Kinds beyond `patience` seconds get the largest correction."""
    kinds = defaultdict(list)
    for cell in backlog.cells.values():
        kinds[_kind(cell.config)].append(cell)
    deadline, largest = time.monotonic() + patience, (0.0, 0.0)
    for cells in kinds.values():
        factors = largest
        if time.monotonic() < deadline:
            middling = cells[len(cells) // 2]
            config, guess = middling.config, backlog.costs[middling.id]
            if backlog.plan.command.executor.name != "local":  # This machine may have no GPU.
                config = replace(config, "device", "cpu")
            step, update = guess.step, guess.update
            with suppress(Exception), middling.code.running():  # The run itself will report it.
                step, update = _time(config, backlog.plan.command.log)
            factors = step / guess.step, update / guess.update
            largest = max(largest[0], factors[0]), max(largest[1], factors[1])
        for cell in cells:
            cost = backlog.costs[cell.id]
            backlog.costs[cell.id] = cost._replace(
                step=cost.step * factors[0], update=cost.update * factors[1]
            )
    backlog.is_timed = True


def _kind(section: BaseModel) -> Hashable:
    """Every setting but the counts and the real numbers, such as τ and the learning rate."""
    return tuple(
        _kind(value) if isinstance(value, BaseModel) else repr(value)
        for name, value in vars(section).items()
        if name not in _COUNTS and not isinstance(value, float)
    )


def _time(config: RunConfig, log: LogConfig) -> tuple[float, float]:
    """The seconds of a step, with its share of diagnostics, resets and ReDo, and of an update."""
    trial = config.model_copy(update={"steps": 10**9, "episodes": None, "tau": 1.0})
    trial = replace(trial, "replay.capacity", config.most_transitions)
    trial = replace(trial, "replay.start", _WARM_UP_STEPS)
    trial = replace(trial, "replay.train_every", 1)
    trial = replace(trial, "optimizer.lr", min(config.optimizer.lr, 1e-3))
    trial = replace(trial, "agent.epsilon.start", config.agent.epsilon.end)
    with Training(trial, 0, replace(log, "evaluate_every", None)) as training:
        loop, agent = training.loop, training.agent
        events, training.events = training.events, []
        training.advance(2)  # The first of anything is slow, in torch above all.
        step, _ = _sample(training, lambda: loop.step, _WARM_UP_STEPS // 2)
        agent.start = loop.step
        _sample(training, lambda: agent.updates, 1)
        seconds, steps_per_update = _sample(training, lambda: agent.updates, math.inf)
        update = max(seconds - step * steps_per_update, 0.01 * seconds)
        for period, event in events:
            event(training)
            started = time.perf_counter()
            event(training)
            step += (time.perf_counter() - started) / period
    return step, update


def _sample(training: Training, counter: Callable[[], int], most: float) -> tuple[float, float]:
    """Seconds and steps for each unit that the counter gains, over ever longer stretches."""
    steps, deadline = 1, time.perf_counter() + _LONGEST_SAMPLE_SECONDS
    while True:
        before, started = counter(), time.perf_counter()
        training.advance(steps)
        gained, ended = counter() - before, time.perf_counter()
        is_enough = gained and (ended - started > SAMPLE_SECONDS or 2 * gained > most)
        if is_enough or ended > deadline:
            return (ended - started) / gained, steps / gained
        steps *= 2
