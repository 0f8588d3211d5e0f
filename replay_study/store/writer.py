"""Add runs to a study, so that no crash, kill or full disk can spoil what is there."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from replay_study.config.keys import Tree, get, put
from replay_study.store.files import PARTIAL, writing_to
from replay_study.store.index import read_index
from replay_study.store.lock import locked
from replay_study.store.manifest import MANIFEST, Manifest, read_manifest
from replay_study.store.planned import PLAN, read_plan
from replay_study.store.shards import FORMAT_VERSION, join, read_shard, to_table, write_shard
from replay_study.training.records import Result

FLUSH_SECONDS = 1.0
FULL_SHARD_BYTES = 4 * 2**20
MERGE_COUNT = 32


class Writer:
    """Writes a result at once, or with others if they come faster than one a second."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: list[Result] = []
        self._flushed_at = -np.inf
        self.written: list[Path] = []

    def add(self, result: Result) -> None:
        self._waiting.append(result)

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed_at >= FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self.written.append(write_shard(self._folder, to_table(self._waiting)))
            self._waiting, self._flushed_at = [], time.monotonic()

    def merge_if_due(self) -> None:
        """Only for the holder of the study's lock."""
        if len(self.written) >= MERGE_COUNT:
            small = [path for path in self.written if _is_small(path)]
            self.written = _merge(dict.fromkeys(small))


@contextmanager
def open_for_writing(
    study: Path,
    base: Tree,
    arguments: list[str],
    say: Callable[[str], None],
    swept: Iterable[str] = (),
) -> Iterator[None]:
    """Hold the study's lock, set aside what is damaged, and record the command.

    The first command gives the base config, until a later one sweeps a key that it had fixed.
    """
    with locked(study, say):
        manifest = read_manifest(study)
        if manifest is None and (study / MANIFEST).exists():
            say(_set_aside(study, study / MANIFEST))
        if read_plan(study) is None:
            say(_set_aside(study, study / PLAN))
        manifest = manifest or Manifest(format=FORMAT_VERSION, base=base, commands=[])
        for key in swept:
            if get(base, key) is not None:
                manifest.base = put(manifest.base, key, get(base, key))
        with writing_to(study):
            for leftover in (*study.glob(f".*{PARTIAL}"), *study.glob(f"runs/.*{PARTIAL}")):
                leftover.unlink()
        manifest.record(study, arguments)
        _tidy(study, say)
        yield
        _tidy(study, say)


def _tidy(study: Path, say: Callable[[str], None]) -> None:
    """Merge small shards and drop superseded rows, so that the files hold each run once.

    It gives all shards the same columns, since pandas reads a folder by those of its first file.
    """
    index = read_index(study)
    for path in index.damaged:
        say(f"{_set_aside(study, path)} Its runs count as missing.")
    shard, row = (index.runs[name].to_numpy() for name in ("shard", "row"))
    bounds = np.searchsorted(shard, np.arange(len(index.shards) + 1))
    columns = index.all_columns
    untidy: dict[Path, Any] = {}
    for i, (path, size) in enumerate(zip(index.shards, index.sizes, strict=True)):
        current = row[bounds[i] : bounds[i + 1]]
        if len(current) < size or len(index.columns[i]) < len(columns):
            untidy[path] = current
        elif _is_small(path):
            untidy[path] = None
    _merge(untidy, columns)


def _merge(rows_by_shard: dict[Path, Any], columns: Sequence[str] = ()) -> list[Path]:
    """Rewrite shards as fewer, with these rows or all. A crash leaves duplicates, never gaps."""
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


def _is_small(path: Path) -> bool:
    return path.stat().st_size < FULL_SHARD_BYTES


def _set_aside(study: Path, path: Path) -> str:
    folder = study / "damaged"
    with writing_to(study):
        folder.mkdir(exist_ok=True)
        path.replace(folder / path.name)
    return f"{path} is damaged, and is now in {folder}."
