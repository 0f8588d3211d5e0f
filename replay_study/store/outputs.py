"""Reconcile the rows of a run that is stored more than once, so that nothing of them is lost."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from replay_study.messages.wording import count
from replay_study.store.index import Index, results_of
from replay_study.store.manifest import read_manifest, side_study
from replay_study.store.planned import NO_PLAN, read_plan
from replay_study.store.shards import join, values, write_shard
from replay_study.training.records import OUTPUTS, covers, outputs_in, serves
from replay_study.usercode.inputs import digest

_RUNS_AT_ONCE = 2000


class _Output(NamedTuple):
    settings: dict[str, Any]
    rows: list[int]
    """Which of a run's rows it is taken from. A column comes from the first that has it."""


def keep_other_results(study: Path, index: Index, say: Callable[[str], None]) -> bool:
    """Store under an id of its own each result that differs from its run's. False if none does."""
    held = dict(zip(values(index.runs["run_id"]), results_of(index.runs), strict=True))
    others = zip(values(index.superseded["run_id"]), results_of(index.superseded), strict=True)
    places = [i for i, (run, result) in enumerate(others) if result and result != held[run]]
    for _, table in index.by_shard(index.superseded.take(places)) if places else ():
        rows = table.to_pylist()
        for row, result in zip(rows, results_of(table), strict=True):
            cell = digest(f"{row['config_id']} {result}")
            row["planned_id"] = row["planned_id"] or row["config_id"]
            row["config_id"], row["run_id"] = cell, f"{cell}-{row['seed']}"
        write_shard(study / "runs", pa.Table.from_pylist(rows, table.schema))
    if places:
        say(
            f"{count(len(places), 'run')} gave another result than is stored under the same id, "
            f"such as {index.superseded['run_id'][places[0]]}. Both are kept, the later under a "
            "new id. Either the runs cannot be repeated, or they depend on something unrecorded."
        )
    return bool(places)


def join_outputs(study: Path, index: Index, say: Callable[[str], None]) -> None:
    """Give each run the richest outputs of its rows. A row with others goes to `replaced/`."""
    plan, replaced = read_plan(study) or NO_PLAN, None
    both = pa.concat_tables([index.superseded, index.runs])
    displaced_cells = []
    for (asked, *logs), runs in _alike(both, {c: r["log"] for c, r in plan.rows.items()}).items():
        outputs = _richest(asked or "{}", logs)
        settings = {key: value for output in outputs for key, value in output.settings.items()}
        log = json.dumps(settings, separators=(",", ":"))
        for start in range(0, len(runs), _RUNS_AT_ONCE):
            places = zip(*runs[start : start + _RUNS_AT_ONCE], strict=True)
            tables = [index.read(both.take(list(rows))) for rows in places]
            for table, own in zip(tables, logs, strict=True):
                if not serves(own, log):
                    replaced = replaced or side_study(study, "replaced", read_manifest(study))
                    write_shard(replaced / "runs", table)
                    displaced_cells += _planned_ids(table)
            if any(output.rows != [len(logs) - 1] for output in outputs if output.settings):
                write_shard(study / "runs", _filled(tables, outputs, log))
    if replaced:
        plan.only(lambda _run: False, keep_labels_of=set(displaced_cells)).write(replaced)
        runs_with_others = count(len(displaced_cells), "run")
        say(f"Other logs of {runs_with_others} cannot be joined to these, and are in {replaced}.")


def _alike(table: pa.Table, asked: dict[str, str]) -> dict[tuple[Any, ...], list[list[int]]]:
    """The rows of each run's one result, oldest first, by the log asked for and their own."""
    ids, logs, cells = values(table["run_id"]), values(table["log"]), _planned_ids(table)
    results, rows_of, groups = results_of(table), defaultdict(list), defaultdict(list)
    for row in pc.sort_indices(table["stored_at"]).to_pylist():
        if results[row]:
            rows_of[ids[row], results[row]].append(row)
    for rows in rows_of.values():
        if len({logs[row] for row in rows}) > 1:
            groups[asked.get(cells[rows[0]]), *(logs[row] for row in rows)].append(rows)
    return groups


def _planned_ids(table: pa.Table) -> list[str]:
    pairs = zip(values(table["planned_id"]), values(table["config_id"]), strict=True)
    return [planned or stored for planned, stored in pairs]


def _richest(asked: str, logs: list[str]) -> list[_Output]:
    chosen = [_Output({}, [])] * len(OUTPUTS)
    for row, log in enumerate(logs):
        pairs = zip(chosen, outputs_in(log), outputs_in(asked), strict=True)
        chosen = [_better(held, _Output(new, [row]), wanted) for held, new, wanted in pairs]
    return chosen


def _better(held: _Output, new: _Output, wanted: dict[str, Any]) -> _Output:
    """Where neither has all of the other, the earlier stays unless the later was asked for."""
    if covers(new.settings, held.settings):
        return new
    if covers(held.settings, new.settings):
        return held
    is_asked = covers(new.settings, wanted) and not covers(held.settings, wanted)
    first, second = (new, held) if is_asked else (held, new)
    every = first.settings.get("diagnostics_every")
    if not every or every != second.settings["diagnostics_every"]:
        return first
    metrics: dict[str, Any] = {}  # Read at the same steps, so both rows' metrics line up.
    for metric in (*first.settings["metrics"], *second.settings["metrics"]):
        metrics.setdefault(f"{metric['name'].partition(':')[2]} {metric.get('kwargs')}", metric)
    return _Output(first.settings | {"metrics": [*metrics.values()]}, first.rows + second.rows)


def _filled(tables: list[pa.Table], outputs: list[_Output], log: str) -> pa.Table:
    names = [name for table in tables for name in table.column_names]
    tables = [join([table], names) for table in tables]
    columns = dict(zip(tables[-1].column_names, tables[-1].columns, strict=True))
    for prefix, output in zip(OUTPUTS, outputs, strict=True):
        for name in [name for name in columns if output.rows and name.startswith(prefix)]:
            size = pc.binary_length if name == "network" else pc.list_value_length
            columns[name] = tables[output.rows[0]][name]
            for row in output.rows[1:]:
                is_empty = pc.equal(pc.fill_null(size(columns[name]), 0), 0)
                columns[name] = pc.if_else(is_empty, tables[row][name], columns[name])
    # Later than all, even if one came from a machine whose clock is ahead.
    stored_at = max(time.time_ns(), pc.max(columns["stored_at"]).value + 1)
    columns |= {"log": [log] * len(tables[0]), "stored_at": [stored_at] * len(tables[0])}
    return pa.table(columns, tables[-1].schema)
