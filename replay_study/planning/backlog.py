"""The runs of a plan that are not stored yet, in an order that finishes whole seeds early."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial

from replay_study.planning.cost import footprint
from replay_study.planning.machine import Needs
from replay_study.planning.plan import Plan
from replay_study.training.records import Cell, Run, outputs_text, serves


class Backlog:
    """Sized and iterable. Its runs are made as they are asked for, since there may be millions."""

    def __init__(self, plan: Plan, stored: Mapping[str, str]) -> None:
        """`stored` gives the `log` column of each run that has a result."""
        self.plan = plan
        self._sources = plan.metric_sources
        self.outputs = outputs_text(plan.command.log, self._sources)
        is_served = cache(partial(serves, self.outputs))
        self.cells: dict[str, Cell] = {}
        self.counts: dict[str, int] = {}
        """How many runs each of those cells lacks."""
        self._by_seed: dict[int, list[Cell]] = defaultdict(list)
        for entry in sorted(plan.entries, key=lambda entry: -entry.cost.seconds):
            cell = entry.cell
            if seeds := [s for s in entry.seeds if not is_served(stored.get(f"{cell.id}-{s}"))]:
                self.cells[cell.id], self.counts[cell.id] = cell, len(seeds)
            for seed in seeds:
                self._by_seed[seed].append(cell)
        self.costs = {e.cell.id: e.cost for e in plan.entries if e.cell.id in self.cells}
        self.is_timed = False
        self._size = sum(self.counts.values())

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Run]:
        """Within a seed, the longest come first."""
        seconds = {cell: cost.seconds for cell, cost in self.costs.items()}
        for seed in sorted(self._by_seed):
            for cell in sorted(self._by_seed[seed], key=lambda cell: -seconds[cell.id]):
                yield Run(cell, seed, self.plan.command.log, self._sources)

    @property
    def seconds(self) -> float:
        return math.fsum(self.costs[cell].seconds * runs for cell, runs in self.counts.items())

    @property
    def disk(self) -> float:
        return math.fsum(self.costs[cell].disk * runs for cell, runs in self.counts.items())

    def seconds_of(self, run: Run) -> float:
        return self.costs[run.cell.id].seconds

    def needs(self, cells: Iterable[Cell] | None = None) -> Needs:
        """The most that any run needs, of all or of these cells."""
        distinct = self.cells if cells is None else {cell.id: cell for cell in cells}
        return Needs(
            memory=max(self.costs[cell].memory for cell in distinct),
            footprint=max(footprint(cell, self.plan.command.log) for cell in distinct.values()),
        )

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
