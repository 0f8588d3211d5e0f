"""Which row of which shard holds each run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from replay_study.messages.errors import UsageError
from replay_study.store.shards import columns_of, join, list_shards, read_shard, schema_with, values

RESULT = ("status", "performance", "final_performance", "updates", "samples")
"""The columns by which two rows of a run are known to hold the same result."""


class Index(NamedTuple):
    runs: pa.Table
    """A row per run: the columns asked for, and its `shard` and `row`."""
    superseded: pa.Table
    """The other rows of runs that are stored more than once."""
    shards: list[Path]
    sizes: list[int]
    """Rows in each shard, superseded ones included."""
    damaged: list[Path]
    columns: list[list[str]]
    """All that each shard has."""

    @property
    def all_columns(self) -> list[str]:
        return list(schema_with(name for names in self.columns for name in names).names)

    def by_shard(self, places: pa.Table) -> Iterator[tuple[NDArray[np.intp], pa.Table]]:
        """The whole rows at these places, a shard at a time, with their positions in `places`."""
        shards, rows = places["shard"].to_numpy(), places["row"].to_numpy()
        for shard in np.unique(shards):
            if (table := read_shard(self.shards[shard])) is None:
                raise UsageError(f"{self.shards[shard]} was damaged while it was being read")
            positions = np.flatnonzero(shards == shard)
            yield positions, table.take(rows[positions])

    def read(self, places: pa.Table) -> pa.Table:
        positions, tables = zip(*self.by_shard(places), strict=True)
        return join(tables).take(np.argsort(np.concatenate(positions)))


def read_index(study: Path, columns: Sequence[str] = ()) -> Index:
    names = list(dict.fromkeys(["run_id", "planned_id", "stored_at", *RESULT, *columns]))
    tables: dict[Path, pa.Table | None] = {}
    # A command that is running may merge shards meanwhile, so read until none is new.
    while fresh := [path for path in list_shards(study / "runs") if path not in tables]:
        for path in fresh:
            try:
                tables[path] = read_shard(path, names)
            except FileNotFoundError:
                if path.is_symlink():
                    tables[path] = None
    intact = {path: table for path, table in tables.items() if table is not None}
    sizes = [len(table) for table in intact.values()]
    table = pa.concat_tables(list(intact.values()) or [schema_with().empty_table().select(names)])
    shard = np.repeat(np.arange(len(sizes)), sizes)
    row = np.arange(len(table)) - np.repeat(np.cumsum([0, *sizes])[:-1], sizes)
    table = table.append_column("shard", pa.array(shard)).append_column("row", pa.array(row))
    damaged = [path for path in tables if path not in intact]
    own_columns = list(map(columns_of, intact.values()))
    current = _current_rows(table)
    superseded = table.take(np.delete(np.arange(len(table)), current))
    return Index(table.take(current), superseded, list(intact), sizes, damaged, own_columns)


def logs_of(runs: pa.Table) -> dict[str, str]:
    """The `log` column of each run that has a result."""
    columns = (values(runs[name]) for name in ("run_id", "status", "log"))
    return {run: log for run, status, log in zip(*columns, strict=True) if status != "failed"}


def results_of(runs: pa.Table) -> list[str | None]:
    """Text that is equal where two rows hold the same result, and None for a failure."""
    rows = zip(*(values(runs[name]) for name in RESULT), strict=True)
    return [None if row[0] == "failed" else repr(row) for row in rows]


def _current_rows(table: pa.Table) -> NDArray[np.int64]:
    """A run keeps its first result, in the last row that has it. A result ends earlier failures."""
    ids = values(table["run_id"])
    if len(set(ids)) == len(ids) and "failed" not in values(table["status"]):
        return np.arange(len(ids))
    results, planned = results_of(table), values(table["planned_id"])
    chosen: dict[str, int] = {}
    for row in np.argsort(table["stored_at"].cast(pa.int64()).to_numpy(), kind="stable").tolist():
        run = ids[row]
        if run not in chosen or results[chosen[run]] in (None, results[row]):
            chosen[run] = row
        as_planned = f"{planned[row]}-{run.partition('-')[2]}"  # A failure is stored under this id.
        if as_planned in chosen and results[chosen[as_planned]] is None:
            del chosen[as_planned]
    return np.sort(np.fromiter(chosen.values(), np.int64))
