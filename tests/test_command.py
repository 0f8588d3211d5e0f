"""The real command line, and Hydra's habits."""

import shutil
from pathlib import Path

import gymnasium
import pandas as pd
import pytest
import yaml
from support import ENVIRONMENT, ROOT, assert_same_results, command

import replay_study
from replay_study.analysis import designs

GRID = ["tau=1,4", "steps=3000", "env=cart_pole"]
STUDY = "multirun/cart_pole-tau-steps3000"


def test_a_sweep_is_stored_resumed_and_extended(tmp_path):
    printed = command(tmp_path, "tau=1,4", "-m", "steps=3000", "env=cart_pole", "seed=range(3)")
    first = replay_study.load(STUDY).runs
    assert first[["tau", "seed"]].to_numpy().tolist() == [[t, s] for t in (1, 4) for s in range(3)]
    assert f"Results are in {STUDY}" in printed
    assert "on the fused learner" in printed
    assert f"{first['performance'][:3].mean():.1f}" in printed

    assert "6 already stored" in command(tmp_path, *GRID, "seeds=3")
    assert "4 to run" in command(tmp_path, "-m", *GRID, "seeds=5")
    kept = replay_study.load(STUDY).select({"seed": [0, 1, 2]}).runs
    pd.testing.assert_frame_equal(kept, first)


def test_results_are_identical_across_repeats_and_worker_counts():
    grid = [*GRID, "seeds=4", "replay=uniform,prioritized"]
    first, *others = (replay_study.run([*grid, f"workers={n}", f"study={n}"]) for n in (1, 2, 3))
    assert first.runs["performance"].nunique() == 16
    for other in others:
        assert_same_results(other, first)


def test_a_dry_run_writes_nothing(tmp_path):
    printed = command(tmp_path, "experiment=target_rules", "dry_run=true")
    assert "1,080 runs of 36 configurations" in printed
    assert "optimizer.lr: 0.0001, 0.001, 0.01, 0.1" in printed
    assert not list(tmp_path.iterdir())


def test_bad_input_gets_one_line(tmp_path):
    assert command(tmp_path, "tau=0", status=2) == "error: tau=0: should be greater than 0\n"


@pytest.mark.parametrize(("fault", "cause"), [("raise", "motor burned out"), ("crash", "SIGKILL")])
def test_a_failure_is_stored_and_retried_while_the_others_go_on(tmp_path, fault, cause):
    grid = ["env=gymnasium", "env.id=toys:Faulty-v0", f"env.kwargs.fault=none,{fault}"]
    grid += ["steps=50", "seeds=2", "workers=2"]
    Path("broken").touch()
    assert cause in command(tmp_path, *grid, "study=s", status=1)
    runs = replay_study.load("multirun/s").runs.set_index("env.kwargs.fault")
    assert list(runs["status"]["none"]) == ["completed"] * 2
    assert list(runs["status"][fault]) == ["failed"] * 2
    assert runs["error"][fault].str.contains(cause).all()

    Path("broken").unlink()
    assert "2 to run" in command(tmp_path, *grid, "study=s")
    assert list(pd.read_parquet("multirun/s/runs")["status"]) == ["completed"] * 4


def test_a_diverged_run_is_a_result(tmp_path):
    command(tmp_path, "optimizer=sgd", "optimizer.lr=1e4", "steps=2000", "study=s")
    assert list(replay_study.load("multirun/s").runs["status"]) == ["diverged"]


def test_help_and_cfg(tmp_path):
    assert "target: burst, hard, none, soft" in command(tmp_path, "--help")
    config = yaml.safe_load(command(tmp_path, "tau=4", "--cfg", "job", "target=soft"))
    assert (config["tau"], config["target"]["rate"]) == (4, 0.005)


def test_an_edited_yaml_file_takes_effect(tmp_path):
    shutil.copytree(ROOT / "conf", "conf")
    shutil.copytree(ROOT / "replay_study", "replay_study")
    edited = Path("conf/replay/uniform.yaml")
    edited.write_text(edited.read_text().replace("4000", "77"))
    command(tmp_path, "steps=10", "study=s", env=ENVIRONMENT | {"PYTHONPATH": ""})
    assert list(replay_study.load("multirun/s").runs["replay.capacity"]) == [77]


def test_a_script_needs_no_main_guard(tmp_path):
    script = "import replay_study\nprint(len(replay_study.run('steps=10 seeds=4 workers=2').runs))"
    Path("script.py").write_text(script)
    assert "\n4\n" in command(tmp_path, module="script")


def test_an_environment_registered_here_reaches_the_workers_as_it_is_now(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = (
        "from toys import Chain\nclass Paid(Chain):\n    def step(self, action):\n"
        "        return 0, {}, True, False, dict()\n"
    )
    spec = gymnasium.envs.registration.EnvSpec("Paid-v0", "paid:Paid", max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    for reward in (1, 20):
        Path("paid.py").write_text(source.format(reward))
        study = replay_study.run("env=gymnasium env.id=Paid-v0 steps=10")
    assert sorted(study.runs["performance"]) == [1, 20]
    assert len(designs(study)) == 2
