"""`checkpoints/`: a file for each unfinished run that has saved itself."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from replay_study.store.files import writing_to

_FOLDER, _SUFFIX = "checkpoints", ".zip"


class Checkpoints(NamedTuple):
    """Where runs save themselves, and how often."""

    study: Path
    seconds: float


def checkpoint_path(study: Path, run_id: str) -> Path:
    return study / _FOLDER / f"{run_id}{_SUFFIX}"


def checkpointed_runs(study: Path) -> list[str]:
    return [path.stem for path in study.glob(f"{_FOLDER}/*{_SUFFIX}")]


def discard_checkpoints(study: Path, is_spent: Callable[[str], bool]) -> None:
    """Those too that a kill left half written."""
    with writing_to(study):
        for path in list(study.glob(f"{_FOLDER}/*{_SUFFIX}*")):
            if is_spent(path.name.lstrip(".").partition(".")[0]):
                path.unlink(missing_ok=True)
