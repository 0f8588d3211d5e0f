"""`python -m docs.scripts.comparisons`: our runs of four presets, beside the published scores."""

import argparse
import math
from pathlib import Path

import pandas as pd

import replay_study
from docs.scripts.blocks import DOCS, fill
from replay_study.figures.tables import to_csv, to_markdown
from replay_study.store.study import Study

PAGE, DATA = DOCS / "comparisons.md", DOCS / "data/comparisons.csv"
_CLEANRL_SEEDS = 3
PUBLISHED = {
    "minatar_dqn": {
        "minatar_asterix": (24.66, 0.54),
        "minatar_breakout": (16.43, 0.56),
        "minatar_space_invaders": (79.55, 2.40),
    },
    "cleanrl_dqn": {
        "cart_pole": (488.69, 16.11 / math.sqrt(_CLEANRL_SEEDS)),
        "acrobot": (-91.54, 7.20 / math.sqrt(_CLEANRL_SEEDS)),
        "mountain_car": (-194.95, 8.48 / math.sqrt(_CLEANRL_SEEDS)),
    },
    "cleanrl_c51": {
        "cart_pole": (481.20, 20.53 / math.sqrt(_CLEANRL_SEEDS)),
        "acrobot": (-87.70, 5.52 / math.sqrt(_CLEANRL_SEEDS)),
        "mountain_car": (-166.38, 27.94 / math.sqrt(_CLEANRL_SEEDS)),
    },
}
"""Means and their standard errors."""
ZOO = {"cart_pole": 500.0, "acrobot": -76.6, "mountain_car": -100.8}
"""Each is the score of one agent."""


def scores(study: Study, preset: str) -> pd.DataFrame:
    """Each run's score as its source defines it, and its best evaluation."""
    runs = study.runs.set_index("run_id")
    table = pd.DataFrame({"preset": preset, "env": runs["env"], "seed": runs["seed"]})
    episodes = study.episodes.groupby("run_id", observed=True)
    if preset.startswith("cleanrl"):
        table["score"] = episodes["return"].agg(lambda returns: returns.tail(100).mean())
    else:
        evaluations = study.evaluations.groupby("run_id", observed=True)["return"]
        table["score"], table["best"] = evaluations.last(), evaluations.max()
    return table.assign(episodes=episodes.size(), longest=episodes["length"].max())


def blocks(runs: pd.DataFrame) -> dict[str, str]:
    groups = runs.groupby(["preset", "env"])
    tables = {
        preset: [_compare(groups.get_group((preset, env)), *cell) for env, cell in cells.items()]
        for preset, cells in PUBLISHED.items()
    }
    tables["zoo_dqn"] = [_place(groups.get_group(("zoo_dqn", env)), ZOO[env]) for env in ZOO]
    return {name: to_markdown(pd.DataFrame(rows)) for name, rows in tables.items()}


def _name(runs: pd.DataFrame) -> str:
    return runs["env"].iloc[0].removeprefix("minatar_").title().replace("_", "")


def _compare(runs: pd.DataFrame, published: float, error: float) -> dict[str, object]:
    mean, own_error = runs["score"].mean(), runs["score"].sem()
    gap = (mean - published) / math.hypot(own_error, error)
    return {
        "environment": _name(runs),
        "seeds": len(runs),
        "ours": f"{mean:.2f} ± {own_error:.2f}",
        "published": f"{published:.2f} ± {error:.2f}",
        "gap, in standard errors": f"{gap:+.1f}",
        "verdict": "agrees" if abs(gap) <= 3 else "misses",
    }


def _place(runs: pd.DataFrame, published: float) -> dict[str, object]:
    def listed(column: str) -> str:
        return ", ".join(f"{score:.1f}" for score in sorted(runs[column]))

    def place(column: str) -> str:
        low, high = runs[column].min(), runs[column].max()
        return "above" if published > high else "below" if published < low else "among"

    return {
        "environment": _name(runs),
        "published": f"{published:g}",
        "our last": listed("score"),
        "our best": listed("best"),
        "the published score lies": f"{place('score')} our last, {place('best')} our best",
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m docs.scripts.comparisons")
    parser.add_argument("--store", type=Path, default=Path("multirun"))
    store = parser.parse_args().store
    runs = pd.concat(
        scores(replay_study.run([f"experiment={preset}", f"store='{store}'"]), preset)
        for preset in (*PUBLISHED, "zoo_dqn")
    )
    DATA.write_text(to_csv(runs.round(3)))
    fill(PAGE, blocks(pd.read_csv(DATA)))


if __name__ == "__main__":
    main()
