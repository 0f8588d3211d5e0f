"""One progress bar for a sweep, weighted by each run's estimated time."""

import sys

from tqdm import tqdm

from replay_study.command.display import Grid, say
from replay_study.execution.attempt import Progress
from replay_study.planning.backlog import Backlog
from replay_study.training.records import Result

_MOST_FAILURES_SHOWN = 20


class ProgressBar:
    def __init__(self, backlog: Backlog, grid: Grid, is_hidden: bool) -> None:
        self._backlog, self._grid = backlog, grid
        self._shares: dict[str, float] = {}
        self.finished = self.failed = 0
        self._bar = tqdm(
            total=backlog.seconds,
            desc=f"0/{len(backlog):,} runs",
            bar_format="{percentage:3.0f}%|{bar}| {desc} [{elapsed} so far, {remaining} left]",
            smoothing=0,
            miniters=0,
            mininterval=0.2 if sys.stderr.isatty() else 30,
            disable=is_hidden,
        )

    def show(self, event: Result | Progress) -> None:
        run = event.run
        before = self._shares.pop(run.id, 0.0)
        if isinstance(event, Progress):
            share = self._shares[run.id] = event.share
        else:
            share = 1.0
            self._count(event)
        left = self._backlog.seconds - self._bar.n  # Rounding must not miss or pass the end.
        is_over = self.finished == len(self._backlog)
        self._bar.update(
            left if is_over else min((share - before) * self._backlog.seconds_of(run), left)
        )

    def close(self) -> None:
        self._bar.close()

    def _count(self, result: Result) -> None:
        run, outcome = result
        self.finished += 1
        if outcome.status == "failed":
            self.failed += 1
            if self.failed <= _MOST_FAILURES_SHOWN:
                cause = str(outcome.error).splitlines()[-1]
                say(f"Failed: {self._grid.label(run.cell.id)}seed={run.seed}: {cause}")
        failures = f", {self.failed:,} failed" if self.failed else ""
        text = f"{self.finished:,}/{len(self._backlog):,} runs{failures}"
        self._bar.set_description_str(text, refresh=False)
