"""Time the engine on one core, and the core itself. As a script, it prints the default cell."""

import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import gymnasium

from benchmarks.cells import overrides_of
from replay_study.config.compose import Composer
from replay_study.jit import Floats, Struct, aligned_floats, compiled
from replay_study.jit.lanes import LANES, fma, load, store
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


def seconds_per_unit(works: dict[str, Callable[[int], object]]) -> dict[str, float]:
    """Median times, taken in turns so that a noisy spell falls on all alike."""
    sizes, timings = dict.fromkeys(works, 4), {name: [] for name in works}
    for name, work in works.items():
        while _timed(work, sizes[name]) < ROUND_SECONDS:
            sizes[name] *= 2
    for _ in range(ROUNDS):
        for name, work in works.items():
            timings[name].append(_timed(work, sizes[name]) / sizes[name])
    return {name: statistics.median(values) for name, values in timings.items()}


def _timed(work: Callable[[int], object], size: int) -> float:
    started = time.perf_counter()
    work(size)
    return time.perf_counter() - started


def work_of(training: Training) -> dict[str, Any]:
    """The settings that a peer needs to do the same work."""
    config, env = training.config, training.loop.env
    ids = {"mountain_car": "MountainCar-v0", "cart_pole": "CartPole-v1", "acrobot": "Acrobot-v1"}
    return {
        "env": config.env.id or ids[config.env.name],
        "cap": config.env.max_episode_steps,
        "widths": [env.observation.size, *config.agent.hidden, env.actions],
        "tau": config.tau,
        "batch": config.replay.batch_size,
        "capacity": config.replay.capacity,
        "period": config.target.period if config.target.unit == "step" else 128,
        "rate": config.target.rate,
    }


def multiply_adds(work: dict[str, Any]) -> int:
    """Per update: what the engine cannot avoid. That leaves out every target value it may keep."""
    first, *rest = [below * above for below, above in pairwise(work["widths"][:-1])]
    forward = first + sum(rest) + work["widths"][-2]
    return work["batch"] * (
        3 * forward - first + (forward if work["rate"] and work["tau"] <= 1 else 0)
    )


class Peak(Struct):
    """Six vectors in flight hide a multiply-add's latency on AVX2, and twelve on AVX-512."""

    values: Floats

    @compiled
    def six(self, rounds: int) -> None:
        values, half = self.values, load(self.values, 0)
        a, b, c = load(values, 1), load(values, 2), load(values, 3)
        d, e, f = load(values, 4), load(values, 5), load(values, 6)
        for _ in range(rounds):
            a, b, c = fma(a, half, half), fma(b, half, half), fma(c, half, half)
            d, e, f = fma(d, half, half), fma(e, half, half), fma(f, half, half)
        store(values, 2 * LANES, a + b + c + d + e + f)

    @compiled
    def twelve(self, rounds: int) -> None:
        values, half = self.values, load(self.values, 0)
        a, b, c, d = load(values, 1), load(values, 2), load(values, 3), load(values, 4)
        e, f, g, h = load(values, 5), load(values, 6), load(values, 7), load(values, 8)
        i, j, k, m = load(values, 9), load(values, 10), load(values, 11), load(values, 12)
        for _ in range(rounds):
            a, b, c = fma(a, half, half), fma(b, half, half), fma(c, half, half)
            d, e, f = fma(d, half, half), fma(e, half, half), fma(f, half, half)
            g, h, i = fma(g, half, half), fma(h, half, half), fma(i, half, half)
            j, k, m = fma(j, half, half), fma(k, half, half), fma(m, half, half)
        store(values, 2 * LANES, a + b + c + d + e + f + g + h + i + j + k + m)


def peak_multiply_adds_per_second() -> float:
    peak = Peak(values=aligned_floats(3 * LANES))
    peak.values[:] = 0.5
    seconds = seconds_per_unit({"six": peak.six, "twelve": peak.twelve})
    return LANES * max(6 / seconds["six"], 12 / seconds["twelve"])


def python_step_overhead() -> float:
    """Seconds that the loop adds to a step of a Python environment, its greedy action included."""
    env = gymnasium.make("MountainCar-v0", max_episode_steps=10**9, disable_env_checker=True)
    env.reset(seed=0)
    overrides = "env=gymnasium env.id=MountainCar-v0 env.max_episode_steps=1e9 tau=1e-6 steps=1e9"

    def bare(steps: int) -> None:
        for _ in range(steps):
            env.step(1)

    seconds = seconds_per_unit({"loop": start(overrides.split()).advance, "bare": bare})
    return seconds["loop"] - seconds["bare"]


if __name__ == "__main__":
    print(seconds_per_unit({"": start(overrides_of("default")).advance})[""] / 4 * 1e6)
