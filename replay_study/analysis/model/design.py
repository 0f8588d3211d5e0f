"""One task of a study, ready for analysis: its grid, its scores and its scale."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from replay_study.analysis.model.grid import Grid, Rows
from replay_study.analysis.model.scales import ReturnScale, scale_of
from replay_study.analysis.model.scores import ScoredGrid, run_scores
from replay_study.analysis.model.search import Contest, contests_in
from replay_study.analysis.names import ARM, Arm
from replay_study.analysis.options import Options
from replay_study.analysis.tasks import Task, split_tasks
from replay_study.config.keys import freeze, spell
from replay_study.messages.errors import UsageError
from replay_study.statistics.intervals import Array
from replay_study.statistics.racing import variance_of_pick
from replay_study.store.study import Study

EQUIVALENCE_SHARE = 0.05


class Design(ScoredGrid):
    """Row i of its grid and of its scores is the configuration `ids[i]`."""

    def __init__(
        self,
        task: Task,
        scores: pd.Series,
        scale: ReturnScale,
        arms: dict[str, Arm],
        options: Options,
        contests: dict[str, Contest],
    ) -> None:
        """`scores` is indexed by run, and `arms` and the search's `contests` by configuration."""
        self.study, self.is_current = task.study, task.is_current
        self.scale, runs = scale, self.study.runs
        self.threshold = scale.threshold if options.threshold is None else options.threshold
        self.ids = sorted(self.study.configs, key=lambda cell: arms[cell].rank if arms else 0)
        self.seeds, self._columns = np.unique(runs["seed"], return_inverse=True)
        self._rows = pd.Index(self.ids).get_indexer(runs["config_id"])
        matrix = self.by_seed(scores.reindex(runs["run_id"]))

        configs = [{ARM: arms.get(cell), **self.study.configs[cell]} for cell in self.ids]
        self.contests = [contests[cell] for cell in self.ids] if contests else []
        for config, contest in zip(configs, self.contests, strict=False):
            config |= dict.fromkeys(contest.moved)  # What was tuned is no part of the comparison.
        chosen = {key: freeze(value) for key, value in options.baseline.items()}
        wishes = [chosen, {ARM: configs[0][ARM]}, self.study.base]
        grid = Grid(configs, np.flatnonzero(~np.isnan(matrix).all(axis=1)), wishes)
        margin = EQUIVALENCE_SHARE * scale.span if options.margin is None else options.margin
        rounds = sorted({seeds for command in self.study.commands for seeds in command.rounds})
        super().__init__(task.name, grid, matrix, margin, scale.possible, options, rounds)
        if self.contests:
            self.tuning_variances = np.array([variance_of_pick(own.raced) for own in self.contests])

    @property
    def unit(self) -> str:
        return "step" if self.grid.configs[0]["steps"] else "episode"

    @property
    def budget(self) -> int:
        return int(self.grid.configs[0][f"{self.unit}s"])

    @cached_property
    def mishaps(self) -> dict[str, Array]:
        """For each row, how many of its runs diverged, failed or ended at the floor."""
        runs = self.study.runs
        marks = {status: runs["status"] == status for status in ("diverged", "failed")}
        marks["at_floor"] = runs["final_performance"] <= self.scale.floor
        return {name: (self.by_seed(own) == 1).sum(axis=1) for name, own in marks.items()}

    def by_seed(self, values: Any) -> Array:
        """A value for each row of `study.runs`, laid out like `scores`."""
        matrix = np.full((len(self.ids), len(self.seeds)), np.nan)
        matrix[self._rows, self._columns] = values
        return matrix

    def study_of(self, rows: Rows) -> Study:
        return self.study.select({"config_id": [self.ids[row] for row in rows]})

    def logs(self, rows: Rows, *columns: str) -> Iterator[tuple[int, int, list[Array]]]:
        """For each scored run of these rows: its place among them, its seed's column, its logs."""
        position, is_scored = {row: i for i, row in enumerate(rows)}, ~np.isnan(self.scores)
        runs = zip(self.study.runs["run_id"].tolist(), self._rows, self._columns, strict=True)
        places = {
            run: (position[row], column)
            for run, row, column in runs
            if row in position and is_scored[row, column]
        }
        for run, arrays in self.study_of(rows).logs(*columns):
            if run in places:
                yield *places[run], arrays


def split_designs(study: Study, options: Options) -> list[Design]:
    if not np.isfinite(study.runs["performance"].astype(float)).any():
        raise UsageError(f"{study.path} has no run with a result")
    scores = run_scores(study, options.score).set_axis(study.runs["run_id"])
    if scores.isna().all():
        raise UsageError(f"{study.path} has no evaluations; repeat it with log.evaluate_every=N")
    arms, found = _arms(study, options), []
    for task in split_tasks(study):
        scale = scale_of(task.study, scores.reindex(task.study.runs["run_id"]))
        contests = contests_in(task.study) if task.study.runs["stage"].notna().any() else {}
        if task.study.runs["stage"].notna().any():
            task = task._replace(study=task.study.select({"stage": "final"}))
        chosen = _narrowed(task, options.where)
        chosen = chosen.select({"config_id": list(arms)}) if options.lines else chosen
        if len(chosen.runs):
            found.append(
                Design(task._replace(study=chosen), scores, scale, arms, options, contests)
            )
    if not (found or options.where):
        raise UsageError(f"{study.path} has no winner's run yet; repeat its command to finish it")
    if not any(design.grid.rows for design in found):
        raise _no_such_run("where", options.where, study)
    _refuse_absent_baseline(found, options.baseline)
    return found


def _narrowed(task: Task, where: Mapping[str, Any]) -> Study:
    """`environment` is the name that the report shows, which a study need not have declared."""
    conditions = dict(where)
    if task.name in np.atleast_1d(conditions.get("environment", ())):
        del conditions["environment"]
    return task.study.select(conditions) if conditions else task.study


def _arms(study: Study, options: Options) -> dict[str, Arm]:
    """Each configuration's arm, or nothing if the study has none."""
    if not options.lines:
        cells = study.runs.drop_duplicates("config_id")
        names = [*cells["arm"].cat.categories, "no arm"]  # A code of -1 finds the last.
        arms = [Arm(name, rank) for rank, name in enumerate(names)]
        codes = zip(cells["config_id"], cells["arm"].cat.codes, strict=True)
        return {cell: arms[code] for cell, code in codes} if cells["arm"].notna().any() else {}
    found: dict[str, Arm] = {}
    where = {key: value for key, value in options.where.items() if key != "environment"}
    for rank, (label, conditions) in enumerate(options.lines.items()):
        cells = study.select(where).select(conditions).configs
        if not cells:
            raise _no_such_run(f"line {label}:", conditions, study)
        if shared := found.keys() & cells:
            raise UsageError(f"lines {found[shared.pop()]} and {label} hold the same runs")
        found |= dict.fromkeys(cells, Arm(label, rank))
    return found


def _refuse_absent_baseline(found: list[Design], baseline: Mapping[str, Any]) -> None:
    if unknown := [key for key in baseline if key not in found[0].grid.configs[0]]:
        raise UsageError(f"{unknown[0]}: the study has no such key")
    configs = (design.grid.configs[row] for design in found for row in design.grid.rows)
    if not any(all(config[k] == freeze(v) for k, v in baseline.items()) for config in configs):
        raise _no_such_run("baseline", baseline, found[0].study)


def _no_such_run(what: str, conditions: Mapping[str, Any], study: Study) -> UsageError:
    typed = " ".join(f"{key}={spell(value)}" for key, value in conditions.items())
    return UsageError(f"{what} {typed}: {study.path} has no such run")
