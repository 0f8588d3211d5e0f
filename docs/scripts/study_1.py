"""Paul and Nema: the published cells, and the claims under each target rule."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from docs.scripts import claims
from docs.scripts.claims import Evidence, NotRunError, Runs, above, below, per_run
from replay_study.figures.tables import to_markdown
from replay_study.messages.wording import with_interval
from replay_study.statistics.comparisons import jackknife, paired_differences, spread_ratio
from replay_study.statistics.curves import returns_at, steps_to_threshold
from replay_study.statistics.intervals import Array, Interval, mean_interval, simultaneous
from replay_study.statistics.selection import sensitivity_change
from replay_study.store.study import Study

STEPS = 250_000
BASE = {
    "tau": 1,
    "steps": STEPS,
    "optimizer.lr": 1e-3,
    "replay.batch_size": 32,
    "replay.capacity": 4000,
    "target.period": 128,
    "target": "burst",
    "target.unit": "step",
}
RULES = {
    "burst": {},
    "hard": {"target": "hard"},
    "hard in updates": {"target": "hard", "unit": "update"},
}
PUBLISHED = {  # (τ, learning rate): mean and standard error, as the authors' program printed them.
    (1, 1e-4): (-1619.9, 76.2),
    (1, 1e-3): (-622.6, 72.0),
    (1, 1e-2): (-792.6, 75.3),
    (1, 1e-1): (-1952.5, 16.4),
    (2, 1e-3): (-378.7, 38.3),
    (4, 1e-4): (-636.7, 64.5),
    (4, 1e-3): (-282.7, 9.4),
    (4, 1e-2): (-471.8, 37.7),
    (4, 1e-1): (-1984.5, 4.4),
    (8, 1e-3): (-269.4, 11.8),
    (16, 1e-3): (-279.5, 14.4),
    (32, 1e-3): (-245.9, 9.6),
}
SWEEPS = {
    "learning rate": ("lr", [1e-4, 1e-3, 1e-2]),
    "batch size": ("batch_size", [8, 16, 32, 64, 128, 256, 512, 1024]),
    "capacity": ("capacity", [500, 1000, 4000, 10_000, 20_000, 100_000, 200_000, 250_000]),
    "target period": ("period", [8, 32, 128, 256, 512, 1024]),
}
PAIRS = (8, 1), (32, 8)
GAUSSIAN_TAUS = 1, 8, 32
RULE_TAUS, RULE_RATES = (1, 4, 8), (1e-4, 1e-3, 1e-2, 1e-1)


class RunsUnderRule(Runs):
    def __init__(self, studies: list[Study], rule: str) -> None:
        super().__init__(studies, BASE, seeds=30)
        self.rule = RULES[rule]

    def of(self, **changes: Any) -> Study:
        """At τ = 1 and a period of 128 the rules give the same bits, so burst's runs serve all."""
        is_shared = changes.get("tau", 1) == 1 and changes.get("period", 128) == 128
        return super().of(**changes, **({} if is_shared else self.rule))


def blocks(studies: list[Study]) -> dict[str, str]:
    by_rule = {rule: RunsUnderRule(studies, rule) for rule in RULES}
    others = [
        (f"{rule}: {claim}", weigh)
        for rule in list(RULES)[1:]
        for claim, weigh in _claims(by_rule[rule])
        if "at τ = 1 " not in claim  # Those runs are burst's own.
    ]
    return {
        "cells": published_cells(),
        "claims": claims.claims_table(_claims(by_rule["burst"])),
        "gaps": _rule_gaps(by_rule),
        "rules": claims.claims_table(others, lists_unrun=False),
    }


def published_cells() -> str:
    defaults = {"replay_frequency": BASE, "target_rules": BASE, "tau": BASE | RULES["hard"]}
    studies = []
    for name, base in defaults.items():
        runs = claims.recorded(name)
        studies.append(runs.assign(**{key: base[key] for key in base if key not in runs}))
    every = pd.concat(studies).drop_duplicates([*BASE, "seed"])
    rows = []
    for (tau, rate), (mean, error) in PUBLISHED.items():
        row = {"τ": tau, "learning rate": str(rate), "published": f"{mean} ± {error}"}
        for rule, settings in RULES.items():
            wanted = BASE | {"tau": tau, "optimizer.lr": rate}
            wanted |= {"target": settings.get("target", "burst")}
            wanted |= {"target.unit": settings.get("unit", "step")}
            is_wanted = (every[list(wanted)] == pd.Series(wanted)).all(axis=1)
            scores = every.loc[is_wanted, "performance"].to_numpy()
            row[rule] = _mean_and_error(scores) if len(scores) else ""
            if rule == "burst":
                gap = abs(scores.mean() - mean) / np.hypot(stats.sem(scores), error)
                row["agrees"] = f"{'yes' if gap <= 3 else 'no'} ({gap:.1f})"
        rows.append(row)
    return to_markdown(pd.DataFrame(rows))


