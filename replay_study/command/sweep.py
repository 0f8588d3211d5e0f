"""Carry out a plan: run what is missing, and store each result."""

import math
from contextlib import closing

import numpy as np

from replay_study.command.display import Grid, describe, duration, summarise
from replay_study.command.drawing import Drawing
from replay_study.command.progress import LiveView
from replay_study.command.rounds import rounds_of
from replay_study.command.tuning import stages_of, whole_search
from replay_study.execution import check_installed, execute
from replay_study.execution.interrupts import PATIENCE_SECONDS, interruptible
from replay_study.messages.console import say
from replay_study.messages.errors import UsageError
from replay_study.messages.wording import count
from replay_study.planning.backlog import Backlog
from replay_study.planning.machine import count_workers, processor_time_limit, refuse_beyond_ulimits
from replay_study.planning.plan import Plan
from replay_study.store.ages import COLUMNS, Ages, as_planned, current_runs
from replay_study.store.checkpoints import checkpointed_runs, discard_checkpoints
from replay_study.store.index import logs_of, read_index
from replay_study.store.manifest import read_manifest
from replay_study.store.planned import (
    NO_PLAN,
    StoredPlan,
    hashes,
    plan_after,
    read_plan,
    record_plan,
)
from replay_study.store.writer import Writer, open_for_writing
from replay_study.training.records import Result
from replay_study.usercode.inputs import Inputs, agree

_TIMING_SECONDS = 5.0, 30.0
"""The most that is spent on timing: for the live view, and where more depends on it."""
_WORTH_TIMING_STEPS = 100_000
_ROOM_TO_READ = 150e6
"""The address space that Arrow reserves when it is first used."""


def sweep(plan: Plan, arguments: list[str]) -> int:
    """Returns how many runs failed."""
    command, grid, failed = plan.command, Grid(plan), 0
    check_installed(command.executor)
    refuse_beyond_ulimits(_ROOM_TO_READ)
    parts = stages_of(plan) if plan.contests else rounds_of(plan)  # It may refuse the rounds.
    if command.dry_run:
        backlog = _find_backlog(whole_search(plan) if plan.contests else plan)
        print(describe(backlog, grid, _count_workers(backlog)))
        return 0
    holding = open_for_writing(
        plan.path, plan.base, arguments, say, grid.swept, command.rounds or ()
    )
    with interruptible(), closing(Drawing(plan)) as drawing:
        with holding:
            for part in parts:
                backlog = _find_backlog(part)
                workers = _count_workers(backlog)
                _discard_spent_checkpoints(backlog, record_plan(plan.path, part.planned()))
                say(describe(backlog, grid if part is plan else Grid(part), workers))
                view = _work_through(backlog, grid, workers, drawing)
                failed += view.failed
                if view.finished < len(backlog):  # They are left to a cluster.
                    return failed
                if failed:  # A later round would be chosen without them.
                    break
                _refuse_other_inputs(backlog)
        print(summarise(part, Grid(part)) if plan.contests else summarise(plan, grid))
        if not (drawing.finish() or failed):
            raise UsageError("draw=true: the runs are stored, but their report was not drawn")
    if failed:
        say(f"{count(failed, 'run')} failed; see study.runs.error. The same command retries.")
    return failed


def run_job(plan: Plan, is_launched: bool) -> int:
    """One of a Hydra plugin's jobs, in a study that the command holds. Returns its failures."""
    backlog = _find_backlog(plan)
    record_plan(plan.path, plan.planned())
    workers = (plan.command.workers or 1) if is_launched else _count_workers(backlog)
    failed = _work_through(backlog, Grid(plan), workers, None).failed
    _refuse_other_inputs(backlog)
    return failed


