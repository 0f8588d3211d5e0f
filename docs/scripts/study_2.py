"""Huang, Ou and Wang: their claims about CartPole."""

from functools import partial
from typing import Any

from docs.scripts import claims
from docs.scripts.claims import Evidence, Runs, above, below, per_run
from replay_study.statistics.comparisons import paired_differences
from replay_study.statistics.intervals import Array, mean_interval
from replay_study.statistics.selection import lead_over_rivals
from replay_study.store.study import Study

MARGIN = 25
BASE = {
    "episodes": 600,
    "agent.gamma": 0.99,
    "agent.bootstrap_on_truncation": True,
    "target.unit": "step",
    "optimizer.lr": 1e-4,
    "optimizer.schedule": "constant",
    "replay.capacity": 10_000,
    "replay.batch_size": 128,
    "replay.batch_growth": 1,
}
GAMMAS = [hundredths / 100 for hundredths in range(90, 101)]
RATES = [5e-5, 1e-4, 5e-4]
LITERAL = {"bootstrap_on_truncation": False, "unit": "episode"}
GROWING, LARGE = {"batch_growth": 2}, {"batch_size": 256}


def blocks(studies: list[Study]) -> dict[str, str]:
    runs = Runs(studies, BASE, seeds=10)
    weighings = {
        "Gains from more episodes taper off": _tapers,
        "Capacity stops helping past 10,000": _capacity,
        "γ = 0.97 is best": partial(_is_best, "gamma", 0.97, GAMMAS, {}),
        "γ = 0.97 is best, under the literal rules": partial(
            _is_best, "gamma", 0.97, GAMMAS, LITERAL
        ),
        "0.0001 is the best learning rate": partial(_is_best, "lr", 1e-4, RATES, {}),
        "Cosine annealing does not help": _annealing,
        "A batch that grows from 128 matches a fixed 256": _growing_matches,
        "It does so for less work": _growing_is_cheaper,
        "256 is the best base": partial(
            _is_best, "batch_size", 256, [32, 64, 128, 256, 512], GROWING
        ),
    }
    return {"claims": claims.claims_table((k, partial(v, runs)) for k, v in weighings.items())}


def _tapers(runs: Runs) -> Evidence:
    def slowing(_lengths: Array, returns: Array) -> float:
        mean = {count: returns[:count].mean() for count in (100, 300, 400, 600)}
        return float((mean[600] - mean[400]) - (mean[300] - mean[100]))

    measure = "gain from 400 to 600 episodes, minus that from 100 to 300"
    return below(measure, mean_interval(per_run(runs.of(), slowing)))


def _capacity(runs: Runs) -> Evidence:
    gains = paired_differences(runs.across("capacity", [20_000, 40_000]), runs.scores())
    return below("largest gain from more capacity", gains, MARGIN)


def _is_best(
    name: str, best: float, values: list[Any], fixed: dict[str, Any], runs: Runs
) -> Evidence:
    scores = runs.across(name, values, **fixed)
    measure = f"smallest lead; {values[scores.mean(axis=1).argmax()]} has the highest mean"
    return above(measure, lead_over_rivals(scores, values.index(best)))


def _annealing(runs: Runs) -> Evidence:
    gains = paired_differences(
        runs.across("lr", RATES, schedule="cosine"), runs.across("lr", RATES)
    )
    return below("largest gain at any rate", gains, MARGIN)


def _growing_matches(runs: Runs) -> Evidence:
    difference = paired_differences(runs.scores(**GROWING), runs.scores(**LARGE))
    return claims.no_difference("difference in performance", difference, MARGIN)


def _growing_is_cheaper(runs: Runs) -> Evidence:
    work = (runs.of(**batch).runs["samples"].to_numpy() / 1e6 for batch in (GROWING, LARGE))
    return below("difference in millions of transitions replayed", paired_differences(*work))
