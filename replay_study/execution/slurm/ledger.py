"""`slurm/`: what one command leaves for the next to know about the tasks that it submitted."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from replay_study.store.files import write_atomically, writing_to
from replay_study.training.records import serves


class Ledger:
    def __init__(self, study: Path) -> None:
        self.folder = study / "slurm"

    def record(self, tasks: Mapping[str, list[str]], outputs: str) -> None:
        """The ids of each task's runs, and what they log."""
        content = json.dumps({"outputs": outputs, "tasks": tasks})
        write_atomically(self.folder / f"{min(tasks)}.tasks", content.encode())

    def runs_of(self, alive: Collection[str], outputs: str) -> dict[str, list[str]]:
        """For each of these tasks that is recorded, the runs that will have these outputs."""
        found: dict[str, list[str]] = {}
        for path in self.folder.glob("*.tasks"):
            try:
                record = json.loads(path.read_bytes())
            except ValueError:
                continue
            is_useful = serves(outputs, record["outputs"])
            found |= {t: runs * is_useful for t, runs in record["tasks"].items() if t in alive}
        return found

    def has_got_further(self, task: str, runs: float) -> bool:
        """Whether it has more runs done or saved than when its time was last up."""
        path = self.folder / f"{task}.progress"
        before = float(path.read_text()) if path.exists() else 0.0
        write_atomically(path, str(max(runs, before)).encode())
        return runs > before

    def note_time_out(self, task: str, seconds: float) -> None:
        write_atomically(self.folder / f"{task}.timeout", str(round(seconds)).encode())

    def has_timed_out(self, task: str) -> bool:
        return (self.folder / f"{task}.timeout").exists()

    def take_time_outs(self, but: Collection[str]) -> int | None:
        """The most seconds that proved too few for a task, of all but these. Each counts once."""
        paths = [path for path in self.folder.glob("*.timeout") if path.stem not in but]
        seconds = max((int(path.read_text()) for path in paths), default=None)
        with writing_to(self.folder):
            for path in paths:
                path.unlink()
        return seconds
