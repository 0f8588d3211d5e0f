"""`python -m benchmarks.start OTHER` times short built-in commands here and in another checkout."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

COMMANDS = {
    "one run of 10 steps": "steps=10 study={turn}",
    "the same, already stored": "steps=10 study=stored",
    "CartPole-v1, 10 steps": "env=gymnasium env.id=CartPole-v1 steps=10 study=gym{turn}",
    "a dry run": "tau=1,2,4 seeds=30 dry_run=true",
    "--cfg job": "--cfg job",
}


def time_command(checkout: Path, arguments: str, folder: Path) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    command = [sys.executable, "-m", "replay_study", *arguments.split()]
    variables = os.environ | {"PYTHONPATH": str(checkout)}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    started, used = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
    return time.perf_counter() - started, sum(os.times()[2:4]) - used


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.start")
    parser.add_argument("other", type=Path, help="a checkout of another release")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    checkouts = Path(__file__).parents[1], options.other.resolve()
    print("| command | seconds | the other's | ratio | ratio of processor time |")
    print("| --- | --: | --: | --: | --: |")
    with TemporaryDirectory() as ours, TemporaryDirectory() as theirs:
        places = list(zip(checkouts, map(Path, (ours, theirs)), strict=True))
        for name, arguments in COMMANDS.items():
            turns = [
                [time_command(code, arguments.format(turn=turn), folder) for code, folder in places]
                for turn in range(1 + options.turns)
            ][1:]  # The first fills the caches.
            (wall, cpu), (other_wall, other_cpu) = (
                map(median, zip(*side, strict=True)) for side in zip(*turns, strict=True)
            )
            ratios = f"{wall / other_wall:.2f} | {cpu / other_cpu:.2f}"
            print(f"| {name} | {wall:.2f} | {other_wall:.2f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
