"""`study.json`: the format version, the base config, and the commands that made the study."""

import json
import platform
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from replay_study.messages.errors import UsageError
from replay_study.store.files import write_atomically
from replay_study.store.shards import FORMAT_VERSION

MANIFEST = "study.json"
_PACKAGES = ("replay-study", "numba", "llvmlite", "numpy", "torch", "gymnasium", "hydra-core")


class Command(BaseModel):
    arguments: list[str]
    started: str
    versions: dict[str, str]


class Manifest(BaseModel):
    format: int
    base: dict[str, Any]
    commands: list[Command]

    def record(self, study: Path, arguments: list[str]) -> None:
        """Add a command, unless it only resumes an earlier one with the same packages."""
        versions = installed_versions(_PACKAGES)
        if not any((old.arguments, old.versions) == (arguments, versions) for old in self.commands):
            started = datetime.now(UTC).isoformat(timespec="seconds")
            self.commands.append(Command(arguments=arguments, started=started, versions=versions))
        self.write(study)

    def write(self, study: Path) -> None:
        self.format = FORMAT_VERSION
        write_atomically(study / MANIFEST, self.model_dump_json(indent=2).encode() + b"\n")


def read_manifest(study: Path) -> Manifest | None:
    """None if it is missing or damaged."""
    try:
        content = json.loads((study / MANIFEST).read_bytes())
        is_newer = content["format"] > FORMAT_VERSION
        manifest = None if is_newer else Manifest.model_validate(content)
    except (FileNotFoundError, ValidationError, ValueError, LookupError, TypeError):
        return None
    if is_newer:
        raise UsageError(f"{study} has format {content['format']}; upgrade replay-study to open it")
    return manifest


def installed_versions(packages: Iterable[str]) -> dict[str, str]:
    versions = {
        "python": platform.python_version(),
        "platform": f"{sys.platform} {platform.machine()}",
    }
    for package in packages:
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            versions[package] = "not installed"
    return versions
