"""`plan.parquet`: each configuration that a command asked for, with its seeds and labels."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from replay_study.store.files import replacing, writing_to
from replay_study.store.index import read_index
from replay_study.store.labels import LABELS
from replay_study.store.shards import values
from replay_study.training.numerics import numerics_version
from replay_study.training.records import Planned
from replay_study.usercode.inputs import Inputs, agree, look_up

Row = dict[str, Any]

PLAN = "plan.parquet"
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("config_id", "config", "source", *LABELS), pa.string()),
        "seeds": pa.list_(pa.int64()),
        "asked": pa.int64(),
        **dict.fromkeys(("inputs", "definitions", "log", "search"), pa.string()),
        "numerics": pa.int32(),
        "bounds": pa.list_(pa.float64()),
    }
)


class StoredPlan(NamedTuple):
    rows: dict[str, Row]
    """By `config_id`. The row that was asked for last has the highest `asked`."""
    order: dict[str, list[str]]
    """The arms and the environments, as they were declared."""

    def runs(self, cells: Container[str]) -> Iterator[tuple[str, int, str]]:
        """The id, seed and `config_id` of each planned run of these configurations."""
        for cell, row in self.rows.items():
            if cell in cells:
                yield from ((f"{cell}-{seed}", seed, cell) for seed in row["seeds"])

    def oldest_first(self) -> list[Row]:
        return sorted(self.rows.values(), key=lambda row: row["asked"])

    def only(
        self, keep: Callable[[str], bool], keep_labels_of: Container[str] = ()
    ) -> "StoredPlan":
        """The runs whose ids pass, and the labels of these configurations whatever is left."""
        rows = {}
        for cell, row in self.rows.items():
            seeds = [seed for seed in row["seeds"] if keep(f"{cell}-{seed}")]
            if seeds or cell in keep_labels_of:
                rows[cell] = row | {"seeds": seeds}
        return StoredPlan(rows, self.order)

    def merged(self, other: "StoredPlan") -> "StoredPlan":
        """With another study's plan, as if all of that had been asked for first."""
        shift = min(self._turns()) - max(other._turns()) - 1
        rows = {cell: row | {"asked": row["asked"] + shift} for cell, row in other.rows.items()}
        order = {k: list(dict.fromkeys(self.order[k] + other.order[k])) for k in LABELS}
        return StoredPlan(StoredPlan(rows, order)._rows_with(self), order)

    def followed_by(self, later: "StoredPlan") -> "StoredPlan":
        """With a later command's plan."""

        def rows_at(turn: int) -> dict[str, Row]:
            asked = {cell: row | {"asked": turn} for cell, row in later.rows.items()}
            return self._rows_with(later._replace(rows=asked))

        last = max(self._turns())
        rows = self.rows if rows_at(last) == self.rows else rows_at(last + 1)
        order = {}
        for label in LABELS:
            used = {row[label] for row in rows.values()}
            old_names = [name for name in self.order[label] if name in used]
            is_redeclared = set(old_names) <= set(later.order[label])
            names = later.order[label] if is_redeclared else old_names + later.order[label]
            order[label] = list(dict.fromkeys(names))
        return StoredPlan(rows, order)

    def write(self, study: Path) -> None:
        schema = _SCHEMA.with_metadata({"order": json.dumps(self.order)})
        table = pa.Table.from_pylist(list(self.rows.values()), schema)
        with replacing(study / PLAN) as file:
            pq.write_table(table, file, compression="zstd", write_page_checksum=True)

    def _turns(self) -> list[int]:
        return [row["asked"] for row in self.rows.values()] or [0]

    def _rows_with(self, later: "StoredPlan") -> dict[str, Row]:
        latest: Inputs = {}
        for row in (*self.oldest_first(), *later.oldest_first()):
            latest |= hashes(row["definitions"])
        return self.rows | {
            cell: _joined(self.rows[cell], row, latest) if cell in self.rows else row
            for cell, row in later.rows.items()
        }


