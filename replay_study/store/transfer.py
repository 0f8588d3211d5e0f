"""Move runs between studies. Each step adds before it removes, so a crash loses nothing."""

import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from replay_study.store.ages import COLUMNS, Ages
from replay_study.store.checkpoints import discard_checkpoints
from replay_study.store.index import Index, read_index, results_of
from replay_study.store.manifest import read_manifest, side_study
from replay_study.store.planned import NO_PLAN, read_plan
from replay_study.store.shards import values, write_shard
from replay_study.store.tidy import tidy
from replay_study.store.writer import holding


class Merged(NamedTuple):
    added: int
    shared: int
    conflicts: dict[str, tuple[float, float]]
    """The two performances of each id that has two results."""


def drop_runs(
    study: Path, choose: Callable[[], Collection[str]], say: Callable[[str], None]
) -> Path:
    """Move stored or planned runs to a study of their own, which can be merged back.

    `choose` gives their ids. It is called once no command can change the study.
    """
    with holding(study, {}, say) as manifest:
        tidy(study, say)
        run_ids = choose()
        manifest.write(study)
        index, plan = read_index(study, COLUMNS), read_plan(study) or NO_PLAN
        is_dropped = np.array([run in run_ids for run in values(index.runs["run_id"])], bool)
        found = Ages(index.runs, plan)
        planned = found.planned_ids()
        unplanned = {*planned[is_dropped]} - {*planned[~is_dropped]}
        unplanned |= {*planned[is_dropped & (found.ages == 0)]}
        unplanned |= {run for run, _, _ in found.missing() if run in run_ids}

        dropped = side_study(study, "dropped", manifest)
        plan.only(unplanned.__contains__, {*found.planned[is_dropped]}).write(dropped)
        _copy(index, is_dropped, dropped)
        tidy(study, say, without=run_ids)
        plan.only(lambda run: run not in unplanned, {*found.planned[~is_dropped]}).write(study)
        discard_checkpoints(study, lambda run, _inputs: run in unplanned)
    return dropped


def merge_studies(study: Path, other: Path, say: Callable[[str], None]) -> Merged:
    """`other` is only read. Where the two differ, what `study` has stays current."""
    theirs = read_manifest(other)
    with holding(study, theirs.base if theirs else {}, say) as manifest:
        manifest.adopt(theirs.commands if theirs else [])
        manifest.write(study)
        (read_plan(study) or NO_PLAN).merged(read_plan(other) or NO_PLAN).write(study)

        ours, index = _rows(read_index(study, ["log"])), read_index(other, ["log"])
        for path in index.damaged:
            say(f"{path} is damaged, and was left out.")
        is_new, is_other, conflicts = [], [], {}
        for run, (result, log, score) in _rows(index).items():
            own_result, own_log, own_score = ours.get(run, (None, None, None))
            is_new.append(run not in ours or bool(result and not own_result))
            is_other.append(bool(result and own_result) and (result, log) != (own_result, own_log))
            if result and own_result and result != own_result:
                conflicts[run] = own_score, score
        _copy(index, is_new, study)
        _copy(index, is_other, study, as_later=True)
        tidy(study, say)
    return Merged(sum(is_new), len(is_new) - sum(is_new) - len(conflicts), conflicts)


def _rows(index: Index) -> dict[str, tuple[Any, Any, Any]]:
    """Each run's result, log and score."""
    runs = index.runs
    rows = zip(results_of(runs), values(runs["log"]), values(runs["performance"]), strict=True)
    return dict(zip(values(runs["run_id"]), rows, strict=True))


def _copy(index: Index, is_wanted: ArrayLike, study: Path, as_later: bool = False) -> None:
    for _, rows in index.by_shard(index.runs.filter(pa.array(is_wanted, pa.bool_()))):
        if as_later:
            field = rows.schema.field("stored_at")
            now = pa.array([time.time_ns()] * len(rows), field.type)
            rows = rows.set_column(rows.column_names.index(field.name), field, now)
        write_shard(study / "runs", rows)
