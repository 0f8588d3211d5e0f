"""`checkpoints/`: a file for each version of an unfinished run that has saved itself."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from replay_study.store.files import writing_to
from replay_study.usercode.inputs import Inputs

_FOLDER, _SUFFIX = "checkpoints", ".zip"


class Checkpoints(NamedTuple):
    """Where runs save themselves, and how often."""

    study: Path
    seconds: float


def checkpoint_path(study: Path, run_id: str, version: str) -> Path:
    return study / _FOLDER / f"{run_id}.{version}{_SUFFIX}"


def checkpoints_of(study: Path, run_id: str) -> list[Path]:
    saved = (study / _FOLDER).iterdir() if (study / _FOLDER).is_dir() else ()
    return sorted(path for path in saved if path.name.startswith(f"{run_id}."))


def checkpointed_runs(study: Path) -> list[str]:
    return [_run_of(path) for path in study.glob(f"{_FOLDER}/*{_SUFFIX}")]


def inputs_of(checkpoint: Path) -> Inputs:
    """What its run had read. A damaged one names nothing."""
    try:
        with ZipFile(checkpoint) as archive:
            return dict(json.loads(archive.read("inputs")))
    except (OSError, BadZipFile, KeyError, ValueError):
        return {}


def discard_checkpoints(study: Path, is_spent: Callable[[str, Inputs], bool]) -> None:
    """By their runs' ids and inputs. Those too that a kill left half written."""
    with writing_to(study):
        for path in list(study.glob(f"{_FOLDER}/*{_SUFFIX}*")):
            if is_spent(_run_of(path), inputs_of(path)):
                path.unlink(missing_ok=True)


def _run_of(path: Path) -> str:
    return path.name.lstrip(".").partition(".")[0]
