"""Rough estimates of a run's time, memory and disk, from its config alone."""

import time
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.planning.preflight import Findings

_SECONDS_PER_RUN = 1e-3
_SECONDS_PER_STEP = {"compiled": 1e-7, "python": 1.5e-5}
_SECONDS_PER_CALL = {"fused": 1e-7, "torch": 2e-4}
_SPEED_OVER_BLAS = 1.45
_OPTIMIZER_FMAS = 20
"""What stepping one parameter costs, counted in multiply-adds."""
_BYTES_PER_EPISODE, _BYTES_PER_RUN, _BYTES_PER_READING = 4, 60, 36


class Cost(NamedTuple):
    seconds: float
    memory: float
    disk: float


def estimate(config: RunConfig, log: LogConfig, found: Findings) -> Cost:
    """Episodes are taken to be half as long as their cap for time, and a tenth for disk."""
    replay, cap = config.replay, found.episode_cap
    widths = [found.observation_size, *(config.agent.hidden or ()), found.actions]
    weights = found.parameters or sum((below + 1) * above for below, above in pairwise(widths))
    steps = (config.steps or 0) + (config.episodes or 1) * cap / 2
    updates = config.tau * max(steps - (replay.start or 0), 0)

    call, forward = _SECONDS_PER_CALL[config.learner], weights * _seconds_per_fma()
    passes = 3 + _stale_share(config) + (config.agent.name == "double_dqn")
    update = 4 * call + forward * (passes * config.largest_batch + _OPTIMIZER_FMAS)
    step = _SECONDS_PER_STEP["python" if config.env.id else "compiled"] + call / 2 + 2 * forward

    per_slot = 2 * found.observation_bytes + 4 * found.actions + 52
    per_row = found.observation_bytes + 8 * sum(widths) * (config.learner == "torch")
    episodes = config.episodes or 10 * steps / cap
    readings = steps / (log.diagnostics_every or np.inf) + steps / (log.evaluate_every or np.inf)
    return Cost(
        seconds=_SECONDS_PER_RUN + steps * step + updates * update,
        memory=config.most_transitions * per_slot
        + 48 * weights
        + config.largest_batch * per_row
        + 100 * episodes,
        disk=_BYTES_PER_RUN
        + episodes * _BYTES_PER_EPISODE
        + readings * _BYTES_PER_READING
        + 4 * weights * log.save_network,
    )


def _stale_share(config: RunConfig) -> float:
    """The share of a batch whose targets are not yet known."""
    per_unit = {"update": 1.0, "step": config.tau, "episode": 100 * config.tau}[config.target.unit]
    draws = (config.target.period or 1) * per_unit * config.largest_batch / config.replay.capacity
    return float(-np.expm1(-draws) / draws)


@cache
def _seconds_per_fma() -> float:
    """Timed on a product small enough for BLAS to keep it on one core."""
    size, timings = 64, []
    left, right, out = np.ones((3, size, size), np.float32)
    for _ in range(200):
        started = time.perf_counter()
        np.matmul(left, right, out=out)
        timings.append(time.perf_counter() - started)
    return min(timings) / size**3 / _SPEED_OVER_BLAS
