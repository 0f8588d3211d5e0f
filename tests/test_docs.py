"""The docs' commands run, their generated parts are current, and their claims are weighed right."""

import math
import re
import shlex
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, trained
from synthetic import planted

import replay_study
from docs.scripts import arlbench, comparisons, reference, study_1, study_2
from docs.scripts.blocks import filled

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDE = (ROOT / "docs/extending.md").read_text()
NEEDS = {
    "LunarLander": "Box2D",
    "minatar": "minatar",
    "joblib": "hydra_plugins.hydra_joblib_launcher",
    "=ray": "ray",
    "=slurm": "submitit",
}


def commands_in(text):
    found = re.findall(r"^python -m replay_study (.*)", text.replace("\\\n", ""), re.M)
    return [shlex.split(line, comments=True) for line in found]


def skip_without_its_packages(arguments):
    for word, package in NEEDS.items():
        if word in " ".join(arguments):
            pytest.importorskip(package)


def test_the_reference_matches_the_schema():
    page = reference.PAGE.read_text()
    assert page == filled(page, {"keys": reference.table_of_keys()})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    text = page.read_text()
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([^)#:]+)[^):]*\)", text))


SWEEPS = [
    arguments
    for arguments in commands_in("\n".join(page.read_text() for page in PAGES))
    if not {"hydra/sweeper=optuna", "dry_run=true", "--help", "--cfg"} & {*arguments}
]


@pytest.mark.parametrize("arguments", SWEEPS, ids=" ".join)
def test_commands_plan(arguments, capsys):
    skip_without_its_packages(arguments)
    shutil.copytree(ROOT / "examples", "examples")
    replay_study.run([*arguments, "dry_run=true"])
    assert re.search(" to run.*: about ", capsys.readouterr().out)


@pytest.mark.parametrize("arguments", commands_in(GUIDE), ids=" ".join)
def test_the_guides_commands_train(arguments):
    skip_without_its_packages(arguments)
    shutil.copytree(ROOT / "examples", "examples")
    short = ["steps=60", "replay.start=40", "env.max_episode_steps=30", "seeds=1", "workers=1"]
    names = tuple(setting.partition("=")[0] + "=" for setting in short)
    runs = replay_study.run([*(a for a in arguments if not a.startswith(names)), *short]).runs
    assert set(runs["status"]) == {"completed"}
    assert (runs["updates"] >= 20 * runs["tau"]).all()


def test_the_guide_quotes_its_examples_exactly():
    quoted = re.findall(r"\]\(\.\./(examples/\S+)\):\n\n```\w+\n(.*?)```", GUIDE, re.S)
    assert len(quoted) >= 4
    assert all(code in (ROOT / file).read_text() for file, code in quoted)


def test_the_example_environment_is_solved():
    corridor = "env=gymnasium env.id=examples.corridor:Corridor-v0"
    series = trained(f"{corridor} steps=8000 log.evaluate_every=8000").outcome().series
    assert series["evaluation_return"].tolist() == [-8]


def test_the_example_rule_samples_from_its_window():
    rule = "replay.name=examples.recent:Recent replay.kwargs.window=101 replay.capacity=300"
    series = trained(f"{rule} steps=2000 log.diagnostics_every=2000").outcome().series
    assert series["diagnostic_sample_age"] == pytest.approx([50], abs=1)


def test_the_comparisons_are_those_of_their_data():
    page = comparisons.PAGE.read_text()
    assert page == filled(page, comparisons.blocks(pd.read_csv(comparisons.DATA)))


def test_the_comparison_with_arlbench_is_that_of_its_data():
    page = arlbench.PAGE.read_text()
    assert page == filled(page, arlbench.blocks(pd.read_csv(arlbench.SCORES)))


def verdicts(table):
    return dict(line.strip("| ").split(" | ")[:2] for line in table.splitlines()[2:])


def test_study_2s_claims_on_planted_results(monkeypatch):
    def score(config, noise):
        gains = {
            "agent.gamma": {0.97: 50},
            "optimizer.lr": {5e-4: 50},
            "replay.capacity": {1000: -50, 40_000: 5},
            "optimizer.schedule": {"cosine": 50},
        }
        return noise + sum(by_value.get(config[key], 0) for key, by_value in gains.items())

    study = planted("experiment=cartpole_hyperparameters", score)
    monkeypatch.setitem(study_2.BASE, "episodes", None)
    tables = study_2.blocks([study])
    assert "| lead over 0.0005; 0.0005 has the highest mean |" in tables["claims"]
    assert list(verdicts(tables["claims"]).values())[1:] == [
        *("holds", "holds", "holds", "does not hold", "does not hold"),
        *("holds", "holds", "undecided"),
    ]


def test_study_1s_claims_say_what_was_not_run():
    tables = study_1.blocks([planted("experiment=replay_frequency seeds=2")])
    assert set(verdicts(tables["claims"]).values()) == {"not run"}


@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), (-1, "does not hold")])
def test_study_1s_claims_on_planted_results(sign, verdict):
    """With a sign of 1, more replay is faster, steadier, better and less sensitive."""

    swept = "optimizer.lr", "replay.batch_size", "replay.capacity", "target.period"

    def strength(config):
        return config["tau"] ** sign

    def score(config, noise):
        is_mistuned = any(config[key] != study_1.BASE[key] for key in swept)
        return (
            -1000
            + 100 * sign * math.log2(config["tau"])
            + (noise - 20 * is_mistuned) / strength(config)
        )

    def episodes(config, value):
        slow = round(50 - 9 * math.log2(strength(config)) / 2)  # Episodes before it learns.
        noise = value - score(config, 0)
        returns = [-2000 + noise] * slow + [-100 + noise] * (100 - slow)
        return {"series": {"episode_length": [2500] * 100, "episode_return": returns}}

    study = planted("experiment=replay_frequency steps=250000", score, extra=episodes)
    found = verdicts(study_1.blocks([study])["claims"])
    assert len(found) == 14
    assert {found[claim] for claim in found if "Gaussian" not in claim} == {verdict}


def test_study_1_calls_only_symmetric_runs_gaussian():
    def runs(scores):
        return SimpleNamespace(scores=lambda tau: scores)

    quantiles = (np.arange(600) + 0.5) / 600
    assert study_1._gaussian(runs(stats.norm.ppf(quantiles)), 1).verdict == "holds"
    assert study_1._gaussian(runs(np.log(quantiles)), 1).verdict == "does not hold"


def test_study_1s_cells_are_those_of_its_data():
    page = (ROOT / "docs/replay-frequency.md").read_text()
    assert page == filled(page, {"cells": study_1.published_cells()})
