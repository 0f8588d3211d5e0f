"""Tune, then compare: race the points of each contest, and run the winners on fresh seeds."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from replay_study.config.compose import Composer
from replay_study.config.spelling import overrides_for
from replay_study.messages.console import say
from replay_study.planning.plan import Entry, Plan
from replay_study.planning.search import Contest
from replay_study.statistics.racing import RUNGS, Scores, race
from replay_study.store.ages import current_runs
from replay_study.store.shards import values
from replay_study.training.records import SEARCH_SEED


class _Race:
    """Of the contests that share a winner. Points that come to the same runs count once."""

    def __init__(self, contests: list[Contest]) -> None:
        self.contests = contests
        firsts: dict[tuple[str, ...], int] = {}
        for point, ids in enumerate(zip(*(contest.ids for contest in contests), strict=True)):
            firsts.setdefault(ids, point)
        self._points, self._race = list(firsts.values()), race(len(firsts))
        self.alive: list[int] = []
        self.winner = 0
        self.advance(None)

    def advance(self, scores: Scores | None) -> None:
        try:
            alive, _ = next(self._race) if scores is None else self._race.send(scores)
            self.alive = [self._points[i] for i in alive]
        except StopIteration as end:
            self.alive, self.winner = [], self._points[end.value]


def stages_of(plan: Plan, announce: Callable[[str], None] = say) -> Iterator[Plan]:
    """Each must be stored before the next is asked for."""
    entries, races = {entry.cell.id: entry for entry in plan.entries}, [*map(_Race, plan.contests)]

    def entry_at(contest: Contest, point: int, **facts: Any) -> Entry:
        own = {"contest": contest.ids[0], "space": contest.space, "values": contest.values[point]}
        return entries[contest.ids[point]]._replace(search=own | facts)

    for number, size in enumerate(RUNGS, 1):
        seeds, running = range(SEARCH_SEED, SEARCH_SEED + size), [own for own in races if own.alive]
        if not running:
            break
        rung = [entry_at(c, point) for own in running for c in own.contests for point in own.alive]
        announce(f"Search, round {number} of {len(RUNGS)}: {size} seeds of each point")
        yield _with(plan, [entry._replace(seeds=seeds) for entry in rung])
        runs = current_runs(plan.path)
        stored = dict(zip(values(runs["run_id"]), values(runs["performance"]), strict=True))
        for own in running:
            ids = ([contest.ids[point] for point in own.alive] for contest in own.contests)
            found = [[[stored.get(f"{cell}-{seed}") for seed in seeds] for cell in c] for c in ids]
            own.advance(np.array(found, float))

    composer, winners = Composer(), []
    for own in races:
        for contest in own.contests:
            line = _command_line(entries[contest.ids[own.winner]], composer)
            winners.append(entry_at(contest, own.winner, command=line))
    announce("The winners, on fresh seeds")
    yield _with(plan, winners)


def whole_search(plan: Plan) -> Plan:
    """All its runs, for a dry run. Where scores are still to come, the first points stand in."""
    entries: dict[str, Entry] = {}
    for entry in (entry for stage in stages_of(plan, lambda _: None) for entry in stage.entries):
        before = entries[entry.cell.id].seeds if entry.cell.id in entries else ()
        entries[entry.cell.id] = entry._replace(seeds=sorted({*before, *entry.seeds}))
    return replace(plan, entries=list(entries.values()))


def _with(plan: Plan, entries: list[Entry]) -> Plan:
    return replace(plan, entries=list({entry.cell.id: entry for entry in entries}.values()))


def _command_line(entry: Entry, composer: Composer) -> str:
    seeds = list(entry.seeds)
    is_counted = seeds == list(range(len(seeds)))
    last = f"seeds={len(seeds)}" if is_counted else f"seed={','.join(map(str, seeds))}"
    return shlex.join(
        ["python", "-m", "replay_study", *overrides_for(entry.cell.config, composer), last]
    )
