"""`plan.parquet`: each configuration that a command asked for, with its seeds and labels."""

import json
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from replay_study.store.files import replacing
from replay_study.store.labels import LABELS
from replay_study.training.records import Planned

PLAN = "plan.parquet"
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("config_id", "config", "source", *LABELS), pa.string()),
        "seeds": pa.list_(pa.int64()),
    }
)


class StoredPlan(NamedTuple):
    rows: dict[str, dict[str, Any]]
    """By `config_id`."""
    order: dict[str, list[str]]
    """The arms and the environments, as they were declared."""

    def runs(self) -> Iterator[tuple[str, int, str]]:
        """Each planned run's id, seed and `config_id`."""
        for cell, row in self.rows.items():
            yield from ((f"{cell}-{seed}", seed, cell) for seed in row["seeds"])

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
        """With another study's plan, whose labels yield to these."""
        rows = other.rows | self.rows
        for cell in self.rows.keys() & other.rows.keys():
            rows[cell] = _joined(other.rows[cell], self.rows[cell])
        order = {k: list(dict.fromkeys(self.order[k] + other.order[k])) for k in LABELS}
        return StoredPlan(rows, order)

    def followed_by(self, later: "StoredPlan") -> "StoredPlan":
        """With a later command's plan. Code that has been edited since plans nothing."""
        edited = {row["config"] for row in later.rows.values()}
        rows = {
            cell: row | {"seeds": []} if row["config"] in edited else row
            for cell, row in self.rows.items()
        }
        for cell, row in later.rows.items():
            rows[cell] = _joined(self.rows.get(cell, row), row)
        order = {}
        for label in LABELS:
            used = {row[label] for row in rows.values()}
            old_names = [name for name in self.order[label] if name in used]
            is_redeclared = set(old_names) <= set(later.order[label])
            order[label] = list(dict.fromkeys(old_names * (not is_redeclared) + later.order[label]))
        return StoredPlan(rows, order)

    def write(self, study: Path) -> None:
        schema = _SCHEMA.with_metadata({"order": json.dumps(self.order)})
        table = pa.Table.from_pylist(list(self.rows.values()), schema)
        with replacing(study / PLAN) as file:
            pq.write_table(table, file, compression="zstd", write_page_checksum=True)


NO_PLAN = StoredPlan({}, {label: [] for label in LABELS})


def _joined(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Seeds add up, and a new label wins."""
    labels = {label: new[label] or old[label] for label in LABELS}
    return new | labels | {"seeds": sorted({*old["seeds"], *new["seeds"]})}


def read_plan(study: Path) -> StoredPlan | None:
    """None if it is damaged."""
    if not (study / PLAN).exists():
        return NO_PLAN
    content = pa.BufferReader((study / PLAN).read_bytes())
    try:
        table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        rows = {row["config_id"]: row for row in table.to_pylist()}
        return StoredPlan(rows, json.loads(table.schema.metadata[b"order"]))
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError):
        return None


def record_plan(study: Path, planned: Iterable[Planned]) -> None:
    """Only for the holder of the study's lock. Labels are ordered as they first appear."""
    rows: dict[str, dict[str, Any]] = {
        cell.id: {
            "config_id": cell.id,
            "config": cell.config.model_dump_json(),
            "source": cell.source,
            "arm": arm,
            "environment": environment,
            "seeds": seeds,
        }
        for cell, seeds, arm, environment in planned
    }
    order = {
        label: list(dict.fromkeys(row[label] for row in rows.values() if row[label]))
        for label in LABELS
    }
    before = read_plan(study) or NO_PLAN
    if (after := before.followed_by(StoredPlan(rows, order))) != before:
        after.write(study)