def _claims(runs: Runs) -> Iterator[tuple[str, Callable[[], Evidence]]]:
    for claim, weigh in {
        "learns faster than": _learns_faster,
        "has a narrower confidence band than": _narrower_confidence,
        "has a narrower tolerance band than": _narrower_tolerance,
    }.items():
        for more, less in PAIRS:
            yield f"τ = {more} {claim} τ = {less}", partial(weigh, runs, more, less)
    for name, sweep in SWEEPS.items():
        yield (
            f"τ = 4 is less sensitive to {name} than τ = 1",
            partial(_less_sensitive, runs, *sweep),
        )
    yield "τ = 4 with batch 8 beats τ = 1 with batch 32", partial(_small_batches, runs)
    for tau in GAUSSIAN_TAUS:
        yield f"Performance at τ = {tau} is roughly Gaussian", partial(_gaussian, runs, tau)


def _rule_gaps(by_rule: dict[str, RunsUnderRule]) -> str:
    rivals = list(RULES)[1:]
    confidence = simultaneous(len(rivals) * len(RULE_TAUS[1:]) * len(RULE_RATES))
    rows = []
    for rate, tau in product(RULE_RATES, RULE_TAUS):
        row = {"learning rate": str(rate), "τ": tau}
        with suppress(NotRunError):
            burst = by_rule["burst"].scores(tau=tau, lr=rate)
            row["burst"] = _mean_and_error(burst)
            for rule in rivals if tau > 1 else ():
                gap = mean_interval(by_rule[rule].scores(tau=tau, lr=rate) - burst, confidence)
                row[f"{rule}, minus burst"] = with_interval(*map(float, gap))
        rows.append(row)
    return to_markdown(pd.DataFrame(rows).fillna(""))


def _mean_and_error(scores: Array) -> str:
    return f"{scores.mean():.1f} ± {stats.sem(scores):.1f}"


def _learns_faster(runs: Runs, more: int, less: int) -> Evidence:
    def steps(lengths: Array, returns: Array) -> float:
        return min(steps_to_threshold(lengths, returns, -200, STEPS), STEPS)

    difference = per_run(runs.of(tau=more), steps) - per_run(runs.of(tau=less), steps)
    return below("difference in steps to −200", mean_interval(difference, simultaneous(len(PAIRS))))


def _curves(runs: Runs, tau: int) -> Array:
    return per_run(runs.of(tau=tau), partial(returns_at, steps=np.arange(100, STEPS + 1, 100)))


def _narrower_confidence(runs: Runs, more: int, less: int) -> Evidence:
    ratio = spread_ratio(_curves(runs, more), _curves(runs, less), simultaneous(len(PAIRS)))
    return below("ratio of standard deviations", ratio, 1)


def _narrower_tolerance(runs: Runs, more: int, less: int) -> Evidence:
    def log_ratio(pair: Array) -> float:
        widths = np.ptp(pair, axis=-1).mean(axis=-1)
        return float(np.log(widths[0] / widths[1]))

    both = np.stack([_curves(runs, more), _curves(runs, less)])
    without = np.array([log_ratio(np.delete(both, seed, axis=-1)) for seed in range(runs.seeds)])
    logs = jackknife(log_ratio(both), without, simultaneous(len(PAIRS)))
    return below("ratio of mean widths", Interval(*np.exp(logs)), 1)


def _less_sensitive(runs: Runs, name: str, values: list[float]) -> Evidence:
    made = {}
    for value in values:
        with suppress(NotRunError):
            made[value] = runs.across("tau", (4, 1), **{name: value})
    if len(made) < 3:
        raise NotRunError
    more, less = np.stack(list(made.values()), axis=1)
    measure = f"change in shortfall (mean performance {less.mean():.0f} to {more.mean():.0f})"
    measure += "".join(f", without {value:,}" for value in values if value not in made)
    return below(measure, sensitivity_change(more, less, simultaneous(len(SWEEPS))))


def _small_batches(runs: Runs) -> Evidence:
    difference = paired_differences(runs.scores(tau=4, batch_size=8), runs.scores())
    return above("difference in performance", difference)


def _gaussian(runs: Runs, tau: int) -> Evidence:
    scores = runs.scores(tau=tau)
    level = simultaneous(len(GAUSSIAN_TAUS))
    bounds = stats.bootstrap(
        [scores], stats.skew, confidence_level=level, rng=0
    ).confidence_interval
    measure = f"skewness (Shapiro–Wilk p = {stats.shapiro(scores).pvalue:.1g})"
    return claims.no_difference(measure, Interval(stats.skew(scores), *bounds), 0.5)
