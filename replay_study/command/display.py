"""What a command prints before and after its runs."""

import math
import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from replay_study.config.keys import flatten, spell, swept_values
from replay_study.messages.wording import count, number
from replay_study.planning.backlog import Backlog
from replay_study.planning.plan import Plan
from replay_study.store.index import read_index

_MOST_ROWS, _MOST_VALUES = 40, 12


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


class Grid:
    """A plan's configs, told apart by the keys that vary."""

    def __init__(self, plan: Plan) -> None:
        self.configs = {e.cell.id: flatten(e.cell.config.model_dump()) for e in plan.entries}
        self.swept = swept_values(self.configs.values())
        self.learners = self.swept.get("learner", [plan.entries[0].cell.config.learner])

    def cells(self, config_id: str) -> list[str]:
        return [spell(self.configs[config_id].get(key)) for key in self.swept]

    def label(self, config_id: str) -> str:
        return "".join(map("{}={} ".format, self.swept, self.cells(config_id)))


def describe(backlog: Backlog, grid: Grid, workers: int) -> str:
    plan, missing = backlog.plan, len(backlog)
    lines = [
        f"{plan.path}: {count(plan.runs, 'run')} of {count(len(plan.entries), 'configuration')} "
        f"on the {' and '.join(grid.learners)} learner, {plan.runs - missing:,} already stored"
    ]
    for key, values in grid.swept.items():
        more = f", and {len(values) - _MOST_VALUES:,} more" if len(values) > _MOST_VALUES else ""
        lines.append(f"  {key}: {', '.join(map(spell, values[:_MOST_VALUES]))}{more}")
    if unrepeatable := sum(not entry.cell.repeatable for entry in plan.entries):
        lines.append(
            f"The runs of {count(unrepeatable, 'configuration')} cannot be repeated: "
            "the environment gives another trajectory each time, even from one seed."
        )
    if missing:
        workers = min(workers, missing)
        wall = max(backlog.seconds / workers, backlog.seconds_of(next(iter(backlog))))
        time = f"{_duration(backlog.seconds)} of one core"
        if plan.command.executor.name == "local":
            time = f"{_duration(wall)} on {count(workers, 'worker')}" + f" ({time})" * (workers > 1)
        disk = tqdm.format_sizeof(backlog.disk, "B")
        lines.append(f"{missing:,} to run: about {time}, and {disk} of disk")
    return "\n".join(lines)


def summarise(plan: Plan, grid: Grid) -> str:
    """A table of the plan's stored runs, and where they are."""
    stored = read_index(plan.path, ["config_id", "seed", "performance"]).runs
    seeds = {entry.cell.id: set(entry.seeds) for entry in plan.entries}
    scores: dict[str, list[float]] = defaultdict(list)
    statuses: Counter[tuple[str, str]] = Counter()
    columns = (
        stored[name].to_numpy().tolist() for name in ("config_id", "seed", "status", "performance")
    )
    for config_id, seed, status, score in zip(*columns, strict=True):
        if seed in seeds.get(config_id, ()):
            statuses[config_id, status] += 1
            scores[config_id] += [] if status == "failed" else [score]

    shown, note = list(seeds), ""
    if len(shown) > _MOST_ROWS:
        shown = sorted(shown, key=lambda cell: -statistics.fmean(scores[cell] or [-math.inf]))[:10]
        note = f"These are the 10 highest of {len(seeds):,} means, and so flattered by luck.\n"
    if failed := sum(statuses[cell, "failed"] for cell in seeds):
        note += f"The means leave out {count(failed, 'failed run')}, and so may be biased.\n"
    header = [*grid.swept, "runs", "diverged", "failed", "performance", "± s.e."]
    rows = [
        [
            *grid.cells(cell),
            len(scores[cell]),
            statuses[cell, "diverged"],
            statuses[cell, "failed"],
            *_mean_and_error(scores[cell]),
        ]
        for cell in shown
    ]
    where = f"Results are in {plan.path}. Draw them with: python -m replay_study.figures"
    return f"{_table([header, *rows])}\n{note}{where}"


def _mean_and_error(scores: list[float]) -> list[str]:
    if not scores:
        return ["-", "-"]
    mean, n = sum(scores) / len(scores), len(scores)
    error = math.sqrt(sum((score - mean) ** 2 for score in scores) / (n * max(n - 1, 1)))
    return [number(mean), number(error) if n > 1 else "-"]


def _table(rows: Sequence[Sequence[Any]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, map(str, row), widths)) for row in rows)


def _duration(seconds: float) -> str:
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:,.0f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{math.ceil(seconds)} s"
