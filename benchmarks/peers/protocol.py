"""How a peer is asked: a line of JSON settings comes in, and microseconds per update go out."""

import inspect
import json
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout

Prepare = Callable[..., Callable[[], float] | None]
"""Takes the settings that it needs. Returns a function that does some updates and counts them."""

SECONDS = 0.7


def serve(prepare: Prepare) -> None:
    """Settings that it has seen get the same answer, unless they name another `turn`."""
    answers = {}
    for line in sys.stdin:
        settings = {name: json.loads(line)[name] for name in inspect.signature(prepare).parameters}
        if (key := repr([settings, json.loads(line).get("turn")])) not in answers:
            with redirect_stdout(sys.stderr):
                work = prepare(**settings)
                answers[key] = _microseconds(work) if work else float("nan")
        print(answers[key], flush=True)


def _microseconds(work: Callable[[], float]) -> float:
    work()  # Compiles.
    timings, deadline = [], time.process_time() + SECONDS
    while len(timings) < 3 or time.process_time() < deadline:
        started = time.process_time()
        updates = work()
        timings.append((time.process_time() - started) / updates)
    return statistics.median(timings) * 1e6


def seeds_to_stack(widths: list[int], batch: int) -> int:
    """Thirty, or fewer where that many would only spill out of the cache."""
    return max(1, min(30, 2**18 // (max(widths) * max(batch, max(widths)))))
