"""`study.json`: the format version, the base config, and the commands that made the study."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from replay_study.messages.errors import UsageError
from replay_study.store.files import write_atomically
from replay_study.store.shards import FORMAT_VERSION
from replay_study.store.versions import installed_versions

MANIFEST = "study.json"
_PACKAGES = ("replay-study", "numba", "llvmlite", "numpy", "torch", "gymnasium", "hydra-core")


class Command(BaseModel):
    arguments: list[str]
    started: str
    versions: dict[str, str]
    rounds: list[int] = []
    """The seed counts at which it looked at its results, if it ran until they were decided."""


class Manifest(BaseModel):
    format: int
    base: dict[str, Any]
    commands: list[Command]

    def record(self, study: Path, arguments: list[str], rounds: Sequence[int]) -> None:
        started = datetime.now(UTC).isoformat(timespec="seconds")
        versions = installed_versions(_PACKAGES)
        self.adopt(
            [Command(arguments=arguments, started=started, versions=versions, rounds=[*rounds])]
        )
        self.write(study)

    def adopt(self, commands: Iterable[Command]) -> None:
        """Add each command, unless it only resumes an earlier one with the same packages."""
        for new in commands:
            if all(new.model_copy(update={"started": old.started}) != old for old in self.commands):
                self.commands.append(new)
        self.commands.sort(key=lambda command: command.started)

    def write(self, study: Path) -> None:
        self.format = FORMAT_VERSION
        write_atomically(study / MANIFEST, self.model_dump_json(indent=2).encode() + b"\n")


def side_study(study: Path, kind: str, manifest: Manifest | None) -> Path:
    """A new study inside this one, for runs that leave it and can be merged back."""
    path = study / kind / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    (manifest or Manifest(format=FORMAT_VERSION, base={}, commands=[])).write(path)
    return path


def read_manifest(study: Path) -> Manifest | None:
    """None if it is missing or damaged."""
    try:
        content = json.loads((study / MANIFEST).read_bytes())
        is_newer = content["format"] > FORMAT_VERSION
        manifest = None if is_newer else Manifest.model_validate(content)
    except (
        FileNotFoundError,
        NotADirectoryError,
        ValidationError,
        ValueError,
        LookupError,
        TypeError,
    ):
        return None
    if is_newer:
        raise UsageError(f"{study} has format {content['format']}; upgrade replay-study to open it")
    return manifest
