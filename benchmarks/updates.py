"""Microseconds per update, for the engine and its peers, side by side on one core."""

import json
import os
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import engine
from benchmarks.cells import overrides_of
from replay_study.execution.variables import ONE_THREAD
from replay_study.jit.compiler import cpu_features

PEERS = {"SB3": "sb3", "Rejax": "rejax_dqn", "PyTorch": "plain_torch", "stacked": "stacked_torch"}


def time_cells(cells: list[str], peers: list[str], python: str) -> pd.DataFrame:
    runs = {cell: engine.start(overrides_of(cell)) for cell in cells}
    seconds = engine.seconds_per_unit({cell: run.advance for cell, run in runs.items()})
    peak = engine.peak_multiply_adds_per_second()
    print(f"FMA peak: {2 * peak / 1e9:.0f} GFLOP/s")
    rows = []
    for cell, run in runs.items():
        work, ours = engine.work_of(run), seconds[cell] / run.config.tau
        row: dict[str, Any] = {"cell": cell, "µs": ours * 1e6}
        if not run.agent.diverged_at:  # Then there are no updates to compare.
            row["% of peak"] = 100 * engine.multiply_adds(work) / peak / ours
            row |= {peer: _ask(python, PEERS[peer], json.dumps(work)) for peer in peers}
        print(row, file=sys.stderr)
        rows.append(row)
    table = pd.DataFrame(rows)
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


@cache
def _ask(python: str, module: str, work: str) -> float:
    peer = _peer(python, module)
    print(work, file=peer.stdin, flush=True)
    return float(peer.stdout.readline())


@cache
def _peer(python: str, module: str) -> subprocess.Popen[str]:
    """It waits for one line of settings at a time, and ends with this process."""
    script = Path(__file__).parent / "peers" / f"{module}.py"
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([python, script], env=os.environ | ONE_THREAD, **pipes)
