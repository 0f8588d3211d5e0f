"""Reading a study from Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, trained

import replay_study
from replay_study import UsageError
from replay_study.training.learner import Query

GRID = "env=cart_pole tau=1,4 agent.hidden=[20,9],[32,32] steps=2000 seeds=2 workers=1"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return replay_study.run(f"{GRID} store={tmp_path_factory.mktemp('store')}")


def test_runs_and_episodes(study):
    assert {"run_id", "seed", "tau", "optimizer.lr", "target", "status", "samples"} < {*study.runs}
    assert list(study.episodes) == ["run_id", "episode", "end_step", "length", "return"]
    run = study.select({"tau": 4, "agent.hidden": [20, 9], "seed": 1})
    outcome = trained("env=cart_pole tau=4 agent.hidden=[20,9] steps=2000", seed=1).outcome()
    assert run.runs[["performance", "updates"]].to_numpy().tolist() == [
        [outcome.performance, outcome.updates]
    ]
    assert list(run.episodes["return"]) == list(outcome.series["episode_return"])
    assert list(run.episodes["end_step"]) == list(outcome.series["episode_length"].cumsum())
    assert study.config(run.runs["run_id"][0])["agent"]["hidden"] == [20, 9]


@pytest.mark.parametrize(
    ("conditions", "runs"),
    [
        ({"tau": 4}, 4),
        ({"tau": [1, 4.0], "seed": 0}, 4),
        ({"agent.hidden": [[20, 9], [32, 32]]}, 8),
        ({"episodes": None}, 8),
        ({"tau": 3}, 0),
    ],
)
def test_select(study, conditions, runs):
    selection = study.select(conditions)
    assert len(selection.runs) == selection.episodes["run_id"].nunique() == runs
    assert selection.curves()["run_id"].nunique() == runs


def test_a_curves_mean_is_the_performance(study):
    means = study.curves(points=2000).groupby("run_id", sort=False)["return"].mean()
    np.testing.assert_allclose(means, study.runs["performance"])


def test_curves_by_episode_are_moving_averages():
    study = replay_study.run("env=cart_pole episodes=150")
    expected = study.episodes["return"].rolling(100, min_periods=1).mean()
    np.testing.assert_allclose(study.curves()["return"], expected)


def test_a_trial_at_one_value_does_not_become_the_baseline():
    assert replay_study.run("steps=10 tau=4 target=soft").base["tau"] == 4
    replay_study.run("steps=10 tau=1,4 target=soft workers=1")
    base = replay_study.run("steps=10 tau=8 target=soft").base
    assert (base["tau"], base["target"]) == (1, "soft")


def test_mistakes_are_named(study):
    with pytest.raises(UsageError, match="taus"):
        study.select({"taus": 4})
    with pytest.raises(UsageError, match="nowhere is not a study"):
        replay_study.load("nowhere")
    with pytest.raises(UsageError, match="save_network"):
        study.network(study.runs["run_id"][0])


def test_a_run_is_redone_for_an_output_that_it_lacks_and_keeps_its_others():
    plain = replay_study.run("steps=2000")
    replay_study.run("steps=2000 log.diagnostics_every=500")
    both = replay_study.run("steps=2000 log.evaluate_every=1000")
    assert (len(both.diagnostics), len(both.evaluations)) == (4, 2)
    assert list(both.runs["performance"]) == list(plain.runs["performance"])
    again = replay_study.run("steps=2000 log.diagnostics_every=500")
    pd.testing.assert_frame_equal(again.runs, both.runs)
    assert len(pd.read_parquet(again.path / "runs")) == 1


@pytest.mark.parametrize("network", ["agent.hidden=[20,9]", "agent.network=toys:noisy_network"])
def test_a_saved_network_loads_as_a_torch_module(network):
    overrides = f"env=cart_pole steps=1200 {network}"
    study = replay_study.run(f"{overrides} log.save_network=true")
    observation = np.float32([[0.1, -0.2, 0.05, 0.3]])
    query = Query(observation.view(np.uint8).ravel(), 1, 2)
    trained(overrides).agent.learner.evaluate(query, False)
    values = study.network(study.runs["run_id"][0])(torch.tensor(observation))
    np.testing.assert_allclose(values.detach()[0], query.values, atol=1e-5)


def test_the_study_of_format_1_opens_whole():
    study = replay_study.load(ROOT / "tests/studies/format_1")
    assert list(study.runs["tau"]) == [1, 1, 4, 4]
    assert list(study.runs["performance"]) == pytest.approx([19.8015, 13.616, 33.409, 22.278])
    assert (len(study.episodes), len(study.diagnostics), len(study.evaluations)) == (518, 8, 4)
    assert study.network(study.runs["run_id"][0])(torch.zeros(1, 4)).shape == (1, 2)
    assert (study.base["tau"], study.commands[0].arguments[0]) == (1, "tau=1,4")


def test_a_newer_format_is_refused_and_left_alone():
    shutil.copytree(ROOT / "tests/studies/format_1", "multirun/s")
    manifest = Path("multirun/s/study.json")
    manifest.write_text(json.dumps({"format": 99}))
    for attempt in (lambda: replay_study.load("multirun/s"), lambda: replay_study.run("study=s")):
        with pytest.raises(UsageError, match="format 99"):
            attempt()
    assert json.loads(manifest.read_text()) == {"format": 99}
