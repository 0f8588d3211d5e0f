"""Which stored runs are current: those whose inputs are as they were when last asked for.

The runs of one age agree on every input, so they can be pooled and compared. Age 0 is current.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import ValidationError

from replay_study.config.keys import flatten
from replay_study.config.schema import RunConfig
from replay_study.store.index import read_index
from replay_study.store.planned import NO_PLAN, Row, StoredPlan, hashes, read_plan
from replay_study.store.shards import values
from replay_study.training.numerics import numerics_version
from replay_study.training.records import serves
from replay_study.usercode.inputs import Inputs, agree, digest

_FACTS = ["config_id", "planned_id", "config", "source", "numerics", "inputs"]
COLUMNS = [*_FACTS, "seed", "log"]
"""What `Ages` needs of an index."""


class _Variant(NamedTuple):
    """The stored runs of one planned configuration that read the same."""

    facts: Row
    rows: list[int]


class Ages:
    """`ages[i]` is that of row i of an index, and `planned[i]` its configuration as planned."""

    def __init__(self, runs: pa.Table, plan: StoredPlan) -> None:
        self._runs, self._plan = runs, plan
        self.seeds: NDArray[np.int64] = runs["seed"].to_numpy()
        self.ages = np.zeros(len(runs), np.int64)
        self.planned = np.empty(len(runs), object)
        self.current: set[str] = set()
        """The planned configurations whose runs are still wanted."""
        self._worlds: dict[int, Inputs] = defaultdict(dict)
        self._stored_at = runs["stored_at"].cast(pa.int64()).to_numpy()
        self._variants = _variants(runs)

        about = {cell: variants[0].facts for cell, variants in self._variants.items()} | plan.rows
        outdated = _outdated(about)
        has_unrecorded = any(row["source"] and row["inputs"] is None for row in about.values())
        for cell in sorted(about, key=self._recency, reverse=True):
            row = about[cell]
            code = _named_code(row) if has_unrecorded else {}
            # A config stands for one version of its code. So does a label for its overrides.
            facts = {row["config"]: cell} | hashes(row.get("definitions"))
            facts |= code if row["inputs"] is None else {}
            if cell in plan.rows and cell not in outdated:
                self._ask(cell, facts, hashes(row["inputs"]) | hashes(row["definitions"]) | code)
            self._place(cell, facts, least=int(cell in outdated))

    def missing(self) -> list[tuple[str, int, str]]:
        """The id, seed and configuration of each planned run that has no current one."""
        stored = set(self.planned_ids()[self.ages == 0])
        return [run for run in self._plan.runs(self.current) if run[0] not in stored]

    def differences(self, inputs: Inputs) -> list[str]:
        """The names of those that are not as the current runs have them."""
        return [name for name, value in inputs.items() if self._worlds[0].get(name, value) != value]

    def planned_ids(self) -> NDArray[np.object_]:
        pairs = zip(self.planned, self.seeds.tolist(), strict=True)
        return np.array([f"{cell}-{seed}" for cell, seed in pairs], object)

    def config_ids(self) -> tuple[NDArray[np.object_], dict[str, str]]:
        """One for each planned configuration and age: of each row, and of each that is current.

        It is the stored id of the lowest seed, since seeds may have read different files.
        """
        stored = np.array(values(self._runs["config_id"]), object)
        ids, current, taken = stored.copy(), {cell: cell for cell in self.current}, set[str]()
        for cell, variants in self._variants.items():
            rows = np.concatenate([variant.rows for variant in variants])
            taken |= {cell} if cell in current and self.ages[rows].min() > 0 else set()
            for age in np.unique(self.ages[rows]):
                alike = rows[self.ages[rows] == age]
                name = stored[alike[self.seeds[alike].argmin()]]
                while name in taken:
                    name = digest(name)
                taken.add(name)
                ids[alike] = name
                current |= {cell: name} if age == 0 else {}
        return ids, current

    def _recency(self, cell: str) -> tuple[float, int]:
        """Format 1 kept no plan, so there only the order of storing is known."""
        if cell in self._plan.rows:
            return self._plan.rows[cell]["asked"], 0
        return -np.inf, max(self._stored_at[each.rows].max() for each in self._variants[cell])

    def _ask(self, cell: str, facts: Inputs, asked: Inputs) -> None:
        world = self._worlds[0]
        if agree(facts | hashes(self._plan.rows[cell]["inputs"]), world):
            self.current.add(cell)
            world |= facts
        for name, value in asked.items():
            world.setdefault(name, value)

    def _place(self, cell: str, facts: Inputs, least: int) -> None:
        variants = self._variants.get(cell, [])

        @cache
        def first_fit(variant: int, least: int) -> int:
            own = facts | hashes(variants[variant].facts["inputs"])
            age = next(age for age in count(least) if agree(own, self._worlds[age]))
            self._worlds[age] |= own
            return age

        for variant in variants:
            self.planned[variant.rows] = cell
        if len(variants) == 1:
            self.ages[variants[0].rows] = first_fit(0, least)
            return
        taken = set()
        for *_, row, variant in sorted(self._ranked(cell, variants)):
            age = first_fit(variant, least)
            while (age, self.seeds[row]) in taken:
                age = first_fit(variant, age + 1)
            taken.add((age, self.seeds[row]))
            self.ages[row] = age

    def _ranked(self, cell: str, variants: list[_Variant]) -> list[tuple[Any, ...]]:
        """Of a seed's runs, a result comes first, then one with the outputs last asked for."""
        asked = self._plan.rows.get(cell, {}).get("log") or "{}"
        lacks = cache(lambda log: not serves(asked, log))
        status, logs = self._runs["status"], self._runs["log"]
        return [
            (
                status[row].as_py() == "failed",
                lacks(logs[row].as_py()),
                self._stored_at[row],
                row,
                i,
            )
            for i, variant in enumerate(variants)
            for row in variant.rows
        ]


