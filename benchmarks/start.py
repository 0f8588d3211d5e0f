"""How long short built-in commands take, against the released commit."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.release import RELEASE, ROOT, released_code, time_command

TURNS = 5
COMMANDS = {
    "one run of 10 steps": "steps=10 study={turn}",
    "the same, already stored": "steps=10 study=stored",
    "CartPole-v1, 10 steps": "env=gymnasium env.id=CartPole-v1 steps=10 study=gym{turn}",
    "a dry run": "tau=1,2,4 seeds=30 dry_run=true",
    "--cfg job": "--cfg job",
}


def time_starts() -> pd.DataFrame:
    rows = []
    with released_code() as released, TemporaryDirectory() as ours, TemporaryDirectory() as theirs:
        places = (ROOT, Path(ours)), (released, Path(theirs))
        for name, arguments in COMMANDS.items():
            commands = [f"replay_study {arguments.format(turn=turn)}" for turn in range(1 + TURNS)]
            turns = [[time_command(*place, command) for place in places] for command in commands]
            now, before = map(median, zip(*turns[1:], strict=True))  # The first fills the caches.
            rows.append({"command": name, "seconds": now, RELEASE: before, "ratio": now / before})
    return pd.DataFrame(rows)
