"""A run that is killed goes on from its checkpoint, to the bits of an undisturbed one."""

import os
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import (
    assert_same_results,
    command,
    fill,
    plan_of,
    small_disk,
    start,
    trained,
    wait_until,
)

import replay_study
from replay_study.execution import attempt, checkpoints
from replay_study.planning.backlog import Backlog
from replay_study.store.checkpoints import Checkpoints, checkpointed_runs, checkpoints_of
from replay_study.training import train

STUDY = Path("multirun/s")
COIN = "env=gymnasium env.id=careless:Coin-v0"
REDO = "agent.redo.period=70 agent.redo.threshold=0.5"
KINDS = [
    "env=mountain_car env.max_episode_steps=90 tau=0.5 agent=munchausen replay.train_every=7"
    " agent.exploration=softmax optimizer.amsgrad=true optimizer.weight_decay=1",
    "env=acrobot env.max_episode_steps=90 agent=double_dqn replay=combined target=soft",
    "replay=prioritized agent.n_step=3 optimizer=rmsprop agent.reset.period=250",
    "replay.name=toys:PlainUniform optimizer=sgd target=burst tau=2"
    " agent.exploration=examples.persistent:Persistent",
    f"agent=c51 agent.norm=layer agent.dueling=true {REDO}"
    " agent.reset.period=250 agent.reset.unit=update agent.reset.layers=1",
    f"learner=torch tau=0.25 agent=qr_dqn replay=prioritized agent.reset.period=250 {REDO}",
    "agent.network=toys:noisy_network optimizer=torch optimizer.id=AdamW tau=0.25",
    "agent.loss=ideas:reads_everything tau=0.25",
    "env.wrappers=[gymnasium.wrappers:NormalizeObservation]",
    "env=gymnasium env.id=FrozenLake-v1",
    *(f"{COIN} env.kwargs.toss={toss}" for toss in ("numpy", "random", "torch", "space")),
]
TRACED = (
    "env=minatar_breakout agent.network=examples.minatar_dqn:ConvNet agent.kwargs.filters=2"
    f" tau=0.1 agent.reset.period=250 {REDO}"
)
OUTPUTS = ["log.diagnostics_every=100", "log.evaluate_every=300", "log.evaluation_episodes=1"]


@pytest.mark.parametrize("kinds", [KINDS, [TRACED]], ids=["plain", "minatar"])
def test_runs_of_every_kind_are_killed_at_random_moments(tmp_path, kinds):
    if TRACED in kinds:
        pytest.importorskip("minatar")
    sweeps = {f"kind_{i}": kind.split() for i, kind in enumerate(kinds)}
    preset = {"defaults": [{"override /env": "cart_pole"}], "sweeps": sweeps}
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/kinds.yaml").write_text(f"# @package _global_\n{yaml.dump(preset)}")
    grid = ["experiment=kinds", "steps=800", "replay.start=60", "replay.capacity=300", *OUTPUTS]
    grid += ["log.metrics=[ideas:vandal]", "log.save_network=true", "workers=1"]

    assert command(tmp_path, *grid, "study=s", module="killer") == ""
    assert len(checkpointed_runs(STUDY)) == len(kinds)
    assert "starts again" not in command(tmp_path, *grid, "study=s", "--config-dir=conf")
    assert list((STUDY / "checkpoints").iterdir()) == []

    study, expected = replay_study.load(STUDY), replay_study.run([*grid, "--config-dir=conf"])
    assert set(study.runs["status"]) == {"completed"}
    assert_same_results(study, expected)
    for log in ("diagnostics", "evaluations"):
        pd.testing.assert_frame_equal(getattr(study, log), getattr(expected, log), check_exact=True)
    for run in study.runs["run_id"]:
        weights = (each.network(run).state_dict().values() for each in (study, expected))
        assert all(ours.equal(theirs) for ours, theirs in zip(*weights, strict=True))


@pytest.mark.parametrize(
    ("number", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 1), (signal.SIGKILL, 2)]
)
def test_a_command_that_is_stopped_saves_its_runs(tmp_path, number, workers):
    grid = ["env=gymnasium", "env.id=toys:Slow-v0", "steps=3000", f"seeds={workers}"]
    Path("slow").touch()
    process = start(tmp_path, *grid, f"workers={workers}", "study=s", start_new_session=True)
    wait_until(lambda: len(list(Path().glob("passed_300_*"))) == workers)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    assert "Traceback" not in process.communicate(timeout=60)[1]  # The workers have ended too.
    assert len(checkpointed_runs(STUDY)) == workers

    for file in (Path("slow"), *Path().glob("passed_*")):
        file.unlink()
    study = replay_study.run([*grid, "workers=1", "study=s"])
    assert not list(Path().glob("passed_*"))
    assert_same_results(study, replay_study.run([*grid, "workers=1"]))


