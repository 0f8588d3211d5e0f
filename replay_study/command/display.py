"""What a command prints before and after its runs."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from rich.filesize import decimal

from replay_study.config.budget import never_due
from replay_study.config.keys import flatten, spell, swept_values
from replay_study.messages.tables import align
from replay_study.messages.wording import count, number
from replay_study.planning.backlog import Backlog
from replay_study.planning.plan import Plan
from replay_study.planning.schedule import finish_time
from replay_study.store.ages import current_runs
from replay_study.store.labels import LABELS, telling_columns
from replay_study.training.records import Run

_MOST_ROWS, _MOST_VALUES = 40, 12


class Grid:
    """A plan's configs, told apart by their labels and the keys that vary."""

    def __init__(self, plan: Plan) -> None:
        self._configs = {
            entry.cell.id: {"arm": entry.arm, "environment": entry.environment}
            | flatten(entry.cell.config.model_dump(mode="json"))
            for entry in plan.entries
        }
        self.values = swept_values(self._configs.values())
        for label in self.values.keys() & LABELS:  # As they were declared.
            self.values[label] = list(dict.fromkeys(getattr(e, label) for e in plan.entries))
        self.swept = [key for key in self.values if key not in LABELS]
        self.keys = telling_columns(self._configs.values())
        self.learners = self.values.get("learner", [plan.entries[0].cell.config.learner])

    def cells(self, config_id: str) -> list[str]:
        return [spell(self._configs[config_id].get(key)) for key in self.keys]

    def label(self, config_id: str) -> str:
        return "".join(map("{}={} ".format, self.keys, self.cells(config_id)))


def describe(backlog: Backlog, grid: Grid, workers: int) -> str:
    plan, missing = backlog.plan, len(backlog)
    lines = [
        f"{plan.path}: {count(plan.runs, 'run')} of {count(len(plan.entries), 'configuration')} "
        f"on the {' and '.join(grid.learners)} learner, {plan.runs - missing:,} already stored"
    ]
    for key, values in ((key, grid.values[key]) for key in grid.keys if key in grid.values):
        more = f", and {len(values) - _MOST_VALUES:,} more" if len(values) > _MOST_VALUES else ""
        lines.append(f"  {key}: {', '.join(map(spell, values[:_MOST_VALUES]))}{more}")
    if plan.command.dry_run and (rounds := plan.command.rounds):
        lines.append(f"That is the most: the first round has {rounds[0]} seeds of each.")
    slow = {
        "torch": "The slower torch learner is needed",
        "fused": "The optimizer's step runs in Python",
    }
    reasons = (
        f"{slow[e.cell.config.learner]}: {e.torch_reason}." for e in plan.entries if e.torch_reason
    )
    lines += dict.fromkeys(reasons)
    late = Counter(
        text for e in plan.entries for text in never_due(e.cell.config, plan.command.log)
    )
    lines += [f"In {count(configs, 'configuration')}, {text}." for text, configs in late.items()]
    if unrepeatable := sum(not entry.cell.repeatable for entry in plan.entries):
        lines.append(
            f"The runs of {count(unrepeatable, 'configuration')} cannot be repeated: "
            "the environment or the network differs each time, even from one seed."
        )
    if missing:
        workers, is_local = min(workers, missing), plan.command.executor.name == "local"
        work = f" on {count(workers, 'worker')}" if is_local else ""
        if backlog.is_timed:
            work += f": about {_time_needed(backlog, workers if is_local else 1)}"
        lines.append(f"{missing:,} to run{work}, taking {decimal(round(backlog.disk))} of disk")
    return "\n".join(lines)


def _time_needed(backlog: Backlog, workers: int) -> str:
    alone = f"{duration(backlog.seconds)} of one core"
    seconds = np.array([backlog.costs[cell].seconds for cell in backlog.cells])
    together = finish_time(seconds, np.array([*backlog.counts.values()]), [], workers)
    return f"{duration(together)} ({alone})" if workers > 1 else alone


class Scores:
    """The performances of a plan's stored runs, by configuration."""

    def __init__(self, plan: Plan, redone: Iterable[Run] = ()) -> None:
        self._scores: dict[str, list[float]] = {entry.cell.id: [] for entry in plan.entries}
        self._sums: dict[str, float] = defaultdict(float)
        self.statuses: Counter[tuple[str, str]] = Counter()
        seeds = {entry.cell.id: set(entry.seeds) for entry in plan.entries}
        for run in redone:
            seeds[run.cell.id].remove(run.seed)
        names = ["config_id", "seed", "status", "performance"]
        stored = current_runs(plan.path, names)
        columns = (stored[name].to_numpy().tolist() for name in names)
        for cell, seed, status, score in zip(*columns, strict=True):
            if seed in seeds.get(cell, ()):
                self.add(cell, status, score)

    def add(self, cell: str, status: str, score: Any) -> None:
        self.statuses[cell, status] += 1
        if status != "failed":
            self._scores[cell].append(score)
            self._sums[cell] += score

    def fitting(self, rows: int, first: Collection[str] = ()) -> tuple[list[str], str]:
        """All the configurations, or else these and the best, with a line that says so."""
        if len(self._scores) <= rows:
            return list(self._scores), ""
        means = {cell: total / len(self._scores[cell]) for cell, total in self._sums.items()}
        best = heapq.nlargest(min(rows, 10), means, key=means.__getitem__)
        note = f"The {len(best)} highest of {len(self._scores):,} means are flattered by luck.\n"
        return list(dict.fromkeys([*best, *first]))[:rows], note if best else ""

    def table(self, grid: Grid, cells: list[str]) -> list[list[Any]]:
        rows: list[list[Any]] = [
            [*grid.keys, "performance", "± s.e.", "runs", "diverged", "failed"]
        ]
        for cell in cells:
            counts = self.statuses[cell, "diverged"], self.statuses[cell, "failed"]
            scores = self._scores[cell]
            rows.append([*grid.cells(cell), *_mean_and_error(scores), len(scores), *counts])
        return rows


def summarise(plan: Plan, grid: Grid) -> str:
    """A table of the plan's stored runs, and where they are."""
    scores = Scores(plan)
    shown, note = scores.fitting(_MOST_ROWS)
    if failed := sum(runs for (_, status), runs in scores.statuses.items() if status == "failed"):
        note += f"The means leave out {count(failed, 'failed run')}, and so may be biased.\n"
    hint = "" if plan.command.draw else " Draw them with: python -m replay_study.figures"
    return f"{align(scores.table(grid, shown))}\n{note}Results are in {plan.path}.{hint}"


def _mean_and_error(scores: list[float]) -> list[str]:
    if not scores:
        return ["-", "-"]
    mean, n = sum(scores) / len(scores), len(scores)
    error = math.sqrt(sum((score - mean) ** 2 for score in scores) / (n * max(n - 1, 1)))
    return [number(mean), number(error) if n > 1 else "-"]


def duration(seconds: float) -> str:
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{math.ceil(seconds)} s"
