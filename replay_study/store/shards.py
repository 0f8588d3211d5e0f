"""A shard: one parquet file with a row per run, whose logs are list columns."""

import json
import time
import zlib
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay_study.store.files import write_atomically
from replay_study.training.numerics import numerics_version
from replay_study.training.records import Result, outputs_text

FORMAT_VERSION = 3

_ABOUT = {
    "run_id": pa.string(),
    "config_id": pa.string(),
    "planned_id": pa.string(),
    "seed": pa.int64(),
    "config": pa.string(),
    "log": pa.string(),
    "source": pa.string(),
    "inputs": pa.string(),
    "numerics": pa.int32(),
    "repeatable": pa.bool_(),
    "stored_at": pa.timestamp("ns", "UTC"),
}
OUTCOME = {
    "status": pa.string(),
    "performance": pa.float64(),
    "final_performance": pa.float64(),
    "updates": pa.int64(),
    "samples": pa.int64(),
    "refreshes": pa.int64(),
    "diverged_at": pa.int64(),
    "seconds": pa.float64(),
    "error": pa.string(),
    "versions": pa.string(),
}
_FIXED = {**_ABOUT, **OUTCOME, "network": pa.large_binary()}
_USUAL_SERIES = {
    "episode_length": pa.int64(),
    "episode_return": pa.float64(),
    "diagnostic_step": pa.int64(),
    "evaluation_step": pa.int64(),
    "evaluation_return": pa.float64(),
}
"""Every shard has these. Any other series is a list of floats, under the name that it came with."""
_REPEATED = ["config_id", "planned_id", "config", "log", "source", "inputs", "status", "versions"]


def schema_with(names: Iterable[str] = ()) -> pa.Schema:
    """A shard's columns, with any further series among these names."""
    series = dict.fromkeys(name for name in (*_USUAL_SERIES, *names) if name not in _FIXED)
    lists = {name: pa.list_(_USUAL_SERIES.get(name, pa.float64())) for name in series}
    return pa.schema(_FIXED | lists, metadata={"format": str(FORMAT_VERSION)})


def conform(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """Exactly these columns. Those that the table lacks are null."""
    if table.column_names == names:
        return table
    present = set(table.column_names)
    return pa.table({n: table[n] if n in present else _nulls(n, len(table)) for n in names})


def _nulls(name: str, size: int) -> pa.Array:
    nulls = pa.nulls(size, schema_with([name]).field(name).type)
    return nulls.dictionary_encode() if name in _REPEATED else nulls


def to_table(results: Sequence[Result]) -> pa.Table:
    runs, outcomes = zip(*results, strict=True)
    configs = {run.cell.id: run.cell.config for run in runs}
    texts = {config_id: config.model_dump_json() for config_id, config in configs.items()}
    numerics = {config_id: numerics_version(config) for config_id, config in configs.items()}
    columns: dict[str, Any] = {
        "run_id": [f"{result.config_id}-{result.run.seed}" for result in results],
        "config_id": [result.config_id for result in results],
        "planned_id": [run.cell.id if outcome.inputs else None for run, outcome in results],
        "seed": [run.seed for run in runs],
        "config": [texts[run.cell.id] for run in runs],
        "log": [outputs_text(run.log, run.metric_sources) for run in runs],
        "source": [run.cell.source for run in runs],
        "inputs": [json.dumps(run.cell.inputs | outcome.inputs) for run, outcome in results],
        "numerics": [numerics[run.cell.id] for run in runs],
        "repeatable": [run.cell.repeatable for run in runs],
        "stored_at": [time.time_ns()] * len(runs),
    }
    for name in (*OUTCOME, "network"):
        columns[name] = [getattr(outcome, name) for outcome in outcomes]
    schema = schema_with(name for outcome in outcomes for name in outcome.series)
    for name in schema.names[len(_FIXED) :]:
        columns[name] = [outcome.series.get(name, ()) for outcome in outcomes]
    return pa.table(columns, schema)


def values(column: pa.ChunkedArray) -> list[Any]:
    """A column as a list. Text that is repeated is made only once."""
    found: list[Any] = []
    for chunk in column.chunks:
        if pa.types.is_dictionary(chunk.type):
            words = dict(enumerate(chunk.dictionary.to_pylist()))
            found += map(words.get, chunk.indices.to_pylist())
        else:
            found += chunk.to_pylist()
    return found


def split_lists(column: pa.ChunkedArray) -> list[Any]:
    """A list column as one array per row."""
    lists = column.combine_chunks()
    values = np.asarray(lists.values)
    return [values[start:end] for start, end in pairwise(lists.offsets.to_pylist())]


def write_shard(folder: Path, table: pa.Table) -> Path:
    """The name ends in a checksum of the content, by which damage is found."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_statistics=False)
    content = sink.getvalue()
    path = folder / f"{time.time_ns():x}-{zlib.crc32(content):08x}.parquet"
    write_atomically(path, content)
    return path


def list_shards(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!._]*.parquet"))


def read_shard(path: Path, columns: Sequence[str] | None = None) -> pa.Table | None:
    """None if it is damaged. A few columns are read with their repeated text stored once.

    The table's metadata lists all of the shard's own columns, for `columns_of`.
    """
    content = path.read_bytes()
    if f"-{zlib.crc32(content):08x}" not in path.name:  # A sync tool's copy has more in its name.
        return None
    file = pq.ParquetFile(pa.BufferReader(content))
    own = file.schema_arrow.names
    if not columns:
        return join([file.read(use_threads=False)])
    repeated = [name for name in _REPEATED if name in own]
    file = pq.ParquetFile(
        pa.BufferReader(content), metadata=file.metadata, read_dictionary=repeated
    )
    table = file.read([name for name in columns if name in own], use_threads=False)
    return conform(table, columns).replace_schema_metadata({"columns": json.dumps(own)})


def columns_of(part_of_shard: pa.Table) -> list[str]:
    return list(json.loads(part_of_shard.schema.metadata[b"columns"]))


def join(tables: Sequence[pa.Table], names: Iterable[str] = ()) -> pa.Table:
    """Whole rows from shards of any format, with all their series and with these."""
    schema = schema_with([*names, *(name for table in tables for name in table.column_names)])
    return pa.concat_tables(conform(table, schema.names).cast(schema) for table in tables)
