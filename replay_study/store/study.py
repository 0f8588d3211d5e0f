"""Read a study. Its table of runs is read at once, and its logs only when they are asked for."""

import copy
import io
import json
import os
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from replay_study.config.keys import (
    Tree,
    flatten,
    freeze,
    put,
    schema_fields,
    sort_key,
    swept_values,
)
from replay_study.config.schema import AgentConfig, RunConfig
from replay_study.messages.errors import UsageError
from replay_study.statistics.curves import moving_average, returns_at
from replay_study.store.ages import COLUMNS, Ages
from replay_study.store.index import Index, logs_of, read_index
from replay_study.store.manifest import MANIFEST, Manifest, read_manifest
from replay_study.store.planned import NO_PLAN, PLAN, StoredPlan, read_plan
from replay_study.store.searches import read_points
from replay_study.store.shards import OUTCOME, read_shard, schema_with, split_lists
from replay_study.training.records import SEARCH_SEED

if TYPE_CHECKING:
    from torch import nn

_DETAILS = [
    "config_id",
    "planned_id",
    "age",
    "source",
    "inputs",
    "numerics",
    "repeatable",
    "stored_at",
]
_OFF = {
    key: freeze(field.default)
    for key, field in schema_fields(RunConfig)
    if not field.is_required() and field.default != {}
}


