"""Arms and environments, and which of several files' settings counts."""

import re
from operator import attrgetter
from pathlib import Path

import pytest
from support import config_of

import replay_study
from replay_study import UsageError
from replay_study.config.compose import Composer
from replay_study.planning.plan import make_plan

STUDY = """
arms:
  off: []
  on: [agent.loss=huber, optimizer.lr=0.01]
environments:
  pole: [env=cart_pole, steps=50]
  2024: [env=acrobot, episodes=1, optimizer.lr=5e-4, tau=3]
sweeps:
  tau: ["tau=1,8"]
"""
GLOBAL = "# @package _global_\n"


def plan_with(files, overrides, primary=None):
    for name, text in files.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", f"{name}.yaml").write_text(text, encoding="utf-8")
    composer = Composer("mine", primary)
    return make_plan(composer, composer.parse(overrides.split()))


def rows(overrides="", text=STUDY):
    entries = plan_with({"experiment/study": text}, f"experiment=study {overrides}").entries
    return [(e.environment, e.arm, e.cell.config.tau, e.cell.config.optimizer.lr) for e in entries]


def test_a_study_is_environments_times_arms_times_sweeps():
    rates = {
        ("pole", "off"): 1e-3,
        ("pole", "on"): 0.01,
        ("2024", "off"): 5e-4,
        ("2024", "on"): 0.01,
    }
    assert rows() == [(*labels, tau, rate) for labels, rate in rates.items() for tau in (1, 8)]


def test_the_command_line_picks_and_drops_by_name():
    assert rows("arms=on environments=2024 tau=2") == [("2024", "on", 2, 0.01)]
    assert rows("arms=on env=acrobot tau=2") == [("2024", "on", 2, 0.01)]
    assert rows("~arms.on ~environments.pole ~sweeps.tau") == [("2024", "off", 3, 5e-4)]


def test_a_sweep_may_set_other_keys_of_an_arms_section():
    arms = "arms: {a: [], b: [agent=qr_dqn, env.kwargs.force=0.002]}"
    sweeps = "sweeps: {s: ['agent.gamma=0.9,0.99', env.kwargs.gravity=0.002]}"
    assert len(rows("", f"{arms}\n{sweeps}")) == 4


def test_a_name_labels_runs_and_is_no_part_of_their_ids():
    rows()
    study = replay_study.run("--config-dir mine experiment=study tau=8 steps=50 workers=1")
    ids = study.runs.set_index(["environment", "arm"])["config_id"]
    assert len(ids) == 4
    plain = replay_study.run("env=acrobot steps=50 tau=8 optimizer.lr=5e-4")
    assert ids["2024", "off"] == plain.runs["config_id"][0]


@pytest.mark.parametrize(
    ("overrides", "text", "message"),
    [
        ("env=mountain_car", STUDY, "env: environments.pole sets it"),
        ("agent.loss=mse", STUDY, "agent.loss: arms.on sets it"),
        ("", "arms: {a: [], b: [tau=2]}\nsweeps: {s: ['tau=1,8']}", "tau: arms.b sets it"),
        ("", "arms: {a: [steps=9]}\nsweeps: {s: ['episodes=1,2']}", "steps: arms.a sets it"),
        ("", "arms: {a: [tau=2]}\nhydra: {sweeper: {params: {tau: '1,8'}}}", "tau: arms.a sets"),
        ("env.kwargs={force:1}", "arms: {a: [env.kwargs.gravity=1]}", "gravity: arms.a sets it"),
        ("agent={gamma:0.5}", "arms: {a: [agent.gamma=0.9]}", "agent.gamma: arms.a sets it"),
        ("target.name=soft", "arms: {a: [target=burst]}", "target: arms.a sets it"),
        ("", "arms: {a: [], b: [target=soft, target.period=9]}", "target.period=9: applies only"),
        ("arms=onn", STUDY, "arms=onn: choose from off, on"),
        ("arms.third=[tau=2]", STUDY, "arms.third"),
        ("", "arms: {a: [], b: [tau=1]}", "arms: a and b come to the same configuration"),
        ("", "arms: {a: {tau: 1}}", "arms: give each arm a name and a list"),
    ],
)
def test_a_name_never_stands_for_something_else(overrides, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        rows(overrides, text)


@pytest.mark.parametrize("before", ["", "\ufeff", "# Tuned by hand.\n\n", "---\n"])
def test_a_file_that_reaches_into_a_later_group_takes_effect(before):
    text = f"{before}{GLOBAL}env: {{name: acrobot, max_episode_steps: 500}}\n"
    text += "optimizer: {lr: 0.02}\nsteps: 7"
    (entry,) = plan_with({"env/tuned": text}, "env=tuned optimizer=sgd").entries
    assert entry.cell.config == config_of("env=acrobot optimizer=sgd optimizer.lr=0.02 steps=7")
    for winner in ("optimizer.lr=0.5", "experiment=fast"):
        plan = plan_with({"experiment/fast": "optimizer: {lr: 0.5}"}, f"env=tuned {winner}")
        assert plan.entries[0].cell.config.optimizer.lr == 0.5


def test_a_primary_config_counts_wherever_its_self_stands():
    files = {"paper": "defaults: [_self_, config]\ntau: 8\nreplay: {capacity: 9}"}
    (entry,) = plan_with(files, "", "paper").entries
    assert (entry.cell.config.tau, entry.cell.config.replay.capacity) == (8, 9)


@pytest.mark.parametrize(
    ("files", "overrides", "message"),
    [
        (
            {"replay/big": "defaults: [_self_, uniform]\ncapacity: 9"},
            "replay=big",
            "replay/big.yaml sets replay.capacity to 9, but replay/uniform.yaml then sets it",
        ),
        (
            {"env/a": f"{GLOBAL}tau: 2", "target/b": f"{GLOBAL}tau: 3"},
            "env=a target=b",
            "env/a.yaml sets tau to 2, but target/b.yaml then sets it to 3",
        ),
    ],
)
def test_files_that_disagree_are_refused(files, overrides, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        plan_with(files, overrides)


@pytest.mark.parametrize(
    ("override", "key"),
    [
        ("agent.network=toys:noisy_network", "agent.hidden"),
        ("agent.exploration=softmax", "agent.epsilon.share"),
        ("target=soft", "target.period"),
    ],
)
def test_an_override_may_take_away_the_use_of_a_presets_key(override, key):
    preset = "experiment=cleanrl_dqn env=cart_pole"
    assert attrgetter(key)(config_of(f"{preset} {override}")) is None
    with pytest.raises(UsageError, match="applies only"):
        config_of(f"{preset} {override} {key}={'[8]' if 'hidden' in key else 1}")
