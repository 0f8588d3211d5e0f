"""`python -m benchmarks [PART ...]` prints Markdown tables."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite.binding import get_host_cpu_name

from benchmarks import commands, engine, updates
from benchmarks.cells import CELLS
from replay_study.figures.tables import to_markdown
from replay_study.jit.compiler import cpu_features

PARTS = ["updates", "builds", "commands", "grid"]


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
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cells", nargs="+", choices=CELLS, default=list(CELLS), metavar="CELL")
    parser.add_argument("--peers", nargs="*", choices=updates.PEERS, default=list(updates.PEERS))
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    parser.add_argument("--rival", action="append", default=[], help="prints µs per update")
    options = parser.parse_args()

    widest = next((name for name in ("avx512f", "avx2", "neon") if name in cpu_features()), "")
    print(f"CPU: {get_host_cpu_name()} with {widest or 'no wide vectors'}, {os.cpu_count()} cores")
    with one_core():
        if "updates" in options.parts:
            print(
                to_markdown(updates.time_cells(options.cells, options.peers, options.peer_python))
            )
            print(f"The loop adds {engine.python_step_overhead() * 1e6:.2f} µs to a Python step\n")
        if "builds" in options.parts:
            print(to_markdown(updates.time_builds(options.rival)))
    if "commands" in options.parts:
        print(to_markdown(commands.time_commands()))
    if "grid" in options.parts:
        print(to_markdown(commands.time_full_grid()))


if __name__ == "__main__":
    main()