class Study:
    """The runs in a study folder, or a selection of them.

    `runs` has a row per run. `configs` maps each `config_id` to its dotted keys, `base` is the
    base configuration in the same form, and `commands` lists what made the study. `points` has
    each configuration of a search, by its `planned_id`.
    """

    def __init__(
        self, path: Path, manifest: Manifest | None, index: Index, plan: StoredPlan
    ) -> None:
        self.path, self._index, self._plan = path, index, plan
        self._conditions: list[Mapping[str, Any]] = []
        self.base = _OFF | flatten(manifest.base) if manifest else {}
        self.commands = manifest.commands if manifest else []
        stored = index.runs.drop_columns(["shard", "row"]).to_pandas()
        self._ages = ages = Ages(index.runs, plan)
        ids, self._current_ids = ages.config_ids()
        stored = stored.assign(config_id=ids, planned_id=ages.planned, age=ages.ages)
        distinct = stored.drop_duplicates("config_id")
        planned = dict(zip(distinct["config_id"], distinct["planned_id"], strict=True))
        self._texts = dict(zip(distinct["config_id"], distinct["config"], strict=True))
        self.configs = _flat_configs(self._texts, plan)

        order = pd.Index(list(self.configs)).get_indexer(stored["config_id"].astype(str))
        rows = np.lexsort((stored["seed"], order))
        stored = stored.take(rows).reset_index(drop=True)
        stored = stored.astype({"config_id": str, "planned_id": str, "source": str, "status": str})
        settings = pd.DataFrame(self.configs.values()).take(order[rows]).reset_index(drop=True)
        labels = self._labels([planned[cell] for cell in self.configs])
        labels = labels.take(order[rows]).reset_index(drop=True)
        stored["repeatable"] = stored["repeatable"].astype("boolean")
        stored = stored.astype({"versions": "category", "inputs": "category"})
        self.points = read_points(plan)
        stored["stage"] = self._stages(stored)
        parts = [
            stored[["run_id", "seed", "stage"]],
            labels,
            settings,
            stored[[*OUTCOME, *_DETAILS]],
        ]
        self.runs: pd.DataFrame = pd.concat(parts, axis="columns")

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r}, {len(self.runs):,} runs)"

    def select(self, conditions: Mapping[str, Any]) -> "Study":
        """The runs whose columns have these values. A list allows any of its values."""
        for key in conditions:
            if key not in self.runs and key not in self.missing:
                raise UsageError(f"{key}: the study has no such key")
        selection = copy.copy(self)
        for cached in ("episodes", "missing"):
            vars(selection).pop(cached, None)
        selection._conditions = [*self._conditions, conditions]
        selection.runs = _matching(self.runs, conditions)
        kept = set(selection.runs["config_id"].unique())
        selection.configs = {key: flat for key, flat in self.configs.items() if key in kept}
        return selection

    @cached_property
    def missing(self) -> pd.DataFrame:
        """The runs that a command planned and that are not stored, laid out like `runs`."""
        absent = self._ages.missing()
        runs = pd.DataFrame(absent, columns=["run_id", "seed", "planned_id"]).assign(age=0)
        runs["config_id"] = runs["planned_id"].map(self._current_ids)
        runs["stage"] = self._stages(runs)
        runs["source"] = [self._plan.rows[cell]["source"] for _, _, cell in absent]
        texts = {cell: self._plan.rows[cell]["config"] for cell in set(runs["planned_id"])}
        configs = _flat_configs(texts, self._plan)
        cells = pd.concat([self._labels(list(configs)), pd.DataFrame(configs.values())], axis=1)
        cells["planned_id"] = pd.Series(list(configs), dtype=runs["planned_id"].dtype)
        runs = cells.merge(runs, on="planned_id")
        runs = runs.reindex(columns=list(dict.fromkeys([*self.runs, *runs])))
        return reduce(_matching, self._conditions, runs)

    @property
    def versions(self) -> dict[str, list[str]]:
        """Each package that these runs used, and its versions. Format 1 did not record them."""
        used = [json.loads(text) for text in self.runs["versions"].dropna().unique()]
        packages = dict.fromkeys(name for versions in used for name in versions)
        return {name: sorted({v[name] for v in used if name in v}) for name in packages}

    @cached_property
    def saved_networks(self) -> frozenset[str]:
        """The ids of the study's runs for which `network` has something to return."""
        outputs = logs_of(self._index.runs)
        return frozenset(run for run, log in outputs.items() if json.loads(log).get("save_network"))

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """run_id, episode (from 0), end_step, length, return."""
        frame = self._long_table("episode_")
        by_run = frame.groupby("run_id", sort=False)["length"]
        frame = frame.assign(episode=by_run.cumcount(), end_step=by_run.cumsum())
        return frame[["run_id", "episode", "end_step", "length", "return"]]

    @property
    def diagnostics(self) -> pd.DataFrame:
        """run_id, step, and each diagnostic or metric, which is NaN in runs that lack it."""
        return self._long_table("diagnostic_")

    @property
    def evaluations(self) -> pd.DataFrame:
        """run_id, step, return, and whatever else evaluation measured."""
        return self._long_table("evaluation_")

    def curves(self, points: int = 1000) -> pd.DataFrame:
        """Each run's learning curve, with its seed and the keys that vary.

        Under a step budget: the return of the episode that contains each of `points` evenly
        spaced steps. Under an episode budget: the mean of the last 100 returns, by episode.
        """
        runs = self.runs.set_index("run_id")
        frames = {}
        for run_id, (lengths, returns) in self.logs("episode_length", "episode_return"):
            if budget := self.configs[runs.at[run_id, "config_id"]]["steps"]:
                steps = np.unique(np.linspace(0, budget, points + 1).round().clip(1)).astype(int)
                curve = {"step": steps, "return": returns_at(lengths, returns, steps)}
            else:
                curve = {"episode": np.arange(len(returns)), "return": moving_average(returns)}
            frames[run_id] = pd.DataFrame({"run_id": run_id, **curve})
        if not frames:
            return pd.DataFrame(columns=["run_id", "step", "return", "seed"])
        curves = pd.concat([frames[run] for run in runs.index if run in frames], ignore_index=True)
        return curves.join(runs[["seed", *self.swept]], on="run_id")

    @property
    def swept(self) -> list[str]:
        """The config keys that differ between these runs."""
        return list(swept_values(self.configs.values()))

    def config(self, run_id: str) -> Tree:
        """A run's full resolved config, nested as in `conf/`."""
        run = self._one(run_id).runs.iloc[0]
        tree = json.loads(self._texts[run["config_id"]])
        for key in _OFF.keys() - flatten(tree).keys():
            tree = put(tree, key, _OFF[key])
        return {**tree, "seed": int(run["seed"])}

    def network(self, run_id: str) -> "nn.Module":
        """A run's final online network, on the CPU and in evaluation mode."""
        from replay_study.networks.module import build_network

        saved = [table["network"][0].as_py() for table in self._one(run_id)._tables(["network"])]
        if not any(saved):
            raise UsageError(f"{run_id} has no saved network; run it with log.save_network=true")
        arrays = dict(np.load(io.BytesIO(saved[0])))
        *shape, actions = arrays.pop(".shape").tolist()
        agent = AgentConfig.model_validate(self.config(run_id)["agent"])
        return build_network(agent, tuple(shape), actions, arrays).eval()

    def logs(self, *columns: str) -> Iterator[tuple[str, list[NDArray[Any]]]]:
        """Each run's id and these list columns, a shard at a time and in no fixed order."""
        for table in self._tables(list(columns)):
            lists = (split_lists(table[name]) for name in columns)
            for run_id, *arrays in zip(table["run_id"].to_pylist(), *lists, strict=True):
                yield run_id, arrays

    def _one(self, run_id: str) -> "Study":
        selection = self.select({"run_id": run_id})
        if selection.runs.empty:
            raise UsageError(f"{run_id}: the study has no such run")
        return selection

    def _stages(self, runs: pd.DataFrame) -> pd.Categorical:
        """A point that a longer search has overtaken is no winner, so its final runs have none."""
        winners = [cell for cell, point in self.points.items() if point.command]
        is_search, cells = runs["seed"] >= SEARCH_SEED, runs["planned_id"]
        stages = [is_search & cells.isin(self.points), ~is_search & cells.isin(winners)]
        return pd.Categorical.from_codes(np.select(stages, [0, 1], -1), ["search", "final"])

    def _labels(self, cells: list[str]) -> pd.DataFrame:
        rows = [self._plan.rows.get(cell, {}) for cell in cells]
        return pd.DataFrame(
            {
                label: pd.Categorical([row.get(label) for row in rows], names, ordered=True)
                for label, names in self._plan.order.items()
            }
        )

    def _long_table(self, prefix: str) -> pd.DataFrame:
        names = [name for name in self._index.all_columns if name.startswith(prefix)]
        logs, schema = dict(self.logs(*names)), schema_with(names)
        ids = self.runs["run_id"][self.runs["run_id"].isin(logs)]
        sizes = [len(logs[run][0]) for run in ids]
        frame = {"run_id": ids.repeat(sizes).reset_index(drop=True)}
        for i, name in enumerate(names):
            parts = [np.empty(0, schema.field(name).type.value_type.to_pandas_dtype())]
            for run, size in zip(ids, sizes, strict=True):
                parts.append(logs[run][i] if len(logs[run][i]) == size else np.full(size, np.nan))
            frame[name.removeprefix(prefix)] = np.concatenate(parts)
        return pd.DataFrame(frame)

    def _tables(self, columns: list[str]) -> Iterator[pa.Table]:
        unread, index = set(self.runs["run_id"][self.runs["status"] != "failed"]), self._index
        while unread:
            places = index.runs.select(["run_id", "shard", "row"]).to_pandas()
            places = places[places["run_id"].isin(unread)]
            if len(places) < len(unread):
                raise UsageError(f"{self.path} has lost runs since it was opened; load it again")
            for shard, here in places.groupby("shard"):
                try:
                    table = read_shard(index.shards[shard], ["run_id", *columns])
                except FileNotFoundError:  # A command has merged it into another.
                    table = None
                if table is None:
                    index = read_index(self.path)
                    break
                unread.difference_update(here["run_id"].tolist())
                yield table if len(here) == len(table) else table.take(here["row"].to_numpy())


