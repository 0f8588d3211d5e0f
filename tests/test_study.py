"""Reading a study from Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, plan_of, trained

import replay_study
from replay_study import UsageError
from replay_study.store.planned import record_plan
from replay_study.store.writer import Writer, open_for_writing
from replay_study.training.learner import Query
from replay_study.training.records import Outcome, Planned, Result, Run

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


@pytest.mark.parametrize(
    "network",
    [
        "agent.hidden=[20,9]",
        "agent.network=toys:noisy_network",
        "agent=c51 agent.dueling=true",
        "agent=qr_dqn",
    ],
)
def test_a_saved_network_loads_as_a_torch_module(network):
    overrides = f"env=cart_pole steps=1200 {network}"
    study = replay_study.run(f"{overrides} log.save_network=true")
    observation = np.float32([[0.1, -0.2, 0.05, 0.3]])
    agent = trained(overrides).agent
    query = Query(observation.view(np.uint8).ravel(), 1, agent.learner)
    agent.objective.evaluate(query, False)
    values = study.network(study.runs["run_id"][0])(torch.tensor(observation))
    np.testing.assert_allclose(values.detach()[0], query.values, atol=1e-5)


def test_the_study_of_format_1_opens_whole():
    study = replay_study.load(ROOT / "tests/studies/format_1")
    assert list(study.runs["tau"]) == [1, 1, 4, 4]
    assert list(study.runs["performance"]) == pytest.approx([19.8015, 13.616, 33.409, 22.278])
    assert (len(study.episodes), len(study.diagnostics), len(study.evaluations)) == (518, 8, 4)
    assert study.network(study.runs["run_id"][0])(torch.zeros(1, 4)).shape == (1, 2)
    assert (study.base["tau"], study.commands[0].arguments[0]) == (1, "tau=1,4")


def test_the_study_of_format_2_opens_whole():
    study = replay_study.load(ROOT / "tests/studies/format_2")
    assert list(study.runs["performance"]) == pytest.approx([29.947, 78.7515, 19.8015, 13.616])
    assert list(study.runs["arm"].cat.categories) == ["plain", "c51"]
    missing = study.missing[["arm", "environment", "seed"]].to_numpy().tolist()
    assert missing == [["c51", "pole", 2], ["plain", "pole", 2]]
    assert (len(study.episodes), len(study.diagnostics)) == (500, 8)
    assert study.diagnostics["action_gap"][0] == pytest.approx(1.590582)
    assert study.evaluations["overestimation"][1] == pytest.approx(-48.128418)
    assert study.network(study.runs["run_id"][0])(torch.zeros(1, 4)).shape == (1, 2)
    assert study.versions["numba"] == ["0.68.1"] and study.runs["repeatable"].all()
    assert "experiment=labelled" in study.commands[0].arguments


def test_a_study_of_format_2_shows_the_code_that_was_last_asked_for():
    """Two levels were run, run again after an edit, and asked for once more after its undoing."""
    study = replay_study.load(ROOT / "tests/studies/format_2_edited")
    by_age = study.runs.groupby("age")["performance"].agg(list).tolist()
    assert by_age == [[11, 11, 21, 21], [12, 12, 22, 22]]
    assert study.missing.empty
    shutil.copytree(study.path, "multirun/s")
    extended = replay_study.run("env=gymnasium env.id=toys:Chain-v0 steps=10 study=s")
    assert extended.runs.groupby("age").size().tolist() == [1, 4, 4]


def test_the_study_of_format_3_opens_whole():
    study = replay_study.load(ROOT / "tests/studies/format_3")
    by_age = study.runs.groupby("age")["performance"].agg(list).tolist()
    assert by_age == [[211, 211, 221, 221], [111, 111, 121, 121]]
    assert [*json.loads(study.runs["inputs"][0])] == ["module pay", "file 0.txt", "variable TIP"]
    assert set(study.runs["env.bounds"]) == {(0, 300)}
    assert (len(study.episodes), len(study.diagnostics), len(study.missing)) == (80, 16, 0)


def test_evaluations_of_an_earlier_definition_are_made_again_and_kept():
    old = replay_study.load(shutil.copytree(ROOT / "tests/studies/format_1", "multirun/format_1"))
    returns, command = old.evaluations["return"], old.commands[0].arguments
    study = replay_study.run([word for word in command if not word.startswith("store=")])
    assert list(study.runs["run_id"]) == list(old.runs["run_id"])
    assert study.evaluations["overestimation"].notna().all()
    pd.testing.assert_series_equal(study.evaluations["return"], returns)
    (replaced,) = (study.path / "replaced").iterdir()
    pd.testing.assert_series_equal(replay_study.load(replaced).evaluations["return"], returns)


def test_a_newer_format_is_refused_and_left_alone():
    shutil.copytree(ROOT / "tests/studies/format_1", "multirun/s")
    manifest = Path("multirun/s/study.json")
    manifest.write_text(json.dumps({"format": 99}))
    for attempt in (lambda: replay_study.load("multirun/s"), lambda: replay_study.run("study=s")):
        with pytest.raises(UsageError, match="format 99"):
            attempt()
    assert json.loads(manifest.read_text()) == {"format": 99}


def store(plan, series, **cell):
    with open_for_writing(plan.path, plan.base, [], print):
        writer = Writer(plan.path / "runs")
        for seed, own in series.items():
            run = Run(plan.entries[0].cell._replace(**cell), seed, plan.command.log)
            writer.add(Result(run, Outcome("completed", 1.0, series=own)))
            writer.flush()


def test_the_store_takes_whatever_series_arrive_and_extends_format_1():
    shutil.copytree(ROOT / "tests/studies/format_1", "multirun/s")
    steps = {"diagnostic_step": [5, 10]}
    series = {0: steps | {"diagnostic_a": [1.0, 2.0]}, 1: steps | {"diagnostic_b c": [3.0, 4.0]}}
    store(plan_of("study=s"), series, repeatable=False)
    study = replay_study.load("multirun/s")
    new = study.select({"env": "mountain_car"})
    expected = [[5, 1, np.nan], [10, 2, np.nan], [5, np.nan, 3], [10, np.nan, 4]]
    np.testing.assert_array_equal(new.diagnostics[["step", "a", "b c"]], expected)
    old = replay_study.load(ROOT / "tests/studies/format_1").diagnostics
    pd.testing.assert_frame_equal(study.select({"env": "cart_pole"}).diagnostics[[*old]], old)
    assert sorted(map(str, study.runs["repeatable"])) == ["<NA>"] * 4 + ["False"] * 2
    assert {"diagnostic_a", "diagnostic_b c"} < {*pd.read_parquet("multirun/s/runs")}


def test_labels_keep_their_order_and_planned_runs_that_are_absent_are_listed():
    plan = plan_of("tau=1,2,3 study=s")
    one, two, three = (entry.cell for entry in plan.entries)
    store(plan, {0: {}, 1: {}})
    record_plan(plan.path, [Planned(two, [0], "z"), Planned(one, range(3), "a", "hills")])
    record_plan(plan.path, [Planned(three, [7], "m"), Planned(one, [4])])
    study = replay_study.load(plan.path)
    assert list(study.runs["arm"].cat.categories) == ["z", "a", "m"]
    assert study.runs[["arm", "environment"]].to_numpy().tolist() == [["a", "hills"]] * 2
    missing = study.missing[["arm", "tau", "seed"]].to_numpy().tolist()
    assert missing == [["a", 1, 2], ["a", 1, 4], ["z", 2, 0], ["m", 3, 7]]
    assert list(study.select({"tau": [2, 3]}).select({"seed": 7}).missing["arm"]) == ["m"]


def test_a_run_records_the_packages_that_it_used(study):
    assert study.versions["numpy"] == [np.__version__]
    assert "torch" not in study.versions
    assert study.missing.empty


def test_a_sync_tools_copy_of_a_shard_is_not_damage(recwarn):
    expected = replay_study.run("steps=10 study=s").runs
    (shard,) = Path("multirun/s/runs").iterdir()
    shutil.copy(shard, shard.with_stem(f"{shard.stem} (conflicted copy 2027-01-02)"))
    for study in (replay_study.load("multirun/s"), replay_study.run("steps=10 study=s")):
        pd.testing.assert_frame_equal(study.runs, expected)
    assert len(list(shard.parent.iterdir())) == 1
    assert not recwarn and not Path("multirun/s/damaged").exists()
