"""Save a run now and then, and find it again. Whatever goes wrong, the run only starts afresh."""

import json
import math
import sys
import time
import zlib
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from replay_study.messages.errors import UsageError
from replay_study.store.checkpoints import Checkpoints, checkpoint_path, checkpoints_of, inputs_of
from replay_study.store.files import replacing
from replay_study.training.checkpoint import Block, Snapshot, empty_block, resume, take_snapshot
from replay_study.training.records import Run, outputs_text
from replay_study.training.train import Training
from replay_study.usercode.code import Running
from replay_study.usercode.inputs import digest, look_up_all
from replay_study.usercode.recording import Reads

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
        self._path: Path | None = None
        self.is_untried = False
        """The run was resumed, and has not got as far as another checkpoint."""

    def restore(self, training: Training, running: Running) -> None:
        """From a checkpoint of the same outputs and packages, whose inputs are as they were."""
        self._running, self._as_built = running, self._settings and running.state()
        saved = checkpoints_of(self._settings.study, self._run.id) if self._settings else []
        for path in (path for path in saved if f".{self._stamp()}-" in path.name):
            if look_up_all(inputs := inputs_of(path)) == inputs:
                self._path, self.is_untried = path, True
                snapshot, reads = _read(path)
                resume(training, snapshot)
                running.recorder.reads.update(reads)
                break
        self._saved_at = time.monotonic()

    def save_if_due(self, training: Training, is_stopping: bool = False) -> None:
        started = time.monotonic()
        pause = min(self._pause, WORTH_SAVING_SECONDS) if is_stopping else self._pause
        if not self._settings or started - self._saved_at < pause or training.loop.finished:
            return
        try:
            if self._running.state() != self._as_built:
                raise ValueError("your code keeps state in a global, a class or a cache")
            snapshot = take_snapshot(training)
        except Exception as error:
            self._settings = None
            _warn_once(f"A run cannot be saved, so it starts again if it is stopped: {error}")
            return
        inputs = json.dumps(self._running.recorder.inputs())
        version = f"{self._stamp()}-{digest(inputs)}"
        path = checkpoint_path(self._settings.study, self._run.id, version)
        try:
            _write(path, inputs, self._running.recorder.reads, snapshot)
            if path != self._path:  # It has read more since.
                self.discard()
            self._path, self.is_untried = path, False
        except UsageError as error:  # The run goes on, and its earlier checkpoint is intact.
            _warn_once(f"A checkpoint was not written: {error}")
        self._saved_at = time.monotonic()
        self._pause = max(self._settings.seconds, (self._saved_at - started) / MOST_OF_THE_TIME)

    def discard(self) -> None:
        self.is_untried = False
        if self._path:
            self._path.unlink(missing_ok=True)

    def _stamp(self) -> str:
        outputs = outputs_text(self._run.log, self._run.metric_sources)
        return digest(json.dumps([outputs, self._versions, _engine_digest()]))


def _write(path: Path, inputs: str, reads: Reads, snapshot: Snapshot) -> None:
    """A zip file, for its checksums, of chunks in Zstandard, which is faster than a disk."""
    import pyarrow as pa

    sizes = [(address, block.size) for address, block in snapshot.blocks.items()]
    with replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr("inputs", inputs)
        archive.writestr("written", json.dumps(sorted(reads.written)))
        archive.writestr("objects", snapshot.objects)
        archive.writestr("blocks", json.dumps(sizes))
        for name, chunk in _chunks(snapshot):
            archive.writestr(name, pa.compress(chunk, "zstd", asbytes=True))


def _read(path: Path) -> tuple[Snapshot, Reads]:
    import pyarrow as pa

    with ZipFile(path) as archive:
        reads = Reads(json.loads(archive.read("inputs")), set(json.loads(archive.read("written"))))
        sizes = json.loads(archive.read("blocks"))
        snapshot = Snapshot(archive.read("objects"), {a: empty_block(a, n) for a, n in sizes})
        for name, chunk in _chunks(snapshot):
            chunk[:] = np.frombuffer(
                pa.decompress(archive.read(name), chunk.size, "zstd"), np.uint8
            )
    return snapshot, reads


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