def _find_backlog(plan: Plan) -> Backlog:
    read_manifest(plan.path)  # Refuses a format that is too new.
    index = read_index(plan.path, COLUMNS)
    for path in index.damaged:
        say(f"{path} is damaged, and its runs count as missing.")
    stored = index.runs
    if len(stored):
        stored = as_planned(stored, plan_after(plan.path, plan.planned()))
    backlog = Backlog(plan, logs_of(stored))
    command = plan.command
    is_needed = command.dry_run or command.executor.name != "local"
    is_needed |= processor_time_limit() < math.inf
    if backlog and (is_needed or _has_runs_unseen_after_a_tenth(backlog)):
        from replay_study.planning.timing import measure

        measure(backlog, _TIMING_SECONDS[is_needed])
    return backlog


def _discard_spent_checkpoints(backlog: Backlog, plan: StoredPlan) -> None:
    """Those that a kill left of runs that are stored. Other code's stay, since edits are undone."""
    study = backlog.plan.path
    if checkpointed_runs(study):
        stored = {run for run, _, _ in plan.runs({e.cell.id for e in backlog.plan.entries})}
        stored &= logs_of(current_runs(study)).keys() - {run.id for run in backlog}

        def is_spent(run: str, inputs: Inputs) -> bool:
            asked = plan.rows[run.partition("-")[0]]["inputs"] if run in stored else None
            return run in stored and agree(inputs, hashes(asked))

        discard_checkpoints(study, is_spent)


def _refuse_other_inputs(backlog: Backlog) -> None:
    """Runs may have read another file or variable than their command did, or than each other."""
    if not any(cell.code.may_read for cell in backlog.cells.values()):
        return
    runs = read_index(backlog.plan.path, COLUMNS).runs
    found = Ages(runs, read_plan(backlog.plan.path) or NO_PLAN)
    if strays := {run for run, _, _ in found.missing()} & {run.id for run in backlog}:
        rows = np.flatnonzero(found.planned_ids() == min(strays))
        latest = max(rows, key=lambda row: runs["stored_at"][row].value)
        name = found.differences(hashes(runs["inputs"][latest].as_py()))[0]
        raise UsageError(
            f"the {name} was not the same for all runs: it changed during the sweep, or differs "
            f"where they were trained. {count(len(strays), 'run')} are kept apart; "
            "the same command makes them again"
        )


def _has_runs_unseen_after_a_tenth(backlog: Backlog) -> bool:
    """Otherwise the sweep's own first seed times every configuration soon enough."""
    steps = sum(backlog.costs[cell].steps * runs for cell, runs in backlog.counts.items())
    cells = len(backlog.cells)
    return cells > 1 and 10 * cells > len(backlog) and steps >= _WORTH_TIMING_STEPS


def _count_workers(backlog: Backlog) -> int:
    """On this machine."""
    command = backlog.plan.command
    if not backlog or command.executor.name == "slurm" or command.executor.address:
        return 1
    workers = count_workers(backlog.needs(), command.workers and min(command.workers, len(backlog)))
    if (each := backlog.seconds / min(workers, len(backlog))) > (limit := processor_time_limit()):
        raise UsageError(f"a worker needs {duration(each)}, and ulimit -t allows {duration(limit)}")
    return workers


def _work_through(backlog: Backlog, grid: Grid, workers: int, drawing: Drawing | None) -> LiveView:
    """A plugin's job has no drawing. It shows nothing, and merges no shards."""
    is_local = backlog.plan.command.executor.name == "local"
    view = LiveView(backlog, grid, workers if is_local else None, not (backlog and drawing))
    if not backlog:
        return view
    writer = Writer(backlog.plan.path / "runs")
    events = execute(backlog, workers)
    with interruptible(PATIENCE_SECONDS) as check, closing(view), closing(events):
        try:
            for event in events:
                if isinstance(event, Result):
                    writer.add(event)
                check()
                view.show(event)
                writer.flush_if_due()
                if drawing:
                    writer.merge_if_due()
                    drawing.start_if_due(view.finished / len(backlog), writer)
        finally:
            writer.flush()
    return view
