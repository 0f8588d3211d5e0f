"""Move runs between studies. Each step adds before it removes, so a crash loses nothing."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from replay_study.store.checkpoints import discard_checkpoints
from replay_study.store.index import RESULT, Index, read_index
from replay_study.store.manifest import read_manifest
from replay_study.store.planned import NO_PLAN, read_plan
from replay_study.store.shards import write_shard
from replay_study.store.tidy import tidy
from replay_study.store.writer import holding


class Merged(NamedTuple):
    added: int
    shared: int
    conflicts: dict[str, tuple[float, float]]
    """The two performances of each id that has two results."""


def drop_runs(study: Path, run_ids: Collection[str], say: Callable[[str], None]) -> Path:
    """Move stored or planned runs to a study of their own, which can be merged back."""
    dropped = study / "dropped" / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    with holding(study, {}, say) as manifest:
        manifest.write(study)
        tidy(study, say)
        index, plan = read_index(study), read_plan(study) or NO_PLAN
        manifest.write(dropped)
        plan.only(lambda run: run in run_ids).write(dropped)
        _copy(index, [run in run_ids for run in index.runs["run_id"].to_pylist()], dropped)
        tidy(study, say, without=run_ids)
        stored = {run.partition("-")[0] for run in read_index(study).runs["run_id"].to_pylist()}
        plan.only(lambda run: run not in run_ids, keep_labels_of=stored).write(study)
        discard_checkpoints(study, run_ids.__contains__)
    return dropped


def merge_studies(study: Path, other: Path, say: Callable[[str], None]) -> Merged:
    """`other` is only read. Where the two hold different results, `study` keeps its own."""
    theirs = read_manifest(other)
    with holding(study, theirs.base if theirs else {}, say) as manifest:
        manifest.adopt(theirs.commands if theirs else [])
        manifest.write(study)
        (read_plan(study) or NO_PLAN).merged(read_plan(other) or NO_PLAN).write(study)

        names = ["run_id", "log", *RESULT]
        rows = read_index(study, names).runs.select(names).to_pylist()
        ours = {row["run_id"]: row for row in rows if row["status"] != "failed"}
        index, known = read_index(other, names), {row["run_id"] for row in rows}
        for path in index.damaged:
            say(f"{path} is damaged, and was left out.")
        is_wanted, conflicts, shared = [], {}, 0
        for row in index.runs.select(names).to_pylist():
            run, own = row["run_id"], ours.get(row["run_id"])
            if row["status"] == "failed":
                is_wanted.append(run not in known)
            elif own and any(str(own[name]) != str(row[name]) for name in RESULT):  # NaN too.
                conflicts[run] = own["performance"], row["performance"]
                is_wanted.append(False)
            else:
                is_wanted.append(not own or own["log"] != row["log"])
            shared += bool(own) or not is_wanted[-1]
        _copy(index, is_wanted, study)
        tidy(study, say)
    return Merged(len(is_wanted) - shared, shared - len(conflicts), conflicts)


def _copy(index: Index, is_wanted: list[bool], study: Path) -> None:
    for _, rows in index.by_shard(index.runs.filter(pa.array(is_wanted, pa.bool_()))):
        write_shard(study / "runs", rows)
