"""`python -m benchmarks.report`: drawing a sweep, against the released commit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.release import RELEASE, ROOT, released_code
from replay_study.figures.tables import to_markdown

ROUNDS = 2
"""The faster counts, since the first also compiles the bytecode."""
SWEEP = "env=cart_pole,acrobot tau=1,4,8 optimizer.lr=1e-4,1e-3,1e-2 steps=10000 seeds=10"


def time_drawing() -> pd.DataFrame:
    """The release trains the study, so that both can read it."""
    with released_code() as released, TemporaryDirectory() as folder:
        study = Path(folder, "multirun/sweep")

        def seconds(code: Path, *arguments: str) -> tuple[float, float]:
            """On the clock and of the CPU."""
            settings, started = os.environ | {"PYTHONPATH": str(code)}, os.times()
            command = [sys.executable, *arguments]
            subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
            taken = np.subtract(os.times(), started)
            return taken[4], taken[2] + taken[3]

        seconds(released, "-m", "replay_study", *SWEEP.split(), "study=sweep")
        rows = []
        for name, code in [(f"commit {RELEASE}", released), ("now", ROOT)] * ROUNDS:
            taken = seconds(code, "-m", "replay_study.figures", str(study))
            figures = len(list(study.rglob("*.pdf")))
            rows.append([name, figures, (study / "report.html").stat().st_size / 1e6, *taken])
            shutil.rmtree(study / "figures")
    table = pd.DataFrame(rows, columns=["drawn by", "figures", "page, MB", "seconds", "of CPU"])
    table = table.groupby("drawn by", as_index=False, sort=False).min()
    return table.assign(ratio=table["seconds"] / table["seconds"][0])


if __name__ == "__main__":
    print(to_markdown(time_drawing()))
