"""Whole runs of `experiment=minatar_dqn`, against the same work in plain PyTorch and in SB3."""

import json
import statistics
import time

import pandas as pd

from benchmarks.engine import start
from benchmarks.servers import peer

GAMES = ["asterix", "breakout", "freeway", "seaquest", "space_invaders"]
PEERS = {"PyTorch": "minatar_torch", "SB3": "minatar_sb3"}
TURNS = 3


def time_games(steps: int, python: str) -> pd.DataFrame:
    table = pd.DataFrame(_time_game(game, steps, python) for game in GAMES)
    return table.assign(**{f"lead over {name}": table[name] / table["µs"] for name in PEERS})


def _time_game(game: str, steps: int, python: str) -> dict[str, object]:
    """A peer's pace does not depend on its weights, so it is sampled between parts of our run."""
    settings = f"env=minatar_{game} steps={steps} agent.epsilon.steps={steps // 4} seeds=1"
    run = start(["experiment=minatar_dqn", "log.evaluate_every=null", *settings.split()])
    epsilon, seconds = run.config.agent.epsilon, 0.0
    mean_epsilon = epsilon.end + (epsilon.start - epsilon.end) / 8
    paces: dict[str, list[float]] = {name: [] for name in PEERS}
    for turn in range(TURNS):
        started = time.process_time()
        run.advance(steps // TURNS)
        seconds += time.process_time() - started
        for name, script in PEERS.items():
            order = json.dumps({"game": game, "epsilon": mean_epsilon, "turn": turn})
            paces[name].append(peer(python, script).ask(order))
    means = {name: statistics.mean(own) for name, own in paces.items()}
    return {"game": game, "µs": 1e6 * seconds / run.agent.updates, **means}
