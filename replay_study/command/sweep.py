"""Carry out a plan: run what is missing, and store each result."""

from contextlib import closing

from replay_study.command.display import Grid, describe, say, summarise
from replay_study.command.interrupts import interruptible
from replay_study.command.progress import ProgressBar
from replay_study.execution import check_installed, execute
from replay_study.messages.wording import count
from replay_study.planning.backlog import Backlog
from replay_study.planning.plan import Plan
from replay_study.store.index import read_index
from replay_study.store.manifest import read_manifest
from replay_study.store.planned import record_plan
from replay_study.store.writer import Writer, open_for_writing
from replay_study.training.records import Planned, Result


def sweep(plan: Plan, arguments: list[str]) -> int:
    """Returns how many runs failed."""
    check_installed(plan.command.executor)
    grid = Grid(plan)
    if plan.command.dry_run:
        print(describe(find_backlog(plan), grid, plan.workers))
        return 0
    with interruptible(), open_for_writing(plan.path, plan.base, arguments, say, grid.swept):
        record_plan(plan.path, (Planned(entry.cell, entry.seeds) for entry in plan.entries))
        backlog = find_backlog(plan)
        say(describe(backlog, grid, plan.workers))
        failed = work_through(backlog, grid, plan.workers, is_one_job=False)
    print(summarise(plan, grid))
    if failed:
        say(f"{count(failed, 'run')} failed; see study.runs.error. The same command retries.")
    return failed


def find_backlog(plan: Plan) -> Backlog:
    read_manifest(plan.path)  # Refuses a format that is too new.
    index = read_index(plan.path, ["log"])
    for path in index.damaged:
        say(f"{path} is damaged, and its runs count as missing.")
    return Backlog(plan, index.outputs())


def work_through(backlog: Backlog, grid: Grid, workers: int, is_one_job: bool) -> int:
    """Returns how many runs failed. One of a launcher's jobs shows no bar and merges no shards."""
    if not backlog:
        return 0
    writer = Writer(backlog.plan.path / "runs")
    bar = ProgressBar(backlog, grid, is_hidden=is_one_job)
    with interruptible() as check, closing(bar), closing(execute(backlog, workers)) as events:
        try:
            for event in events:
                check()
                if isinstance(event, Result):
                    writer.add(event)
                if event:
                    bar.show(event)
                writer.flush_if_due()
                if not is_one_job:
                    writer.merge_if_due()
        finally:
            writer.flush()
    return bar.failed
