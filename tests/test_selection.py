"""The conditions of `show`, `drop` and `export` are read as a sweep's overrides are."""

import re
from pathlib import Path

import pytest
from support import command, plan_of

import replay_study
from replay_study import UsageError
from replay_study.studies.selection import select

GRID = {
    "tau": "1,1/3,0.3,1024",
    "agent.dueling": "false,true",
    "agent.hidden": "[32],[32,32]",
    "env.max_episode_steps": "10,20",
    "env.wrappers": "[],[gymnasium:Wrapper]",
}


def overrides(**changed):
    return " ".join(f"{key}={value}" for key, value in (GRID | changed).items()) + " steps=5"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return replay_study.run(f"{overrides()} workers=1 store={tmp_path_factory.mktemp('store')}")


@pytest.mark.parametrize(
    "condition",
    [
        *("tau=1/3", "tau=1_024,1e0", "tau='1'", "tau=range(0.3,1.1,0.7)", "tau=choice(1,0.3)"),
        *("agent.dueling=no", "agent.dueling=On", "agent.hidden=[32.0,32]"),
        *("env.max_episode_steps=010", "env.wrappers=gymnasium:Wrapper", "env.wrappers=None"),
    ],
)
def test_a_condition_picks_the_runs_that_it_would_sweep(study, condition):
    swept = plan_of(overrides(**dict([condition.split("=")]))).entries
    assert set(select(study, [condition]).runs["config_id"]) == {entry.cell.id for entry in swept}


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("tau=1,024", "a comma separates values"),
        ("tau=interval(0,2)", "list the values"),
        ("tau=true", "tau=true: should be a number"),
        ("tau=2", "no run matches; tau is 0.3, 0.333333333333, 1, 1024"),
        ("agent.hidden=(8,8)", "in square brackets"),
    ],
)
def test_what_a_sweep_refuses_picks_nothing(study, condition, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        select(study, [condition])


def test_names_are_text_and_the_command_line_drops_by_them(tmp_path):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/a.yaml").write_text("arms: {off: [], 1.10: [tau=2], é: [tau=3]}", "utf-8")
    study = replay_study.run("--config-dir mine experiment=a steps=5 workers=1 study=s")
    (run_id,) = select(study, ["arm=é", "status=completed", "target=hard"]).runs["run_id"]
    assert list(select(study, [f"run_id={run_id}"]).runs["tau"]) == [3]
    command(tmp_path, "drop", "s", "arm=off,1.10", module="replay_study.studies")
    assert list(replay_study.load("multirun/s").runs["tau"]) == [3]
