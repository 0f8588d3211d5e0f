"""Drawing a sweep, against the released commit."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.release import RELEASE, ROOT, released_code, time_command

ROUNDS = 2
"""The faster counts, since the first also compiles the bytecode."""
SWEEP = "env=cart_pole,acrobot tau=1,4,8 optimizer.lr=1e-4,1e-3,1e-2 steps=10000 seeds=10"


def time_drawing() -> pd.DataFrame:
    """The release trains the study, so that both can read it."""
    with released_code() as released, TemporaryDirectory() as folder:
        study = Path(folder, "multirun/sweep")
        time_command(released, Path(folder), f"replay_study {SWEEP} study=sweep")
        rows = []
        for name, code in [(f"commit {RELEASE}", released), ("now", ROOT)] * ROUNDS:
            seconds = time_command(code, Path(folder), "replay_study.figures multirun/sweep")
            figures = len(list(study.rglob("*.pdf")))
            rows.append([name, figures, (study / "report.html").stat().st_size / 1e6, seconds])
            shutil.rmtree(study / "figures")
    table = pd.DataFrame(rows, columns=["drawn by", "figures", "page, MB", "seconds"])
    table = table.groupby("drawn by", as_index=False, sort=False).min()
    return table.assign(ratio=table["seconds"] / table["seconds"][0])