def open_study(path: str | os.PathLike[str], may_be_absent: bool = False) -> Study:
    folder = Path(path).expanduser()
    if not ((folder / MANIFEST).is_file() or (folder / "runs").is_dir() or may_be_absent):
        raise UsageError(f"{folder} is not a study: it has no {MANIFEST}")
    manifest = read_manifest(folder)
    index = read_index(folder, [*COLUMNS, *OUTCOME, "repeatable"])
    is_manifest_lost = manifest is None and bool(index.shards)
    plan = read_plan(folder)
    lost = [folder / MANIFEST] * is_manifest_lost + [folder / PLAN] * (plan is None)
    for file in index.damaged + lost:
        message = f"{file} is damaged and was left out; repeat the study's command to mend it"
        warnings.warn(message, stacklevel=3)
    return Study(folder.absolute(), manifest, index, plan or NO_PLAN)


def _matching(runs: pd.DataFrame, conditions: Mapping[str, Any]) -> pd.DataFrame:
    keep = np.ones(len(runs), bool)
    for key, wanted in conditions.items():
        column = runs[key] if key in runs else pd.Series(None, runs.index, object)
        is_many = pd.api.types.is_list_like(wanted)
        allowed = [freeze(value) for value in wanted] if is_many else [wanted]
        if is_many and column.dtype == object:  # The list may itself be one value.
            allowed.append(tuple(allowed))
        keep &= column.isin(allowed).to_numpy() | (column.isna().to_numpy() & (None in allowed))
    return runs[keep].reset_index(drop=True)


def _environment(flat: Tree) -> tuple[Any, ...]:
    keys = (key for key in flat if key.partition(".")[0] == "env" and key != "env.wrappers")
    return tuple((key, flat[key]) for key in sorted(keys))


def _flat_configs(texts: Mapping[str, str], plan: StoredPlan) -> dict[str, Tree]:
    """Sorted by value. An option that is newer than a run was off in it."""
    configs = {key: flatten(json.loads(text)) for key, text in texts.items()}
    # Bounds are no part of a run, so an environment has those that it was last given.
    given = (row for row in plan.oldest_first() if row["bounds"])
    bounds = {_environment(flatten(json.loads(row["config"]))): row["bounds"] for row in given}
    for flat in configs.values():
        if bounds and (own := bounds.get(_environment(flat))):
            flat["env.bounds"] = tuple(own)
        flat.setdefault("agent.init", None if flat["agent.network"] else "xavier")
    keys = dict.fromkeys([*(key for flat in configs.values() for key in flat), *_OFF])
    filled = {i: {key: flat.get(key, _OFF.get(key)) for key in keys} for i, flat in configs.items()}
    swept = swept_values(filled.values())
    order = sorted(filled, key=lambda i: ([sort_key(filled[i][key]) for key in swept], i))
    return {i: filled[i] for i in order}
