"""Add runs to a study, so that no crash, kill or full disk can spoil what is there."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from replay_study.config.keys import Tree, get, put
from replay_study.store.checkpoints import discard_checkpoints
from replay_study.store.files import remove_leftovers
from replay_study.store.lock import locked
from replay_study.store.manifest import MANIFEST, Manifest, read_manifest
from replay_study.store.planned import PLAN, read_plan
from replay_study.store.shards import FORMAT_VERSION, to_table, write_shard
from replay_study.store.tidy import is_small, merge_shards, set_aside, tidy
from replay_study.training.records import Result
from replay_study.usercode.inputs import agree

FLUSH_SECONDS = 1.0
MERGE_COUNT = 32


class Writer:
    """Writes a result at once, or with others if they come faster than one in `pause` seconds."""

    def __init__(self, folder: Path, pause: float | None = None) -> None:
        self._folder, self._pause = folder, pause or FLUSH_SECONDS
        self._waiting: list[Result] = []
        self._flushed_at = -math.inf
        self.written: list[Path] = []

    def add(self, result: Result) -> None:
        self._waiting.append(result)

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed_at >= self._pause:
            self.flush()

    def flush(self) -> None:
        if results := self._waiting:
            self.written.append(write_shard(self._folder, to_table(results)))
            self._waiting, self._flushed_at = [], time.monotonic()
            read = {run.id: done.inputs for run, done in results if done.status != "failed"}
            discard_checkpoints(
                self._folder.parent, lambda run, inputs: run in read and agree(inputs, read[run])
            )

    def merge_if_due(self) -> None:
        """Only for the holder of the study's lock."""
        if len(self.written) >= MERGE_COUNT:
            self.written = merge_shards(dict.fromkeys(filter(is_small, self.written)))


@contextmanager
def holding(study: Path, base: Tree, say: Callable[[str], None]) -> Iterator[Manifest]:
    """Hold the study's lock and set aside what is damaged. `base` is for a study that has none."""
    read_manifest(study)  # Refuses a format that is too new, before anything is written.
    with locked(study, say):
        manifest = read_manifest(study)
        if manifest is None and (study / MANIFEST).exists():
            say(set_aside(study, study / MANIFEST))
        if read_plan(study) is None:
            say(set_aside(study, study / PLAN))
        remove_leftovers(study)
        yield manifest or Manifest(format=FORMAT_VERSION, base=base, commands=[])


@contextmanager
def open_for_writing(
    study: Path,
    base: Tree,
    arguments: list[str],
    say: Callable[[str], None],
    swept: Iterable[str] = (),
    rounds: Sequence[int] = (),
) -> Iterator[None]:
    """Hold the study and record the command.

    The first command gives the base config, until a later one sweeps a key that it had fixed.
    """
    with holding(study, base, say) as manifest:
        for key in swept:
            if get(base, key) is not None:
                manifest.base = put(manifest.base, key, get(base, key))
        manifest.record(study, arguments, rounds)
        tidy(study, say)
        yield
        tidy(study, say)
