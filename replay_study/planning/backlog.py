"""The runs of a plan that are not stored yet, longest first."""

import math
from collections.abc import Iterator, Mapping

from replay_study.config.schema import LogConfig
from replay_study.planning.plan import Plan
from replay_study.records import Run


class Backlog:
    def __init__(self, plan: Plan, stored: Mapping[str, LogConfig]) -> None:
        """`stored` gives the outputs of each run that has a result."""
        self.plan = plan
        self.costs = {entry.cell.id: entry.cost for entry in plan.entries}
        self.runs: list[Run] = []
        asked = plan.command.log
        combined = {held: _combine(held, asked) for held in set(stored.values())}
        lacking = {id(held): both for held, both in combined.items() if both != held}
        for entry in sorted(plan.entries, key=lambda entry: -entry.cost.seconds):
            for seed in entry.seeds:
                held = stored.get(f"{entry.cell.id}-{seed}")
                if log := asked if held is None else lacking.get(id(held)):
                    self.runs.append(Run(entry.cell, seed, log))
        self.seconds = math.fsum(map(self.seconds_of, self.runs))
        self.disk = math.fsum(self.costs[run.cell.id].disk for run in self.runs)

    def seconds_of(self, run: Run) -> float:
        return self.costs[run.cell.id].seconds

    def packs(self, seconds: float) -> Iterator[list[Run]]:
        """The runs in order, in packs that take about this long, or alone if longer."""
        pack: list[Run] = []
        filled = 0.0
        for run in self.runs:
            pack.append(run)
            filled += self.seconds_of(run)
            if filled >= seconds:
                yield pack
                pack, filled = [], 0.0
        if pack:
            yield pack


def _combine(held: LogConfig, asked: LogConfig) -> LogConfig:
    """A run that is redone for one output keeps its others."""
    return held.model_copy(update=asked.model_dump(exclude_defaults=True))
