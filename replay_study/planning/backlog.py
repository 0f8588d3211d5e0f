"""The runs of a plan that are not stored yet, longest first."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial

from replay_study.config.schema import LogConfig
from replay_study.planning.plan import Plan
from replay_study.training.records import Run, outputs_text


class Backlog:
    """Sized and iterable. Its runs are made as they are asked for, since there may be millions."""

    def __init__(self, plan: Plan, stored: Mapping[str, str]) -> None:
        """`stored` gives the `log` setting, as JSON, of each run that has a result."""
        self.plan, self._stored = plan, stored
        self.costs = {entry.cell.id: entry.cost for entry in plan.entries}
        self._sources: tuple[str, ...] = ()
        self._log_to_add = cache(partial(_log_to_add, plan.command.log, self._sources))
        self._missing = []
        for entry in sorted(plan.entries, key=lambda entry: -entry.cost.seconds):
            cell, seeds = entry.cell, entry.seeds
            if missing := [s for s in seeds if self._log_to_add(stored.get(f"{cell.id}-{s}"))]:
                self._missing.append((cell, missing))
        costs = [(self.costs[cell.id], len(seeds)) for cell, seeds in self._missing]
        self._size = sum(runs for _, runs in costs)
        self.seconds = math.fsum(cost.seconds * runs for cost, runs in costs)
        self.disk = math.fsum(cost.disk * runs for cost, runs in costs)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Run]:
        for cell, seeds in self._missing:
            for seed in seeds:
                if log := self._log_to_add(self._stored.get(f"{cell.id}-{seed}")):
                    yield Run(cell, seed, log, self._sources)

    def seconds_of(self, run: Run) -> float:
        return self.costs[run.cell.id].seconds

    def packs(self, seconds: float, runs: Iterable[Run] | None = None) -> Iterator[list[Run]]:
        """All the runs, or these, in order and in packs that take about this long."""
        pack: list[Run] = []
        filled = 0.0
        for run in self if runs is None else runs:
            pack.append(run)
            filled += self.seconds_of(run)
            if filled >= seconds:
                yield pack
                pack, filled = [], 0.0
        if pack:
            yield pack


def _log_to_add(asked: LogConfig, sources: tuple[str, ...], stored: str | None) -> LogConfig | None:
    """What a run must log, or None if it has. One that is redone keeps its other outputs."""
    if stored is None:
        return asked
    wanted, held = json.loads(outputs_text(asked, sources)), json.loads(stored)
    held_metrics = held.pop("metrics", [])
    has_metrics = all(metric in held_metrics for metric in wanted.pop("metrics", []))
    # An evaluation's settings go together: one at ε = 0.01 does not serve for one at 0.
    kept = {k: v for k, v in held.items() if not (asked.evaluate_every and k.startswith("evaluat"))}
    if kept | wanted == held and has_metrics:
        return None
    return LogConfig.model_validate(kept | asked.model_dump(exclude_defaults=True))
