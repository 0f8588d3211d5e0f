"""Rewrite shards, as the holder of the study's lock. A crash leaves duplicates, never gaps."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from replay_study.store.files import writing_to
from replay_study.store.index import read_index
from replay_study.store.shards import join, read_shard, write_shard

FULL_SHARD_BYTES = 4 * 2**20
_COMPARED = "config_id", "log"


def tidy(study: Path, say: Callable[[str], None], without: Collection[str] = ()) -> None:
    """Merge small shards, and leave out superseded rows and the runs with these ids.

    It gives all shards the same columns, since pandas reads a folder by those of its first file.
    """
    if len((index := read_index(study, _COMPARED)).superseded):
        from replay_study.store.outputs import join_outputs, keep_other_results  # Slow to import.

        if keep_other_results(study, index, say):
            index = read_index(study, _COMPARED)
        join_outputs(study, index, say)
        index = read_index(study)
    for path in index.damaged:
        say(f"{set_aside(study, path)} Its runs count as missing.")
    shard, row = (index.runs[name].to_numpy() for name in ("shard", "row"))
    if without:
        is_kept = np.array([run not in without for run in index.runs["run_id"].to_pylist()], bool)
        shard, row = shard[is_kept], row[is_kept]
    bounds = np.searchsorted(shard, np.arange(len(index.shards) + 1))
    columns = index.all_columns
    untidy: dict[Path, Any] = {}
    for i, (path, size) in enumerate(zip(index.shards, index.sizes, strict=True)):
        current = row[bounds[i] : bounds[i + 1]]
        if len(current) < size or len(index.columns[i]) < len(columns):
            untidy[path] = current
        elif is_small(path):
            untidy[path] = None
    merge_shards(untidy, columns)


def merge_shards(rows_by_shard: dict[Path, Any], columns: Sequence[str] = ()) -> list[Path]:
    """Rewrite shards as fewer, with these rows or all."""
    groups: list[list[Path]] = [[]]
    filled = 0
    for path in rows_by_shard:
        if filled >= 2 * FULL_SHARD_BYTES:
            groups.append([])
            filled = 0
        groups[-1].append(path)
        filled += path.stat().st_size
    merged = []
    for group in filter(None, groups):
        if len(group) == 1 and rows_by_shard[group[0]] is None:
            merged += group
            continue
        tables = {path: table for path in group if (table := read_shard(path)) is not None}
        kept = [
            t if (rows := rows_by_shard[p]) is None else t.take(rows) for p, t in tables.items()
        ]
        if any(map(len, kept)):
            merged.append(write_shard(group[0].parent, join(kept, columns)))
        with writing_to(group[0].parent):
            for path in tables:
                path.unlink()
    return merged


def is_small(path: Path) -> bool:
    return path.stat().st_size < FULL_SHARD_BYTES


def set_aside(study: Path, path: Path) -> str:
    folder = study / "damaged"
    with writing_to(study):
        folder.mkdir(exist_ok=True)
        path.replace(folder / path.name)
    return f"{path} is damaged, and is now in {folder}."
