"""Which row of which shard holds each run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from replay_study.store.shards import columns_of, list_shards, read_shard, schema_with


class Index(NamedTuple):
    runs: pa.Table
    """A row per run: the columns asked for, and its `shard` and `row`."""
    shards: list[Path]
    sizes: list[int]
    """Rows in each shard, superseded ones included."""
    damaged: list[Path]
    columns: list[list[str]]
    """All that each shard has."""

    @property
    def all_columns(self) -> list[str]:
        return list(schema_with(name for names in self.columns for name in names).names)

    def outputs(self) -> dict[str, str]:
        """The `log` setting of each run that has a result."""
        columns = (self.runs[name].to_numpy() for name in ("run_id", "status", "log"))
        return {run: log for run, status, log in zip(*columns, strict=True) if status != "failed"}


def read_index(study: Path, columns: Sequence[str] = ()) -> Index:
    names = list(dict.fromkeys(["run_id", "status", "stored_at", *columns]))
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
    return Index(table.take(_current_rows(table)), list(intact), sizes, damaged, own_columns)


def _current_rows(table: pa.Table) -> NDArray[np.int64]:
    """Of a run's rows, a result beats a failure, and then the later beats the earlier."""
    has_result = table["status"].to_numpy() != "failed"
    order = np.lexsort((table["stored_at"].cast(pa.int64()).to_numpy(), has_result))
    ids = table["run_id"].to_numpy().tolist()
    return np.sort(np.fromiter({ids[row]: row for row in order.tolist()}.values(), np.int64))
