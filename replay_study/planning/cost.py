"""A run's memory and disk, and a first guess at its time, which measurements then replace."""

import math
from typing import NamedTuple

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.training.records import Cell
from replay_study.training.sketch import Sketch

_SECONDS_PER_RUN = 1e-3
_SECONDS_PER_STEP = {"compiled": 3e-7, "python": 1.5e-5}
_SECONDS_PER_CALL = {"fused": 1e-7, "torch": 2e-4}
_SECONDS_PER_SAMPLE = 1e-7
_FOOTPRINTS = {"fused": 190e6, "torch": 600e6, "cuda": 4e9}
_BYTES_PER_EPISODE, _BYTES_PER_RUN, _BYTES_PER_READING = 4, 60, 36


class Sizes(NamedTuple):
    """What building a config's environment and network shows."""

    observation_bytes: int
    actions: int
    episode_cap: int
    network: Sketch


class Cost(NamedTuple):
    steps: float
    updates: float
    step: float
    update: float
    """The seconds of one."""
    memory: float
    disk: float

    @property
    def seconds(self) -> float:
        return _SECONDS_PER_RUN + self.steps * self.step + self.updates * self.update


def footprint(cell: Cell, log: LogConfig) -> float:
    """The memory of a process that can train such a run. A user's code may import torch."""
    if cell.config.device.startswith("cuda"):
        return _FOOTPRINTS["cuda"]
    has_torch = cell.config.uses_torch or log.metrics or "torch" in cell.packages
    return _FOOTPRINTS["torch" if has_torch else "fused"]


def estimate(config: RunConfig, log: LogConfig, found: Sizes) -> Cost:
    """Episodes are taken to be half as long as their cap for time, and a tenth for disk."""
    replay, cap = config.replay, found.episode_cap
    weights, outputs = found.network.parameters, found.actions * (config.agent.atoms or 1)
    steps = (config.steps or 0) + (config.episodes or 1) * cap / 2
    updates = config.tau * max(steps - (replay.start or 0), 0)

    call = _SECONDS_PER_CALL[config.learner]
    update = 4 * call + _SECONDS_PER_SAMPLE * (replay.batch_size + config.largest_batch) / 2
    step = _SECONDS_PER_STEP["python" if config.env.uses_gymnasium else "compiled"] + call / 2

    per_slot = 2 * found.network.stored_bytes + 4 * outputs + 52
    per_row = found.observation_bytes + 16 * outputs + 8 * found.network.units * config.uses_torch
    episodes = config.episodes or 10 * steps / cap
    evaluations = steps / (log.evaluate_every or math.inf)
    readings = steps / (log.diagnostics_every or math.inf) + evaluations
    return Cost(
        steps=steps + evaluations * (log.evaluation_episodes or 1) * cap / 2,
        updates=updates,
        step=step,
        update=update,
        memory=config.most_transitions * per_slot
        + 48 * weights
        + config.largest_batch * per_row
        + 100 * episodes,
        disk=_BYTES_PER_RUN
        + episodes * _BYTES_PER_EPISODE
        + readings * _BYTES_PER_READING
        + 4 * weights * log.save_network,
    )