def current_runs(study: Path, columns: Sequence[str] = ()) -> pa.Table:
    """The study's current runs, with the `run_id` and `config_id` that they were planned under."""
    runs = read_index(study, [*COLUMNS, *columns]).runs
    return as_planned(runs, read_plan(study) or NO_PLAN)


def as_planned(runs: pa.Table, plan: StoredPlan) -> pa.Table:
    found = Ages(runs, plan)
    if runs["planned_id"].null_count < len(runs):
        for name, ids in (("run_id", found.planned_ids()), ("config_id", found.planned)):
            runs = runs.set_column(runs.column_names.index(name), name, pa.array(ids, pa.string()))
    return runs.take(np.flatnonzero(found.ages == 0)) if found.ages.any() else runs


def _variants(runs: pa.Table) -> dict[str, list[_Variant]]:
    rows_of, variants = defaultdict(list), defaultdict(list)
    for row, cell in enumerate(values(runs["config_id"])):
        rows_of[cell].append(row)
    firsts = runs.select(_FACTS).take(np.array([rows[0] for rows in rows_of.values()], np.int64))
    for rows, *facts in zip(rows_of.values(), *map(values, firsts.columns), strict=True):
        variant = _Variant(dict(zip(_FACTS, facts, strict=True)), rows)
        variants[variant.facts["planned_id"] or variant.facts["config_id"]].append(variant)
    return dict(variants)


def _outdated(about: dict[str, Row]) -> set[str]:
    """Those of an earlier engine, once the study has runs of a feature as it is now."""
    if all(row["numerics"] == 1 for row in about.values()):
        return set()
    behind = {cell for cell, row in about.items() if row["numerics"] < _numerics(row["config"])}
    return behind if any(about[cell]["numerics"] > 1 for cell in about.keys() - behind) else set()


def _numerics(config: str) -> float:
    try:
        return numerics_version(RunConfig.model_validate_json(config))
    except ValidationError:  # It names what no longer exists.
        return np.inf


def _named_code(row: Row) -> Inputs:
    """Formats 1 and 2 kept one hash for all the code and data that these settings led to.

    Whether such code is that of a later format's run cannot be told, so the two never meet.
    """
    flat = flatten(json.loads(row["config"])).items()
    named = [(k, v) for k, v in flat if k == "env.id" or "kwargs" in k or ":" in str(v)]
    found = {f"code of {named}": row["source"]}
    return found | {"recorded": str(row["inputs"] is not None)} if ":" in str(named) else found
