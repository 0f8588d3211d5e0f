"""Microseconds per update, for the engine and its peers, side by side on one core."""

import json
import os
import shlex
import subprocess
import sys
from typing import Any

import pandas as pd

from benchmarks import engine
from benchmarks.cells import overrides_of
from benchmarks.servers import peer
from replay_study.jit.compiler import cpu_features

PEERS = {"SB3": "sb3", "Rejax": "rejax_dqn", "PyTorch": "plain_torch", "stacked": "stacked_torch"}
STEPPING_PEERS = ["SB3", "Rejax"]
"""Only they do the same work where the environment is in Python, and takes most of the time."""


def time_cells(cells: list[str], peers: list[str], python: str) -> pd.DataFrame:
    rows = []
    for cell in cells:
        run = engine.start(overrides_of(cell))
        (ours,) = engine.microseconds_per_update(run)
        row: dict[str, Any] = {"cell": cell, "µs": ours}
        if not run.agent.diverged_at:  # Then there are no updates to compare.
            work, is_in_python = json.dumps(engine.work_of(run)), run.config.env.uses_gymnasium
            alike = [name for name in peers if name in STEPPING_PEERS or not is_in_python]
            row |= {name: peer(python, PEERS[name]).ask(work) for name in alike}
        print(row, file=sys.stderr)
        rows.append(row)
    table = pd.DataFrame(rows).reindex(columns=["cell", "µs", *peers])
    return table.assign(lead=table[peers].min(axis=1) / table["µs"]) if peers else table


def time_builds(rivals: list[str]) -> pd.DataFrame:
    """The default cell compiled for lesser CPUs, and any other program that prints its µs."""
    own = [sys.executable, "-m", "benchmarks.engine"]
    builds = {"this CPU": (own, {}), "generic CPU": (own, {"NUMBA_CPU_NAME": "generic"})}
    if "fma" in cpu_features():
        avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
        builds["AVX2 alone"] = own, avx2
    builds |= {rival: (shlex.split(rival), {}) for rival in rivals}
    times = {
        name: float(subprocess.check_output(command, env=os.environ | settings))
        for name, (command, settings) in builds.items()
    }
    return pd.DataFrame({"build": list(times), "µs": list(times.values())})