@pytest.fixture
def eager(monkeypatch):
    """Every slice is short, saved and reported."""
    monkeypatch.setattr(checkpoints, "MOST_OF_THE_TIME", 1e9)
    monkeypatch.setattr(attempt, "TICK_SECONDS", 0)
    monkeypatch.setattr(train, "SLICE_SECONDS", 5e-4)
    checkpoints._warn_once.cache_clear()


def events_of(overrides):
    (run,) = Backlog(plan_of(overrides), {})
    return closing(attempt.attempt([run], Checkpoints(STUDY, 1e-9)))


def stop_half_way(overrides):
    with events_of(overrides) as events:
        run = next(event for event in events if event.share > 0.5).run
    return next(iter(checkpoints_of(STUDY, run.id)), None)


def finish(overrides):
    """The share at which it began."""
    with events_of(overrides) as events:
        first, *_, last = events
    expected = trained(overrides).outcome()
    assert last.outcome.series.keys() == expected.series.keys()
    for name, values in expected.series.items():
        np.testing.assert_array_equal(last.outcome.series[name], values)
    return first.share


SHORT = "env=cart_pole steps=3000"


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-30], lambda data: data[:9000] + b"?!" + data[9002:]],
)
def test_a_damaged_checkpoint_means_a_new_start(eager, capsys, damage):
    path = stop_half_way(SHORT)
    path.write_bytes(damage(path.read_bytes()))
    assert finish(SHORT) < 0.1
    assert "starts again" in capsys.readouterr().err


def test_a_checkpoint_without_an_output_that_is_now_wanted_means_a_new_start(eager):
    stop_half_way(SHORT)
    assert finish(f"{SHORT} log.diagnostics_every=500") < 0.1


@pytest.mark.parametrize("env", ["careless:Coin-v0 env.kwargs.locked=true", "LunarLander-v3"])
def test_an_environment_that_cannot_be_saved_means_a_new_start(eager, capsys, env):
    if "Lunar" in env:
        pytest.importorskip("Box2D")
    overrides = f"env=gymnasium env.id={env} steps=400"
    assert not stop_half_way(overrides)
    assert finish(overrides) < 0.1
    assert capsys.readouterr().err.count("cannot be saved") == 1


def test_state_in_a_users_class_means_a_new_start(eager, capsys):
    overrides = f"{COIN} env.wrappers=[careless:Shared] steps=400"
    assert not stop_half_way(overrides)
    assert "keeps state in a global, a class or a cache" in capsys.readouterr().err


def test_a_really_full_disk_leaves_the_checkpoint_before(eager, capsys):
    with small_disk(STUDY):
        path = stop_half_way(SHORT)
        before = path.read_bytes()
        fill(STUDY, leaving=8192)
        assert finish(SHORT) > 0.5
        assert "A checkpoint was not written" in capsys.readouterr().err
        assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_a_command_clears_the_checkpoints_that_no_run_awaits(eager):
    replay_study.run(f"{SHORT} study=s")
    stop_half_way(SHORT)
    replay_study.run(f"{SHORT} study=s")
    assert checkpointed_runs(STUDY) == []


@pytest.mark.parametrize("change", ["comment", "variable", "log"])
def test_a_change_that_is_undone_leaves_the_checkpoint(eager, monkeypatch, tmp_path, change):
    source = "import os\ndef wrap(env):\n    os.getenv('MOOD')\n    return env\n"
    Path("moody.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    overrides = f"{SHORT} env.wrappers=[moody:wrap] study=s"
    stop_half_way(overrides)
    with monkeypatch.context() as patch:
        if change == "log":
            stop_half_way(f"{overrides} log.diagnostics_every=500")
        elif change == "variable":
            patch.setenv("MOOD", "low")
            replay_study.run(overrides)
        else:
            Path("moody.py").write_text(f"{source}# A comment.")
            replay_study.run(overrides)
    Path("moody.py").write_text(source)
    assert finish(overrides) > 0.5
