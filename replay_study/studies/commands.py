"""What each subcommand does and prints."""

import shlex
from datetime import datetime
from pathlib import Path

import pandas as pd
from rich.filesize import decimal

from replay_study.config.compose import Composer
from replay_study.config.keys import spell
from replay_study.messages.console import say
from replay_study.messages.errors import UsageError
from replay_study.messages.tables import align
from replay_study.messages.wording import count, number
from replay_study.store.ages import COLUMNS, Ages
from replay_study.store.checkpoints import checkpointed_runs
from replay_study.store.index import read_index
from replay_study.store.manifest import MANIFEST
from replay_study.store.planned import NO_PLAN, read_plan
from replay_study.store.study import Study, open_study
from replay_study.store.transfer import drop_runs, merge_studies
from replay_study.studies.selection import distinguishing, select

_MOST_ROWS = 60


def list_command(store: Path | None) -> None:
    folder = (store or _default_store()).expanduser()
    studies = sorted(manifest.parent for manifest in folder.glob(f"*/{MANIFEST}"))
    if not studies:
        print(f"{folder} holds no study; make one with python -m replay_study")
        return
    header = ["study", "runs", "configurations", "failed", "missing", "size", "changed"]
    print(align([header, *map(_overview, studies)], left=1))


def show_command(study: Path, conditions: list[str]) -> None:
    selection = _open(study, conditions)
    print(f"{selection.path}: {_tally(selection)}")
    if saved := set(checkpointed_runs(selection.path)) & set(selection.missing["run_id"]):
        print(f"Of the missing, {len(saved):,} will go on from a checkpoint.")
    for command in selection.commands:
        print(f"{command.started}  python -m replay_study {shlex.join(command.arguments)}")
    if versions := selection.versions:
        print(", ".join(f"{name} {' and '.join(used)}" for name, used in versions.items()))
    print(_scores(selection))
    for cause, runs in selection.runs["error"].dropna().map(_last_line).value_counts()[:5].items():
        print(f"{count(runs, 'run')} failed: {cause}")
    if unrepeatable := int(selection.runs["repeatable"].eq(False).sum()):
        print(f"{count(unrepeatable, 'run')} cannot be repeated from a seed.")


def drop_command(study: Path, conditions: list[str], dry_run: bool) -> None:
    def choose(verb: str = "Removing") -> set[str]:
        selection = _open(study, conditions)
        print(f"{verb} {_tally(selection)}:\n{_scores(selection)}")
        return {*selection.runs["run_id"], *selection.missing["run_id"]}

    if dry_run:
        choose("Would remove")
        return
    path = _open(study, conditions).path  # A mistake is refused before any wait.
    back = shlex.join(map(str, [path, drop_runs(path, choose, say)]))
    print(f"To get them back: python -m replay_study.studies merge {back}")


def merge_command(study: Path, others: list[Path]) -> int:
    target, *sources = map(_find, [study, *others])
    if any(map(target.samefile, sources)):
        raise UsageError(f"{target} cannot be merged with itself")
    status = 0
    for other in sources:
        added, shared, conflicts = merge_studies(target, other, say)
        print(
            f"{other}: {count(added, 'run')} added to {target}, and {shared:,} were there already"
        )
        if conflicts:
            status = 1
            rows = [[run, *map(repr, pair)] for run, pair in conflicts.items()][:_MOST_ROWS]
            print(f"Two different results under {count(len(conflicts), 'id')}; both are kept:")
            print(align([["run_id", str(target), str(other)], *rows], left=1))
            if more := len(conflicts) - len(rows):
                print(f"and {more:,} more")
    return status


def export_command(study: Path, conditions: list[str], to: Path | None, **formats: bool) -> None:
    from replay_study.studies import export

    selection = _open(study, conditions)
    folder = (to or selection.path / "export").expanduser()
    for name in [name for name, is_asked in formats.items() if is_asked] or ["csv"]:
        print(getattr(export, f"write_{name}")(selection, folder))


def _default_store() -> Path:
    return Path(Composer().compose([])["store"])


def _find(study: Path) -> Path:
    given = study.expanduser()
    if (given / MANIFEST).is_file():
        return given
    if ((named := _default_store() / study) / MANIFEST).is_file():
        return named
    raise UsageError(f"{study} is not a study: it has no {MANIFEST}")


def _open(study: Path, conditions: list[str]) -> Study:
    return select(open_study(_find(study)), conditions)


def _overview(study: Path) -> list[str]:
    runs = read_index(study, COLUMNS).runs
    found = Ages(runs, read_plan(study) or NO_PLAN)
    files = [path.stat() for path in study.rglob("[!.]*") if path.is_file()]
    counts = [
        len(runs),
        len(set(found.config_ids()[0])),
        runs["status"].to_pylist().count("failed"),
        len(found.missing()),
    ]
    changed = datetime.fromtimestamp(max(file.st_mtime for file in files))
    size = decimal(sum(file.st_size for file in files))
    return [study.name, *map("{:,}".format, counts), size, f"{changed:%Y-%m-%d %H:%M}"]


def _tally(study: Study) -> str:
    text = f"{count(len(study.runs), 'run')} of {count(len(study.configs), 'configuration')}"
    return text + f", and {len(study.missing):,} planned but missing" * bool(len(study.missing))


def _scores(study: Study) -> str:
    both = study.runs, study.missing.assign(status="missing")
    # pandas 2 warns of an empty column, so each comes back afterwards.
    runs = pd.concat([part.dropna(axis=1, how="all") for part in both], ignore_index=True)
    runs = runs.reindex(columns=both[0].columns.union(both[1].columns, sort=False))
    runs = runs.sort_values(["environment", "arm"], kind="stable")
    keys, statuses = distinguishing(runs), ["diverged", "failed", "missing"]
    cells = runs.groupby("config_id", sort=False)
    rows = [[*keys, "runs", *statuses, "performance", "± s.e."]]
    for cell in runs["config_id"].unique()[:_MOST_ROWS]:
        own = cells.get_group(cell)
        scores = own["performance"].dropna().astype(float)
        counts = [len(scores), *((own["status"] == status).sum() for status in statuses)]
        settings = [spell(None if pd.isna(v) is True else v) for v in own[keys].iloc[0].tolist()]
        summary = [number(value) or "-" for value in (scores.mean(), scores.sem())]
        rows.append([*settings, *map("{:,}".format, counts), *summary])
    more: int = cells.ngroups - _MOST_ROWS
    return align(rows) + f"\nand {more:,} more; KEY=VALUE narrows them down" * (more > 0)


def _last_line(error: str) -> str:
    return error.splitlines()[-1]
