"""Save a run now and then, and find it again. Whatever goes wrong, the run only starts afresh."""

import json
import math
import sys
import time
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from replay_study.messages.errors import UsageError
from replay_study.store.checkpoints import Checkpoints, checkpoint_path
from replay_study.store.files import replacing
from replay_study.training.checkpoint import Block, Snapshot, empty_block, resume, take_snapshot
from replay_study.training.records import Run, outputs_text
from replay_study.training.train import Training

MOST_OF_THE_TIME = 0.015
"""A run that is slow to save is saved less often."""
WORTH_SAVING_SECONDS = 1.0
_CHUNK_BYTES = 2**24


class Checkpoint:
    """One run's."""

    def __init__(self, settings: Checkpoints | None, run: Run, versions: str) -> None:
        self._settings, self._run, self._versions = settings, run, versions
        self._pause = settings.seconds if settings else math.inf
        self._saved_at = time.monotonic()
        self.is_untried = False
        """The run was resumed, and has not got as far as another checkpoint."""

    def restore(self, training: Training, module_state: Callable[[], object]) -> None:
        self._module_state, self._as_built = module_state, self._settings and module_state()
        if self._settings and self._path.exists():
            self.is_untried = True
            resume(training, _read(self._path, self._stamp()))
        self._saved_at = time.monotonic()

    def save_if_due(self, training: Training, is_stopping: bool = False) -> None:
        started = time.monotonic()
        pause = min(self._pause, WORTH_SAVING_SECONDS) if is_stopping else self._pause
        if not self._settings or started - self._saved_at < pause or training.loop.finished:
            return
        try:
            if self._module_state() != self._as_built:
                raise ValueError("your code keeps state in a global, a class or a cache")
            snapshot = take_snapshot(training)
        except Exception as error:
            self._settings = None
            _warn_once(f"A run cannot be saved, so it starts again if it is stopped: {error}")
            return
        try:
            _write(self._path, self._stamp(), snapshot)
            self.is_untried = False
        except UsageError as error:  # The run goes on, and its earlier checkpoint is intact.
            _warn_once(f"A checkpoint was not written: {error}")
        self._saved_at = time.monotonic()
        self._pause = max(self._settings.seconds, (self._saved_at - started) / MOST_OF_THE_TIME)

    def discard(self) -> None:
        self.is_untried = False
        self._path.unlink(missing_ok=True)

    @property
    def _path(self) -> Path:
        assert self._settings
        return checkpoint_path(self._settings.study, self._run.id)

    def _stamp(self) -> str:
        outputs = outputs_text(self._run.log, self._run.metric_sources)
        return json.dumps([self._run.id, outputs, self._versions, _engine_digest()])


def _write(path: Path, stamp: str, snapshot: Snapshot) -> None:
    """A zip file, for its checksums, of chunks in Zstandard, which is faster than a disk."""
    import pyarrow as pa

    sizes = [(address, block.size) for address, block in snapshot.blocks.items()]
    with replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr("stamp", stamp)
        archive.writestr("objects", snapshot.objects)
        archive.writestr("blocks", json.dumps(sizes))
        for name, chunk in _chunks(snapshot):
            archive.writestr(name, pa.compress(chunk, "zstd", asbytes=True))


def _read(path: Path, stamp: str) -> Snapshot:
    import pyarrow as pa

    with ZipFile(path) as archive:
        if archive.read("stamp").decode() != stamp:
            raise ValueError("it was made with other outputs or other versions of the packages")
        sizes = json.loads(archive.read("blocks"))
        snapshot = Snapshot(archive.read("objects"), {a: empty_block(a, n) for a, n in sizes})
        for name, chunk in _chunks(snapshot):
            chunk[:] = np.frombuffer(
                pa.decompress(archive.read(name), chunk.size, "zstd"), np.uint8
            )
    return snapshot


def _chunks(snapshot: Snapshot) -> list[tuple[str, Block]]:
    return [
        (f"{address + start:x}", block[start : start + _CHUNK_BYTES])
        for address, block in snapshot.blocks.items()
        for start in range(0, block.size, _CHUNK_BYTES)
    ]


@cache
def _engine_digest() -> int:
    """A checkpoint holds the engine's objects, so it serves only the code that made it."""
    package = Path(__file__).parents[1]
    files = (sorted((package / name).rglob("*.py")) for name in ("jit", "networks", "training"))
    return zlib.crc32(b"".join(path.read_bytes() for paths in files for path in paths))


@cache
def _warn_once(message: str) -> None:
    print(message, file=sys.stderr)
