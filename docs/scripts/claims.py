"""Weigh a claim: look up paired runs, and turn an interval into a verdict."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from docs.scripts.blocks import DOCS
from replay_study.figures.tables import to_markdown
from replay_study.messages.wording import with_interval
from replay_study.statistics.intervals import Array, Interval
from replay_study.store.study import Study

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"


class NotRunError(Exception):
    """A configuration lacks some of its seeds."""


class Evidence(NamedTuple):
    measure: str
    interval: Interval
    verdict: str


class Runs:
    """Finds a configuration's runs in any of several studies, by how it differs from the base."""

    def __init__(self, studies: Sequence[Study], base: dict[str, Any], seeds: int) -> None:
        self.studies, self.base, self.seeds = studies, base, seeds

    def of(self, **changes: Any) -> Study:
        """A key is given by its last part, such as `lr`."""
        keys = {key.rpartition(".")[2]: key for key in self.base}
        wanted = self.base | {keys[name]: value for name, value in changes.items()}
        results = {"seed": range(self.seeds), "status": ["completed", "diverged"]}
        for study in self.studies:
            found = study.select(wanted | results)
            if len(found.configs) == 1 and len(found.runs) == self.seeds:
                return found
        raise NotRunError

    def scores(self, **changes: Any) -> Array:
        return self.of(**changes).runs["performance"].to_numpy()

    def across(self, name: str, values: Iterable[Any], **changes: Any) -> Array:
        return np.array([self.scores(**changes, **{name: value}) for value in values])


def recorded(name: str) -> pd.DataFrame:
    """A study's scores as `docs/data` holds them, for tables that need no more of its runs."""
    return pd.read_csv(DOCS / "data" / f"{name}.csv")


def per_run(study: Study, measure: Callable[[Array, Array], Any]) -> Array:
    """A measure of each run's episode lengths and returns, with the seed as the last axis."""
    logs = dict(study.logs("episode_length", "episode_return"))
    return np.array([measure(*logs[run_id]) for run_id in study.runs["run_id"]]).T


def above(measure: str | list[str], interval: Interval, level: float = 0) -> Evidence:
    """The claim is that every value is above the level. The one that decides is shown."""
    estimate, low, high = np.atleast_1d(*interval)
    verdict = HOLDS if (low > level).all() else FAILS if (high < level).any() else UNDECIDED
    shown = high.argmin() if verdict == FAILS else low.argmin()
    name = measure if isinstance(measure, str) else measure[shown]
    return Evidence(name, Interval(estimate[shown], low[shown], high[shown]), verdict)


def below(measure: str | list[str], interval: Interval, level: float = 0) -> Evidence:
    mirrored = above(measure, _negated(interval), -level)
    return mirrored._replace(interval=_negated(mirrored.interval))


def no_difference(measure: str, interval: Interval, margin: float) -> Evidence:
    _, low, high = single = Interval(*(float(np.squeeze(part)) for part in interval))
    differs = low > margin or high < -margin
    verdict = HOLDS if -margin < low and high < margin else FAILS if differs else UNDECIDED
    return Evidence(measure, single, verdict)


def claims_table(
    claims: Iterable[tuple[str, Callable[[], Evidence]]], *, lists_unrun: bool = True
) -> str:
    rows = []
    for claim, weigh in claims:
        try:
            measure, interval, verdict = weigh()
            rows.append([claim, verdict, measure, with_interval(*map(float, interval))])
        except NotRunError:
            if lists_unrun:
                rows.append([claim, "not run", "", ""])
    return to_markdown(pd.DataFrame(rows, columns=["claim", "verdict", "measure", "estimate"]))


def _negated(interval: Interval) -> Interval:
    return Interval(-interval.estimate, -interval.high, -interval.low)
