"""Whatever is edited, undone, extended, merged or dropped, a study stays true and loses nothing."""

import json
import random
from pathlib import Path

import pytest
import yaml
from synthetic import prose

import replay_study
from replay_study.analysis import designs
from replay_study.execution import attempt, local
from replay_study.studies.__main__ import main

# Each input is one digit of the last reward, so a score shows which versions it was made from.
GAME = """
import os, pathlib, gymnasium
EDITION = DIGIT

class Game(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.steps, self.late = 0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 280:  # After the trial. Seeds differ in which file they read.
            self.side = int(self.np_random.integers(2))
            self.late = int(pathlib.Path(f"side_{self.side}.txt").read_text())
        late = self.late * 10 ** self.side if self.late else 0
        return 0, 1000 * EDITION + 100 * int(os.environ.get("LEVEL", 0)) + late, True, False, {}

gymnasium.register("Game-v0", Game, max_episode_steps=1)
"""
FILES = {"game.py": GAME, "side_0.txt": "DIGIT", "side_1.txt": "DIGIT"}
BASE = "env=gymnasium env.id=game:Game-v0 steps=320 replay.start=300 workers=1"


@pytest.fixture(autouse=True)
def _project(_work_in_an_empty_folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("LEVEL", raising=False)
    monkeypatch.setattr(local, "_suits_this_process", lambda *_: True)  # It is quicker.
    for name in FILES:
        edit(name, 1)


def edit(name, digit):
    Path(name).write_text(FILES[name].replace("DIGIT", str(digit)))


def scores(study):
    return dict(zip(study.runs["run_id"], study.runs["final_performance"], strict=True))


def all_that_is_stored():
    """Each run's score and its readings, in the study and in those that have left it."""
    found = set()
    for manifest in Path("multirun/s").rglob("study.json"):
        study = replay_study.load(manifest.parent)
        found |= set(scores(study).items())
        found |= set(zip(*(study.diagnostics[key] for key in ("run_id", "step")), strict=True))
    return found


def assert_no_two_versions_meet(study):
    for design in designs(study) if len(study.runs) else ():
        digits = [f"{score:04.0f}" for score in design.study.runs["final_performance"]]
        assert len({each[:2] for each in digits}) == 1
        assert all(len({each[place] for each in digits} - {"0"}) <= 1 for place in (2, 3))
        assert not design.study.runs.duplicated(["tau", "seed"]).any()
    assert study.runs.groupby("config_id")["age"].nunique().le(1).all()


@pytest.mark.parametrize("history", range(4))
def test_a_random_history(history, monkeypatch):
    rng, stored, results = random.Random(history), set(), {}

    def sweep(study, taus, seeds, log=""):
        return replay_study.run(f"{BASE} tau={taus} seeds={seeds} {log} study={study}")

    for turn in range(14):
        for _ in range(rng.randrange(3)):  # With two values each, many an edit is an undo.
            if name := rng.choice([*FILES, None]):
                edit(name, rng.choice([1, 2]))
            elif level := rng.choice([None, "1", "2"]):
                monkeypatch.setenv("LEVEL", level)
            else:
                monkeypatch.delenv("LEVEL", raising=False)
        taus, seeds = rng.choice([[1], [2], [1, 2]]), rng.randint(1, 4)
        asked = ",".join(map(str, taus)), seeds
        log = rng.choice(["", "", *(f"log.diagnostics_every={n}" for n in (40, 80, 100))])
        move = rng.choice(["sweep", "sweep", "sweep", "merge", "drop"]) if turn else "sweep"
        if move == "sweep":
            study = sweep("s", *asked, log)
            current = study.select({"age": 0, "tau": taus, "seed": range(seeds)})
            assert scores(current) == scores(sweep(f"fresh_{turn}", *asked))
            assert current.missing.empty
        elif move == "merge":
            before = scores(replay_study.load("multirun/s").select({"age": 0}))
            other = sweep("other", *asked, log)
            assert main(["merge", "s", "other"]) == 0
            merged = replay_study.load("multirun/s")
            assert scores(other).items() <= scores(merged).items()
            assert before.items() <= scores(merged.select({"age": 0})).items()
        else:
            main(["drop", "s", rng.choice(["seed=0", "seed=2", "tau=2", "age=0", "age=1"])])
        study = replay_study.load("multirun/s")
        assert_no_two_versions_meet(study)
        assert all(results.setdefault(run, score) == score for run, score in scores(study).items())
        assert stored <= (stored := all_that_is_stored())
    assert len(set(results.values())) > 3


def test_seeds_that_read_different_files_are_one_configuration_and_only_the_touched_are_redone(
    capsys,
):
    first = replay_study.run(f"{BASE} seeds=6 study=s").runs
    assert set(first["final_performance"]) == {1001, 1010}
    assert first["config_id"].nunique() == 1
    edit("side_1.txt", 2)
    capsys.readouterr()
    study = replay_study.run(f"{BASE} seeds=6 study=s")
    assert f"{sum(first['final_performance'] == 1001)} already stored" in capsys.readouterr().err
    by_age = study.runs.groupby("age")["final_performance"].agg(set).to_dict()
    assert by_age == {0: {1001, 1020}, 1: {1010}}
    assert "earlier code" in prose(study)


def test_a_variable_is_stored_as_a_hash_and_never_as_its_value(monkeypatch):
    monkeypatch.setenv("LEVEL", secret := "000000000000000007")
    study = replay_study.run(f"{BASE} study=s")
    assert "variable LEVEL" in json.loads(study.runs["inputs"][0])
    assert secret not in study.runs.to_csv() + Path("multirun/s/study.json").read_text()


def test_a_file_that_changes_between_runs_is_named(monkeypatch):
    train = attempt._train

    def edit_before_seed_3(run, checkpoint):
        if run.seed == 3:
            edit("side_0.txt", 2), edit("side_1.txt", 2)
        return train(run, checkpoint)

    with monkeypatch.context() as patch, pytest.raises(replay_study.UsageError) as refusal:
        patch.setattr(attempt, "_train", edit_before_seed_3)
        replay_study.run(f"{BASE} seeds=8 study=s")
    assert refusal.match(r"the file side_\d.txt was not the same for all runs")
    assert_no_two_versions_meet(replay_study.load("multirun/s"))
    current = replay_study.run(f"{BASE} seeds=8 study=s").select({"age": 0}).runs
    assert (len(current), set(current["final_performance"])) == (8, {1002, 1020})


def test_an_arm_is_what_it_was_last_defined_as():
    def run(rate, taus):
        preset = {"arms": {"plain": [], "quick": [f"optimizer.lr={rate}"]}}
        Path("conf/experiment").mkdir(parents=True, exist_ok=True)
        Path("conf/experiment/p.yaml").write_text(f"# @package _global_\n{yaml.dump(preset)}")
        study = replay_study.run(f"--config-dir conf experiment=p steps=50 tau={taus} study=s")
        runs = designs(study)[0].study.runs
        return runs[runs["arm"] == "quick"][["tau", "optimizer.lr"]].to_numpy().tolist()

    assert run(0.1, "1,2") == [[1, 0.1], [2, 0.1]]
    assert run(0.01, "1") == [[1, 0.01]]
    assert run("1e-2", "4") == [[1, 0.01], [4, 0.01]]
    assert run(0.1, "1") == [[1, 0.1], [2, 0.1]]
