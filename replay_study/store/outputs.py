"""A run that is stored again, for an output that it lacked, keeps those that it had."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from replay_study.store.index import RESULT, Index
from replay_study.store.shards import join

_RUNS_AT_ONCE = 2000


def rows_with_inherited_outputs(index: Index) -> Iterator[pa.Table]:
    """New rows for the runs whose superseded rows hold the same result and other outputs."""
    if not len(index.superseded):
        return
    places = pc.index_in(index.superseded["run_id"], index.runs["run_id"].combine_chunks())
    heirs = index.runs.take(places)
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    pairs = (table.select(["log", *RESULT]).to_pylist() for table in (heirs, index.superseded))
    for row, (new, old) in enumerate(zip(*pairs, strict=True)):
        if all(new[name] == old[name] for name in RESULT):
            groups[new["log"], old["log"]].append(row)
    for (new_log, old_log), rows in groups.items():
        log, prefixes = _inheritance(json.loads(new_log), json.loads(old_log))
        for start in range(0, len(rows) if prefixes else 0, _RUNS_AT_ONCE):
            some = rows[start : start + _RUNS_AT_ONCE]
            both = join([index.read(heirs.take(some)), index.read(index.superseded.take(some))])
            yield _filled(both[: len(some)], both[len(some) :], log, prefixes)


def _inheritance(new: dict[str, Any], old: dict[str, Any]) -> tuple[str, tuple[str, ...]]:
    """The `log` of both, and the columns to take over. Series of other steps cannot be joined."""
    log, prefixes = dict(new), []
    if "evaluate_every" in old and "evaluate_every" not in new:
        log |= {key: value for key, value in old.items() if key.startswith("evaluat")}
        prefixes.append("evaluation_")
    if "save_network" in old and "save_network" not in new:
        log["save_network"] = True
        prefixes.append("network")
    if (every := old.get("diagnostics_every")) and new.get("diagnostics_every", every) == every:
        names = {metric["name"] for metric in new.get("metrics", [])}
        if others := [metric for metric in old.get("metrics", []) if metric["name"] not in names]:
            log["metrics"] = [*new.get("metrics", []), *others]
        if others or "diagnostics_every" not in new:
            log["diagnostics_every"] = every
            prefixes.append("diagnostic_")
    return json.dumps(log, separators=(",", ":")), tuple(prefixes)


def _filled(new: pa.Table, old: pa.Table, log: str, prefixes: tuple[str, ...]) -> pa.Table:
    columns = {name: new[name] for name in new.column_names}
    for name in new.column_names:
        if name.startswith(prefixes):
            size = pc.binary_length if name == "network" else pc.list_value_length
            is_empty = pc.equal(pc.fill_null(size(new[name]), 0), 0)
            columns[name] = pc.if_else(is_empty, old[name], new[name])
    # Later than both, even if one came from a machine whose clock is ahead.
    stored_at = max(time.time_ns(), pc.max(new["stored_at"]).value + 1)
    columns |= {"log": [log] * len(new), "stored_at": [stored_at] * len(new)}
    return pa.table(columns, new.schema)
