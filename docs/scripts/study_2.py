"""Huang, Ou and Wang: their claims about CartPole."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from docs.scripts import claims
from docs.scripts.claims import Evidence, Runs, above, below, per_run
from replay_study.figures.tables import to_markdown
from replay_study.messages.wording import number, with_interval
from replay_study.statistics.comparisons import paired_differences
from replay_study.statistics.curves import moving_average
from replay_study.statistics.intervals import Array, mean_interval, simultaneous
from replay_study.statistics.selection import lead_over_rivals
from replay_study.store.study import Study

MARGIN, SOLVED = 25, 475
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
TORCH_DEFAULTS = [
    *("experiment=cartpole_hyperparameters", "~sweeps", "replay.batch_size=128,256"),
    *("agent.init=torch", "optimizer.amsgrad=true"),
]
PUBLISHED = {  # Where the curves of figures 5 and 7 end, by the paper's text.
    "learning rate 0.00005": ({"lr": 5e-5}, "a poor outcome"),
    "learning rate 0.0005": ({"lr": 5e-4}, "starts well, and does not converge"),
    "batch 128": ({}, "rises, then fluctuates"),
    "batch 256": (LARGE, "nearly 500"),
    "batch from 128 to 256": (GROWING, "nearly 500"),
}


class LateRuns(Runs):
    """Scores a run by where its curve ends."""

    def scores(self, **changes: Any) -> Array:
        return per_run(self.of(**changes), lambda _lengths, returns: moving_average(returns)[-1])


def blocks(studies: list[Study]) -> dict[str, str]:
    runs, late = Runs(studies, BASE, seeds=10), LateRuns(studies, BASE, seeds=10)
    from_curves: dict[str, Callable[[Runs], Evidence]] = {
        "0.0001 is the best learning rate": partial(_is_best, "lr", 1e-4, RATES, {}),
        "Cosine annealing does not help": _annealing,
        "A batch that grows from 128 matches a fixed 256": _growing_matches,
    }
    weighings: dict[str, Callable[[Runs], Evidence]] = {
        "Gains from more episodes taper off": _tapers,
        "Capacity stops helping past 10,000": _capacity,
        "γ = 0.97 is best": partial(_is_best, "gamma", 0.97, GAMMAS, {}),
        "γ = 0.97 is best, under the literal rules": partial(
            _is_best, "gamma", 0.97, GAMMAS, LITERAL
        ),
        **from_curves,
        "It does so for less work": _growing_is_cheaper,
        "256 is the best base": partial(
            _is_best, "batch_size", 256, [32, 64, 128, 256, 512], GROWING
        ),
    }
    return {
        "published": _published(late),
        "claims": claims.claims_table((k, partial(v, runs)) for k, v in weighings.items()),
        "late": claims.claims_table((k, partial(v, late)) for k, v in from_curves.items()),
        "rules": _rules(runs),
    }


def torch_defaults(studies: list[Study]) -> dict[str, str]:
    """The fixed batches with PyTorch's initialisation and AMSGrad, against our usual runs."""
    again, usual = Runs(studies, BASE, seeds=10), claims.recorded("cartpole_hyperparameters")
    late, rows = LateRuns(studies, BASE, seeds=10), []
    for batch in (128, 256):
        wanted = pd.Series(BASE | {"replay.batch_size": batch}).drop("episodes")
        before = usual[(usual[wanted.index] == wanted).all(axis=1)].sort_values("seed")
        runs, ends = again.of(batch_size=batch).runs, late.scores(batch_size=batch)
        gains = [
            mean_interval(runs[score].to_numpy() - before[score].to_numpy(), simultaneous(4))
            for score in ("final_performance", "performance")
        ]
        rows.append(
            {
                "batch": batch,
                "where the curves end": _mean(ends),
                "our runs": f"{number(ends.min())} to {number(ends.max())}",
                f"runs that end at {SOLVED} or more": f"{(ends >= SOLVED).sum()} of {len(ends)}",
                "gain in the last 60 episodes": with_interval(*map(float, gains[0])),
                "gain over the whole run": with_interval(*map(float, gains[1])),
            }
        )
    return {"torch": to_markdown(pd.DataFrame(rows))}


def _published(late: LateRuns) -> str:
    rows = []
    for name, (changes, published) in PUBLISHED.items():
        ends = late.scores(**changes)
        spread = f"{number(ends.min())} to {number(ends.max())}"
        rows.append([name, published, _mean(ends), spread])
    return to_markdown(pd.DataFrame(rows, columns=["setting", "published", "ours", "our runs"]))


def _rules(runs: Runs) -> str:
    rows = []
    for name, rules in {"once a step": {}, "once an episode, and terminal at 500": LITERAL}.items():
        sweep = [runs.of(gamma=gamma, **rules) for gamma in GAMMAS]
        longest = np.array([per_run(some, lambda lengths, _: lengths.max()) for some in sweep])
        by_seed = runs.across("gamma", GAMMAS, **rules).mean(axis=0)
        rows.append([name, _mean(by_seed), f"{(longest == 500).sum()} of {longest.size}"])
    columns = ["soft update", "performance, over all γ", "runs that ever reach 500"]
    return to_markdown(pd.DataFrame(rows, columns=columns))


def _mean(scores: Array) -> str:
    return with_interval(*map(float, mean_interval(scores)))


def _tapers(runs: Runs) -> Evidence:
    def slowing(_lengths: Array, returns: Array) -> float:
        mean = {count: returns[:count].mean() for count in (100, 300, 400, 600)}
        return float((mean[600] - mean[400]) - (mean[300] - mean[100]))

    measure = "gain from 400 to 600 episodes, minus that from 100 to 300"
    return below(measure, mean_interval(per_run(runs.of(), slowing)))


def _capacity(runs: Runs) -> Evidence:
    larger = [20_000, 40_000]
    gains = paired_differences(runs.across("capacity", larger), runs.scores())
    return below([f"gain at {capacity:,}" for capacity in larger], gains, MARGIN)


def _is_best(
    name: str, best: float, values: list[Any], fixed: dict[str, Any], runs: Runs
) -> Evidence:
    scores = runs.across(name, values, **fixed)
    top = values[scores.mean(axis=1).argmax()]
    leads = [f"lead over {rival}; {top} has the highest mean" for rival in values if rival != best]
    return above(leads, lead_over_rivals(scores, values.index(best)))


def _annealing(runs: Runs) -> Evidence:
    gains = paired_differences(
        runs.across("lr", RATES, schedule="cosine"), runs.across("lr", RATES)
    )
    return below([f"gain at a rate of {rate}" for rate in RATES], gains, MARGIN)


def _growing_matches(runs: Runs) -> Evidence:
    difference = paired_differences(runs.scores(**GROWING), runs.scores(**LARGE))
    return claims.no_difference("difference", difference, MARGIN)


def _growing_is_cheaper(runs: Runs) -> Evidence:
    work = (runs.of(**batch).runs["samples"].to_numpy() / 1e6 for batch in (GROWING, LARGE))
    return below("difference in millions of transitions replayed", paired_differences(*work))
