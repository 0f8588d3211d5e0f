"""`plan.parquet`: each configuration that a command asked for, with its seeds and labels."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from replay_study.store.files import replacing
from replay_study.training.records import Planned

PLAN = "plan.parquet"
LABELS = ("arm", "environment")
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

    def joined(self, later: "StoredPlan") -> "StoredPlan":
        """Seeds add up, and later labels win. Code that has been edited since plans nothing."""
        edited = {row["config"] for row in later.rows.values()}
        rows = {
            cell: row | {"seeds": []} if row["config"] in edited else row
            for cell, row in self.rows.items()
        }
        for cell, row in later.rows.items():
            old = self.rows.get(cell, row)
            labels = {label: row[label] or old[label] for label in LABELS}
            rows[cell] = row | labels | {"seeds": sorted({*old["seeds"], *row["seeds"]})}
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
    rows = {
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
    if (after := before.joined(StoredPlan(rows, order))) != before:
        after.write(study)
