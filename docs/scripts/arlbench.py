"""`python -m docs.scripts.arlbench`: ARLBench's configurations on CartPole, beside its scores."""

import argparse
from pathlib import Path

import pandas as pd
from scipy import stats

import replay_study
from docs.scripts.blocks import DOCS, fill
from replay_study.figures.tables import to_markdown

PAGE = DOCS / "comparisons.md"
TABLE, SCORES = DOCS / "data/arlbench_table.csv", DOCS / "data/arlbench_scores.csv"
SEEDS, STEPS = 10, 51_200
SETTINGS = {
    "env": "cart_pole",
    "steps": STEPS,
    "tau": 0.5,
    "replay.train_every": 256,
    "agent.network": "docs.scripts.arlbench_network:network",
    "agent.bootstrap_on_truncation": False,
    "agent.epsilon": {"schedule": "linear", "share": 0.1},
    "optimizer.eps": 2e-8,  # Twice theirs, since they halve the squared error.
    "log": {"evaluate_every": STEPS, "evaluation_episodes": 128},
    "seeds": SEEDS,
}


def our_scores(store: Path, workers: int | None) -> pd.DataFrame:
    """The mean and the standard deviation of each row's final evaluations."""
    study = replay_study.run(SETTINGS | {"table": TABLE, "store": store, "workers": workers})
    runs = study.select({"age": 0}).runs.merge(study.evaluations, on="run_id")
    by_rate = runs.groupby("optimizer.lr")["return"].agg(our_mean="mean", our_sd="std")
    rates = pd.read_csv(TABLE, float_precision="round_trip")["optimizer.lr"]  # No two are alike.
    return by_rate.loc[rates].reset_index(drop=True).round(3)


def blocks(scores: pd.DataFrame) -> dict[str, str]:
    table = pd.read_csv(TABLE)
    has_target = table["target.unit"] == "step"
    groups = {
        "all": scores,
        "with a target network": scores[has_target],
        "without one": scores[~has_target],
    }
    return {"arlbench": to_markdown(pd.DataFrame(_compare(*each) for each in groups.items()))}


def _compare(name: str, scores: pd.DataFrame) -> dict[str, object]:
    ours, theirs = scores["our_mean"], scores["published_mean"]
    variances = (scores["our_sd"] ** 2 + scores["published_sd"] ** 2) / SEEDS
    gap, error = (ours - theirs).mean(), variances.sum() ** 0.5 / len(scores)
    return {
        "configurations": f"{name} ({len(scores)})",
        "Spearman": f"{stats.spearmanr(ours, theirs).statistic:.2f}",
        "ours": f"{ours.mean():.1f}",
        "published": f"{theirs.mean():.1f}",
        "gap": f"{gap:+.1f} ± {error:.1f}",
        "verdict": "agrees" if abs(gap) <= 3 * error else "misses",
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m docs.scripts.arlbench")
    parser.add_argument("--store", type=Path, default=Path("multirun"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    scores = pd.read_csv(SCORES).assign(**our_scores(options.store, options.workers))
    scores.to_csv(SCORES, index=False)
    fill(PAGE, blocks(scores))


if __name__ == "__main__":
    main()
