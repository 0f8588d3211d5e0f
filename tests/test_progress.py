"""What a sweep shows as it goes, and what it expects to take."""

import heapq
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import ENVIRONMENT, plan_of, start

import replay_study
from replay_study.command import clock
from replay_study.execution.events import TICK_SECONDS, Progress
from replay_study.planning import timing
from replay_study.planning.backlog import Backlog
from replay_study.training import train
from replay_study.training.records import Outcome, Result

SLOW = ["env=gymnasium", "env.id=toys:Slow-v0"]


def simulate(backlog, workers, seconds_of):
    """Each event of a sweep, with its moment."""
    free_at, events = [3.0] * workers, []
    for run in backlog:
        begun, seconds = free_at[0], seconds_of(run)
        heapq.heapreplace(free_at, begun + seconds)
        for spent in np.arange(TICK_SECONDS, seconds, TICK_SECONDS):
            events.append((begun + spent, Progress(run, spent / seconds, spent, 0.0)))
        events.append((begun + seconds, Result(run, Outcome("completed", seconds=seconds))))
    return sorted(events, key=lambda pair: pair[0])


@pytest.mark.parametrize("workers", [1, 2, 16])
@pytest.mark.parametrize("truth", [lambda tau: 3 * tau, lambda tau: 40 + tau / 9, lambda tau: 0.02])
def test_the_time_left_is_right_after_a_tenth_whatever_was_guessed(monkeypatch, workers, truth):
    backlog = Backlog(plan_of(f"tau=1,2,8,32 seeds={40 if truth(1) > 1 else 4000}"), {})
    noise, now = np.random.default_rng(0), SimpleNamespace(monotonic=None)
    monkeypatch.setattr(clock, "time", now)
    events = simulate(
        backlog, workers, lambda r: truth(r.cell.config.tau) * noise.uniform(0.8, 1.2)
    )
    ours, end = clock.Clock(backlog, workers), events[-1][0]
    looks = [3 + share * (end - 3) for share in (0.7, 0.4, 0.1)]
    for moment, event in events:
        now.monotonic = lambda moment=moment: moment
        ours.note(event)
        if looks and moment >= looks[-1]:
            looks.pop()
            assert ours.read()[1] == pytest.approx(end - moment, rel=0.25)
    assert not looks


def test_an_estimate_comes_from_the_real_environment(monkeypatch):
    """On a clock that only the user's code moves, so that a busy machine changes nothing."""
    now = SimpleNamespace(seconds=0.0)

    def pass_time(seconds=1e-7):
        now.seconds += seconds
        return now.seconds

    grid = "env.kwargs.seconds=0.001,0.01 steps=1000000 agent.exploration=softmax"
    grid += " replay.train_every=500 log.metrics=[toys:slow_metric] log.diagnostics_every=2000"
    backlog = Backlog(plan_of(f"{' '.join(SLOW)} {grid}"), {})
    Path("slow").touch()
    monkeypatch.setattr("time.sleep", pass_time)
    for module in (timing, train):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(perf_counter=pass_time, monotonic=float)
        )
    timing.measure(backlog, patience=1)
    assert list(map(backlog.seconds_of, backlog)) == pytest.approx([10_500, 1500], rel=0.02)


def test_a_terminal_shows_each_configurations_score_so_far(tmp_path):
    Path("slow").touch()
    ours, theirs = pty.openpty()
    terminal = {"stderr": theirs, "env": ENVIRONMENT | {"TERM": "xterm", "COLUMNS": "120"}}
    grid = [*SLOW, "steps=400", "tau=1,2", "seeds=50", "workers=1", "study=s"]
    process, screen = start(tmp_path, *grid, **terminal), ""
    os.close(theirs)
    while not re.search(r"1/100 runs.* left", screen):
        screen += os.read(ours, 4096).decode(errors="replace")
    process.terminate()
    with suppress(OSError):
        while os.read(ours, 4096):
            pass
    process.communicate()
    run = replay_study.load("multirun/s").runs.iloc[0]
    assert re.search(rf" {run['tau']:g} +{run['performance']:.3g} +- +1 +0 +0 ", screen), screen
    assert re.search(r"\d at \d+%", screen)
    assert "already stored" in screen


def test_a_first_report_is_begun_after_a_tenth_of_the_runs(monkeypatch):
    stored = []

    class Figures(subprocess.Popen):
        def __init__(self, command, **options):
            stored.append(replay_study.load(command[-1]).runs[["tau", "seed"]].to_numpy().tolist())
            super().__init__([sys.executable, "-Sc", ""], **options)

    monkeypatch.setattr(subprocess, "Popen", Figures)
    replay_study.run("steps=10 tau=1,2 seeds=20 workers=1 draw=true")
    assert stored[0] == [[1, 0], [1, 1], [2, 0], [2, 1]]
    assert list(map(len, stored)) == [4, 40]


def test_a_report_that_cannot_be_drawn_is_an_error():
    Path("multirun/s/report.html").mkdir(parents=True)
    with pytest.raises(replay_study.UsageError, match="stored, but their report was not drawn"):
        replay_study.run("steps=10 study=s draw=true")
    assert len(replay_study.load("multirun/s").runs) == 1


@pytest.mark.parametrize("line", ["replay_study --cfg job", "replay_study.studies list"])
def test_a_reader_that_leaves_early_ends_a_command_quietly(tmp_path, line):
    module, *arguments = line.split()
    reader, writer = os.pipe()
    os.close(reader)
    process = start(tmp_path, *arguments, module=module, stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)