NO_PLAN = StoredPlan({}, {label: [] for label in LABELS})


@lru_cache(maxsize=1024)
def hashes(text: str | None) -> Inputs:
    """What an `inputs` or `definitions` column holds. Callers share the result."""
    return dict(json.loads(text or "{}"))


def _joined(old: Row, new: Row, definitions: Inputs) -> Row:
    """Seeds add up while the inputs are the same. A label stays until it means something else."""
    row, own = dict(new), dict(hashes(new["definitions"]))
    if agree(hashes(old["inputs"]), hashes(new["inputs"])):
        row["seeds"] = sorted({*old["seeds"], *new["seeds"]})
    for label in (label for label in (*LABELS, "search") if old[label] and not new[label]):
        meant = {k: v for k, v in hashes(old["definitions"]).items() if k.startswith(f"{label} ")}
        if agree(meant, definitions):
            row[label] = old[label]
            own |= meant
    bounds = new["bounds"] or old["bounds"]
    return row | {"definitions": json.dumps(own, sort_keys=True), "bounds": bounds}


def read_plan(study: Path) -> StoredPlan | None:
    """None if it is damaged."""
    if not (study / PLAN).exists():
        return NO_PLAN
    content = pa.BufferReader((study / PLAN).read_bytes())
    try:
        table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        rows = {row["config_id"]: _upgraded(row) for row in table.to_pylist()}
        return StoredPlan(rows, json.loads(table.schema.metadata[b"order"]))
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError):
        return None


def _upgraded(row: Row) -> Row:
    """Format 2 kept no order, but it emptied the seeds of code that had been edited since."""
    return dict.fromkeys(_SCHEMA.names) | {"asked": 0 if row["seeds"] else -1, "numerics": 1} | row


def plan_after(study: Path, planned: Iterable[Planned]) -> StoredPlan:
    """The study's plan, once these have been asked for. Labels are ordered as they first appear."""
    planned, now = list(planned), cache(look_up)
    known = _inputs_on_record(study) if any(each.cell.code.may_read for each in planned) else {}
    rows: dict[str, Row] = {}
    for cell, seeds, arm, environment, definitions, read, outputs, search in planned:
        found = {name: value for name in known.get(cell.id, ()) if (value := now(name))}
        labels = f"arm {arm}", f"environment {environment}", f"search {arm} {environment}"
        meant = {name: definitions[name] for name in labels if name in definitions}
        rows[cell.id] = {
            "config_id": cell.id,
            "config": cell.config.model_dump_json(),
            "source": cell.source,
            "arm": arm,
            "environment": environment,
            "seeds": sorted(seeds),
            "inputs": json.dumps(read | found | cell.inputs, sort_keys=True),
            "definitions": json.dumps(meant, sort_keys=True),
            "log": outputs,
            "search": search and json.dumps(search),
            "numerics": numerics_version(cell.config),
            "bounds": cell.config.env.bounds and list(cell.config.env.bounds),
        }
    order = {
        label: list(dict.fromkeys(row[label] for row in rows.values() if row[label]))
        for label in LABELS
    }
    return (read_plan(study) or NO_PLAN).followed_by(StoredPlan(rows, order))


def record_plan(study: Path, planned: Iterable[Planned]) -> StoredPlan:
    """It has a lock of its own, since a launcher's jobs each record theirs."""
    with writing_to(study), FileLock(study / ".plan.lock"):
        if (after := plan_after(study, planned)) != read_plan(study):
            after.write(study)
    return after


def _inputs_on_record(study: Path) -> dict[str, set[str]]:
    """The names of all that each planned configuration's stored runs have read."""
    runs = read_index(study, ["inputs"]).runs
    names: dict[str, set[str]] = defaultdict(set)
    for cell, text in set(zip(values(runs["planned_id"]), values(runs["inputs"]), strict=True)):
        names[cell].update(hashes(text))
    return names
