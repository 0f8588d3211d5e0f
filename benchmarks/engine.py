"""Time the engine on one core. As a script, it prints the default cell."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from benchmarks.cells import overrides_of
from replay_study.config.compose import Composer
from replay_study.planning.plan import make_plan
from replay_study.training.train import Training

ROUNDS = 15
ROUND_SECONDS = 0.06


def start(overrides: list[str]) -> Training:
    """A run that has begun to learn."""
    composer = Composer()
    plan = make_plan(composer, composer.parse(overrides))
    training = Training(plan.entries[0].cell.config, 0, plan.command.log)
    training.advance(training.agent.start)
    return training


def seconds_per_unit(works: dict[Any, Callable[[int], object]]) -> dict[Any, float]:
    """Median times, taken in turns so that a noisy spell falls on all alike."""
    sizes, timings = dict.fromkeys(works, 4), {name: [] for name in works}
    for name, work in works.items():
        while _timed(work, sizes[name]) < ROUND_SECONDS:
            sizes[name] *= 2
    for _ in range(ROUNDS):
        for name, work in works.items():
            timings[name].append(_timed(work, sizes[name]) / sizes[name])
    return {name: statistics.median(values) for name, values in timings.items()}


def microseconds_per_update(*runs: Training) -> list[float]:
    seconds = seconds_per_unit({i: run.advance for i, run in enumerate(runs)})
    return [1e6 * seconds[i] / run.config.tau for i, run in enumerate(runs)]


def _timed(work: Callable[[int], object], size: int) -> float:
    started = time.process_time()
    work(size)
    return time.process_time() - started


def work_of(training: Training) -> dict[str, Any]:
    """The settings that a peer needs to do the same work."""
    config, env = training.config, training.loop.env
    ids = {"mountain_car": "MountainCar-v0", "cart_pole": "CartPole-v1", "acrobot": "Acrobot-v1"}
    return {
        "env": config.env.id or ids[config.env.name],
        "cap": config.env.max_episode_steps,
        "widths": [env.observation.size, *config.agent.hidden, env.actions],
        "agent": config.agent.name if config.agent.atoms else "dqn",
        "atoms": config.agent.atoms or 1,
        "tau": config.tau,
        "batch": config.replay.batch_size,
        "capacity": config.replay.capacity,
        "period": config.target.period if config.target.unit == "step" else 128,
        "rate": config.target.rate,
    }


if __name__ == "__main__":
    print(*microseconds_per_update(start(overrides_of("default"))))
