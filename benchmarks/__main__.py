"""`python -m benchmarks` prints Markdown tables, and with `--write` puts them in docs/speed.md."""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import pandas as pd
from llvmlite.binding import get_host_cpu_name

from benchmarks import (
    commands,
    features,
    ideas,
    long_studies,
    minatar,
    release,
    report,
    start,
    updates,
)
from benchmarks.cells import CELLS
from docs.scripts.blocks import DOCS, fill
from replay_study.figures.tables import to_markdown
from replay_study.jit.compiler import cpu_features

Parts = dict[str, Callable[[argparse.Namespace], pd.DataFrame]]

ON_ONE_CORE: Parts = {
    "updates": lambda given: updates.time_cells(given.cells, given.peers, given.peer_python),
    "release": lambda given: release.time_against_release(given.cells),
    "minatar": lambda given: minatar.time_games(given.minatar_steps, given.peer_python),
    "features": lambda _: features.time_features(),
    "pytorch": lambda given: features.time_against_pytorch(given.peer_python),
    "ideas": lambda _: ideas.time_ideas(),
    "generated": lambda _: ideas.time_generated(),
    "builds": lambda given: updates.time_builds(given.rival),
}
ON_ALL_CORES: Parts = {
    "commands": lambda _: commands.time_commands(),
    "compiles": lambda _: ideas.time_first_compiles(),
    "start": lambda _: start.time_starts(),
    "drawing": lambda _: report.time_drawing(),
    "checkpoints": lambda _: long_studies.time_checkpoints(),
    "estimates": lambda _: long_studies.time_estimates(),
    "make_run": lambda given: long_studies.time_make_run(given.seeds),
    "grid": lambda _: commands.time_full_grid(),
}
PARTS = ON_ONE_CORE | ON_ALL_CORES


@contextmanager
def one_core() -> Iterator[None]:
    """Peers inherit it, so that no thread pool can use more. macOS has no such setting."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    yield
    os.sched_setaffinity(0, cores)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--cells", nargs="+", choices=CELLS, default=list(CELLS), metavar="CELL")
    parser.add_argument("--peers", nargs="*", choices=updates.PEERS, default=list(updates.PEERS))
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    parser.add_argument("--rival", action="append", default=[], help="prints µs per update")
    parser.add_argument("--minatar-steps", type=int, default=200_000)
    parser.add_argument("--seeds", type=int, default=30, help="of `make run`")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()

    widest = next((name for name in ("avx512f", "avx2", "neon") if name in cpu_features()), "")
    print(f"CPU: {get_host_cpu_name()} with {widest or 'no wide vectors'}, {os.cpu_count()} cores")
    for part in options.parts:
        with one_core() if part in ON_ONE_CORE else nullcontext():
            table = to_markdown(PARTS[part](options))
        print(f"\n{part}\n\n{table}", flush=True)
        if options.write:
            fill(DOCS / "speed.md", {part: table})


if __name__ == "__main__":
    main()
