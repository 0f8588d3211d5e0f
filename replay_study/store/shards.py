"""A shard: one parquet file with a row per run, whose logs are list columns."""

import time
import zlib
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay_study.store.files import write_atomically
from replay_study.training.records import NUMERICS_VERSION, Outcome, Result

FORMAT_VERSION = 1

_ABOUT = {
    "run_id": pa.string(),
    "config_id": pa.string(),
    "seed": pa.int64(),
    "config": pa.string(),
    "log": pa.string(),
    "source": pa.string(),
    "numerics": pa.int32(),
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
}
SERIES = {
    "episode_length": pa.int64(),
    "episode_return": pa.float64(),
    "diagnostic_step": pa.int64(),
    "diagnostic_td_loss": pa.float64(),
    "diagnostic_mean_q": pa.float64(),
    "diagnostic_dormant_share": pa.float64(),
    "diagnostic_sample_age": pa.float64(),
    "evaluation_step": pa.int64(),
    "evaluation_return": pa.float64(),
}
SCHEMA = pa.schema(
    {
        **_ABOUT,
        **OUTCOME,
        **{name: pa.list_(kind) for name, kind in SERIES.items()},
        "network": pa.large_binary(),
    },
    metadata={"format": str(FORMAT_VERSION)},
)
_REPEATED = ["config_id", "config", "log", "source", "status"]


def to_table(results: Sequence[Result]) -> pa.Table:
    runs, outcomes = zip(*results, strict=True)
    configs = {run.cell.id: run.cell.config for run in runs}
    texts = {config_id: config.model_dump_json() for config_id, config in configs.items()}
    columns: dict[str, Any] = {
        "run_id": [run.id for run in runs],
        "config_id": [run.cell.id for run in runs],
        "seed": [run.seed for run in runs],
        "config": [texts[run.cell.id] for run in runs],
        "log": [run.log.model_dump_json(exclude_defaults=True) for run in runs],
        "source": [run.cell.source for run in runs],
        "numerics": [NUMERICS_VERSION] * len(runs),
        "stored_at": [time.time_ns()] * len(runs),
    }
    for name in (*OUTCOME, "network"):
        columns[name] = [getattr(outcome, name) for outcome in outcomes]
    for name in SERIES:
        columns[name] = [outcome.series.get(name, ()) for outcome in outcomes]
    return pa.table(columns, SCHEMA)


def to_outcomes(table: pa.Table) -> dict[str, Outcome]:
    """By run id."""
    series = {name: split_lists(table[name]) for name in SERIES}
    rows = table.select(["run_id", *OUTCOME, "network"]).to_pylist()
    return {
        row.pop("run_id"): Outcome(**row, series={name: series[name][i] for name in SERIES})
        for i, row in enumerate(rows)
    }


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
    """None if it is damaged. A few columns are read with their repeated text stored once."""
    content = path.read_bytes()
    if not path.stem.endswith(f"-{zlib.crc32(content):08x}"):
        return None
    file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=columns and _REPEATED)
    table = file.read(columns, use_threads=False)
    return table if columns else table.cast(SCHEMA)
