"""A sweep as it goes: each configuration's score so far, and the time that is left."""

import sys
import time
from collections import defaultdict
from typing import Any

from replay_study.command.clock import Clock
from replay_study.command.display import Grid, Scores, duration
from replay_study.execution.events import Event, Progress
from replay_study.messages.console import say
from replay_study.messages.tables import align
from replay_study.messages.wording import number
from replay_study.planning.backlog import Backlog
from replay_study.training.records import Outcome, Run

_MOST_FAILURES_SHOWN = 20
_REDRAW_SECONDS = 0.5
_LOG_SECONDS = 5.0, 60.0
"""Where there is no terminal: the time before the first line, and between the later ones."""
_BAR_WIDTH = 20


class LiveView:
    def __init__(self, backlog: Backlog, grid: Grid, workers: int | None, is_hidden: bool) -> None:
        self._grid, self._total, self._clock = grid, len(backlog), Clock(backlog, workers)
        self.finished = self.failed = 0
        self._started = time.monotonic()
        self._due = float("inf") if is_hidden else self._started + _LOG_SECONDS[0]
        self._live: Any = None
        if sys.stderr.isatty() and not is_hidden:
            from rich.console import Console
            from rich.live import Live

            self._scores, self._due = Scores(backlog.plan, redone=backlog), self._started
            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(console=console, auto_refresh=False, transient=True)
            self._live.start()

    def show(self, event: Event) -> None:
        if isinstance(event, str):
            say(event)
        elif event:
            self._clock.note(event)
            if not isinstance(event, Progress):
                self._count(event.run, event.outcome)
        if time.monotonic() < self._due:
            return
        if self._live:
            self._draw()
        else:
            say(self._status())
        self._due = time.monotonic() + (_REDRAW_SECONDS if self._live else _LOG_SECONDS[1])

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _count(self, run: Run, outcome: Outcome) -> None:
        self.finished += 1
        if self._live:
            self._scores.add(run.cell.id, outcome.status, outcome.performance)
        if outcome.status == "failed":
            self.failed += 1
            if self.failed <= _MOST_FAILURES_SHOWN:
                cause = str(outcome.error).splitlines()[-1]
                say(f"Failed: {self._grid.label(run.cell.id)}seed={run.seed}: {cause}")

    def _draw(self) -> None:
        from rich.text import Text

        running = defaultdict(list)
        for event in self._clock.running.values():
            running[event.run.cell.id].append(f"{number(event.recent_return)} at {event.share:.0%}")
        shown, note = self._scores.fitting(max(self._live.console.height - 5, 1), first=running)
        header, *rows = self._scores.table(self._grid, shown)
        now = ["recent return", *(", ".join(running[cell][:2]) for cell in shown)]
        table = align([[*row, text] for row, text in zip([header, *rows], now, strict=True)])
        text = Text(f"{table}\n{note}{self._status()}", no_wrap=True, overflow="ellipsis")
        self._live.update(text, refresh=True)

    def _status(self) -> str:
        share, left = self._clock.read()
        bar = f"|{'#' * round(share * _BAR_WIDTH):{_BAR_WIDTH}}| " if self._live else ""
        failures = f", {self.failed:,} failed" if self.failed else ""
        runs = f"{self.finished:,}/{self._total:,} runs{failures}"
        ending = "" if left is None else f", about {duration(left)} left"
        return (
            f"{share:4.0%} {bar}{runs}, {duration(time.monotonic() - self._started)} so far{ending}"
        )
