"""From overrides to runs: grids, presets, identities, names and refusals."""

import re
from pathlib import Path

import pytest
from support import ROOT, config_of, plan_of

import replay_study
from replay_study import UsageError
from replay_study.config.compose import CONF, Composer
from replay_study.config.keys import flatten
from replay_study.planning.backlog import Backlog
from replay_study.planning.plan import make_plan
from replay_study.training.numerics import FEATURES, Feature

NEEDS = {"env=gymnasium": "env.id=CartPole-v1", "optimizer=torch": "optimizer.id=Adam"}
CHOICES = [f"{path.parent.name}={path.stem}" for path in sorted(CONF.glob("*/*.yaml"))]


def ids_of(overrides):
    return [entry.cell.id for entry in plan_of(overrides).entries]


def plan_with_preset(text, *overrides, encoding="utf-8"):
    Path("mine/experiment").mkdir(parents=True, exist_ok=True)
    Path("mine/experiment/mine.yaml").write_bytes(text.encode(encoding))
    composer = Composer("mine")
    return make_plan(composer, composer.parse(["experiment=mine", *overrides]))


@pytest.mark.parametrize("choice", [choice for choice in CHOICES if "experiment" not in choice])
def test_every_choice_composes(choice):
    if "minatar" in choice:
        pytest.importorskip("minatar")
    plan = plan_of(f"{choice} {NEEDS.get(choice, '')}")
    settings = flatten(plan.entries[0].cell.config.model_dump() | plan.command.model_dump())
    group, name = choice.split("=")
    assert settings[group] == name


@pytest.mark.parametrize(
    ("overrides", "configs", "runs"),
    [
        ("experiment=replay_frequency", 6 + 2 * (3 + 7 + 7 + 5), 1500),
        ("experiment=target_rules", 3 * 3 * 4, 1080),
        ("experiment=cartpole_hyperparameters", 5 + 10 + 11 + 5 + 1 + 5, 370),
        ("experiment=full_grid", 9216, 276480),
        ("experiment=full_grid tau=4 target.period=8,32 seeds=2", 4 * 8 * 8 * 2, 1024),
        ("experiment=replay_frequency tau=2 seed=range(5,8)", 1 + 3 + 7 + 7 + 5, 69),
        ("experiment=replay_frequency ~sweeps.batch", 36, 1080),
        ("+experiment=target_rules target=burst ~sweeps.in_updates", 12, 360),
        ("tau=1,1.0,1e0,2 seed=0,0,1", 2, 4),
        ("target=hard,soft target.period=8,16", 3, 3),
        ("agent.reset.period=null,100 agent.reset.shrink=0.5,0.9", 3, 3),
        ("agent.hidden=[8],[8,8] optimizer=glob(*,exclude=torch)", 6, 6),
    ],
)
def test_grid_sizes(overrides, configs, runs):
    plan = plan_of(overrides)
    assert (len(plan.entries), plan.runs) == (configs, runs)


def test_a_rule_of_your_own_is_a_choice_of_its_group():
    expected = ids_of("replay=combined") + ids_of("replay.name=toys:PlainUniform")
    assert ids_of("replay=combined,toys:PlainUniform") == expected


@pytest.mark.parametrize(
    ("overrides", "notice"),
    [
        ("steps=60 replay.start=59,60,99", "In 2 .* no update .* since replay.start"),
        ("episodes=2 replay.start=59,60", "In 1 .* no update .* since replay.start"),
        ("steps=60 replay.start=50 tau=0.1,0.09", "In 1 .* no update .* at this tau"),
        ("steps=60 replay.start=50 replay.train_every=26,31", "In 1 .* no update"),
    ],
)
def test_a_command_says_which_runs_will_make_no_update(overrides, notice, capsys):
    study = replay_study.run(f"{overrides} env.max_episode_steps=30 workers=1")
    idle = (study.runs["updates"] == 0).sum()
    assert f"In {idle} " in re.search(notice, capsys.readouterr().err)[0]


def test_a_command_says_what_never_comes_due(capsys):
    resets = "agent.reset.period=200,201 agent.reset.unit=update"
    logs = "log.evaluate_every=301 log.diagnostics_every=300"
    replay_study.run(f"steps=300 replay.start=200 tau=2 {resets} {logs} dry_run=true")
    assert re.findall(r"In (\d) .* (\S+) never comes due", capsys.readouterr().out) == [
        ("2", "log.evaluate_every"),
        ("1", "agent.reset.period"),
    ]


def test_the_defaults_are_study_1():
    stated = {
        "tau": 1, "steps": 250_000, "env": "mountain_car", "env.max_episode_steps": 2000,
        "agent.gamma": 0.99, "agent.hidden": (32, 32), "agent.loss": "mse",
        "agent.epsilon.start": 1, "agent.epsilon.end": 0.1, "agent.epsilon.decay": 0.999,
        "replay.capacity": 4000, "replay.batch_size": 32, "replay.start": 1024,
        "optimizer": "adam", "optimizer.lr": 0.001, "optimizer.beta1": 0.9,
        "optimizer.beta2": 0.999, "optimizer.eps": 1e-8,
        "target": "hard", "target.period": 128, "learner": "fused",
    }  # fmt: skip
    assert flatten(config_of().model_dump()).items() >= stated.items()


def test_ids_are_pinned():
    assert ids_of("") == ["05a94b8fbc95ae1b"]
    assert ids_of("tau=4 env=cart_pole episodes=600 target=soft replay=prioritized") == [
        "34a9c45d8f3ce77f"
    ]


@pytest.mark.parametrize(
    "overrides",
    [
        "tau=1.0 steps=2.5e5",
        "steps=250_000 ++tau='1'",
        "agent.hidden=[32.0,32] learner=fused",
        "agent.hidden.1=32 replay={capacity:4000}",
        "workers=1 store=elsewhere log.diagnostics_every=10 executor=slurm seeds=3",
    ],
)
def test_an_id_ignores_spelling_and_execution(overrides):
    assert ids_of(overrides) == ids_of("")


def test_an_id_follows_the_learner():
    assert ids_of("learner=torch") != ids_of("")


def test_a_change_to_one_feature_moves_only_its_own_ids(monkeypatch):
    plain, c51 = ids_of("agent=dqn,c51")
    monkeypatch.setitem(FEATURES, "c51", Feature(2, lambda config: config.agent.name == "c51"))
    assert ids_of("agent=dqn") == [plain]
    assert ids_of("agent=c51") != [c51]


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ("", "default"),
        ("tau=1,2,4,8,16,32 seed=range(30)", "tau"),
        ("seeds=60 tau=64 workers=1 steps=250000", "tau"),
        ("tau=1,2 steps=2e3", "tau-steps2000"),
        ("tau=1,2 optimizer.lr=0.1 env=acrobot episodes=5", "acrobot-optimizer.lr-tau-episodes5"),
        ("experiment=target_rules tau=4", "target_rules"),
        ("experiment=target_rules steps=10", "target_rules-steps10"),
        ("env=gymnasium env.id=toys:Chain-v0", "gymnasium-toys_Chain-v0"),
        ("study=2027", "2027"),
    ],
)
def test_study_names(overrides, name):
    assert plan_of(overrides).path == Path("multirun", name)


def test_whole_seeds_finish_early_and_their_long_runs_start_first():
    runs = Backlog(plan_of("tau=1,32,4 seeds=2"), {})
    assert [run.cell.config.tau for run in runs] == [32, 4, 1, 32, 4, 1]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("taus=4", "taus: no such key; did you mean tau?"),
        ("lr=0.1", "did you mean optimizer.lr?"),
        ("+agent.colour.of=red", "agent.colour.of: no such key"),
        ("tau.x=1", "tau.x: no such key"),
        ("tau=0", "tau=0: should be greater than 0"),
        ("tau=1,-2", "tau=-2"),
        ("tau=1e-12", "tau=1e-12"),
        ("tau=true", "tau=true: should be a number"),
        ("tau=nan", "tau=nan"),
        ("tau=1/0", "tau=1/0"),
        ("tau=", "tau="),
        ("tau=1,2,", "tau=1,2,"),
        ("tau", "tau"),
        ("~tau", "tau: needs a value"),
        ("tau=1 tau=2", "tau is given twice"),
        ("steps=interval(1,2)", "steps: changes the task"),
        ("tau=${nowhere}", "nowhere"),
        ("tau=${seed}", "seed"),
        ("agent.gamma=1.01", "agent.gamma=1.01"),
        ("agent.hidden=64,64", "agent.hidden=64: should be a list in brackets"),
        ("agent.hidden=[8,0]", "agent.hidden=0"),
        ("replay.capacity=0", "replay.capacity=0"),
        ("replay.batch_size=2.5", "replay.batch_size=2.5"),
        ("seed=range(0)", "seed=range(0): the sweep is empty"),
        ("seed=0,-1", "seed=-1"),
        ("seeds=0", "seeds=0"),
        ("seeds=2 seed=1", "not both"),
        ("steps=10 episodes=10", "not both"),
        ("steps=null", "steps: needs a value"),
        ("workers=1,2", "workers holds for the whole command"),
        ("study=../up", "study=../up"),
        ("env=cartpole", "choose from acrobot, cart_pole"),
        ("target=soft target.period=128", "target.period=128: applies only with target=hard"),
        ("agent={epsilon:{steps:1000}}", "agent.epsilon.steps=1000: applies only"),
        ("agent.loss=huber agent.loss_kwargs.delta=2", "agent.loss_kwargs.delta=2: applies only"),
        ("agent.network=toys:noisy_network agent.hidden.0=32", "agent.hidden=[32,32]: applies"),
        ("target=null", "no config target/null; choose from burst, hard, none, soft"),
        ("agent=dqn,51", "no config agent/51; choose from c51"),
        ("env=[cart_pole,acrobot]", "env=[cart_pole,acrobot]: to sweep, leave out the brackets"),
        ("agent.epsilon.steps=1000", "agent.epsilon.steps=1000: applies only"),
        ("agent.epsilon.start=0.05", "agent.epsilon.end=0.1: above"),
        ("target=burst tau=0.5", "target=burst: needs tau >= 1"),
        ("target=burst target.unit=update", "target=burst counts steps"),
        ("learner=fused device=cuda", "learner=fused: device=cuda needs"),
        ("device=abacus", "device=abacus"),
        ("env.id=CartPole-v1", "applies only with env=gymnasium"),
        ("env=gymnasium", "env.id: needs a value"),
        ("env=gymnasium env.id=Nothing-v0", "env.id=Nothing-v0"),
        ("env=gymnasium env.id=Pendulum-v1", "needs Discrete actions"),
        ("env=gymnasium env.id=toys:Endless-v0", "set env.max_episode_steps"),
        ("env=gymnasium env.id=toys:Chain-v0 env.kwargs.colour=1", "colour"),
        ("env=gymnasium env.id=toys:Spaces-v0 env.kwargs.kind=sequence", "do not flatten"),
        ("agent.network=toys:Nothing", "agent.network=toys:Nothing"),
        ("agent.network=toys:noisy_network agent.kwargs.outputs=5", "returns (2, 5)"),
        ("agent.network=toys:noisy_network agent.hidden=[8]", "agent.hidden=[8]: applies only"),
        ("optimizer=torch optimizer.id=Adam optimizer.kwargs.colour=1", "colour"),
        ("replay.name=toys:PlainUniform replay.kwargs.colour=1", "has no field colour"),
        ("hydra.run.dir=out", "hydra.run.dir: has no effect"),
        ("seeds=1e7", "the limit is 5,000,000"),
        ("tau=range(1,1000) replay.capacity=range(1,1000)", "the limit is 250,000"),
        ("agent.hidden=[1e6,1e6]", "agent.hidden=[1000000,1000000]"),
        ("store=/dev/null/store", "store: cannot write to"),
    ],
)
def test_bad_input_is_refused_before_any_work(overrides, message):
    with pytest.raises(UsageError, match=re.escape(message)) as refusal:
        replay_study.run(overrides.split())
    assert "\n" not in str(refusal.value)
    assert not Path("multirun").exists()


PRESET = """# @package _global_
defaults:
  - override /target: burst
steps: 1e5
sweeps:
  a:
    - tau=1,4
"""


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PRESET, "utf-8"),
        (PRESET, "utf-8-sig"),
        (PRESET.replace("\n", "\r\n"), "utf-8"),
        (f"---\n{PRESET}", "utf-8"),
        (f"# Café\n\n{PRESET}", "utf-8"),
        (PRESET.replace("# @package _global_\n", ""), "utf-8"),
        (PRESET.replace("\n    - tau=1,4", " [tau=1,4]"), "utf-8"),
        (
            PRESET.replace(
                "sweeps:\n  a:\n    - tau=", "hydra:\n  sweeper:\n    params:\n      tau: "
            ),
            "utf-8",
        ),
    ],
)
def test_a_preset_as_people_save_it(text, encoding):
    plan = plan_with_preset(text, encoding=encoding)
    assert [entry.cell.id for entry in plan.entries] == ids_of("target=burst steps=100000 tau=1,4")


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (PRESET, "utf-16", "mine.yaml"),
        ("", "utf-8", "mine.yaml: the file sets nothing"),
        (PRESET.replace("  a:", "\ta:"), "utf-8", "line 6"),
        (PRESET.replace("  a:", "\xa0\xa0a:"), "utf-8", "line 6: U+00A0 looks like a space"),
        (PRESET + "steps: 5\n", "utf-8", "duplicate key steps"),
        (PRESET + "episodes: 5\n", "utf-8", "steps=100000: applies only without episodes"),
        (PRESET + "tau: [1, 4]\nsweep: 1\n", "utf-8", "sweep: no such key"),
        (PRESET.replace("- tau=", "tau: "), "utf-8", "sweeps: give each sweep"),
    ],
)
def test_a_faulty_preset_names_its_fault(text, encoding, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        plan_with_preset(text, encoding=encoding)


def test_interpolations_follow_swept_values():
    plan = plan_with_preset("replay:\n  start: ${replay.batch_size}\n", "replay.batch_size=8,64")
    assert [entry.cell.config.replay.start for entry in plan.entries] == [8, 64]


def test_a_budget_on_the_command_line_replaces_a_presets():
    (entry,) = plan_with_preset("episodes: 600\nseeds: 5\n", "steps=10", "seed=3").entries
    assert (entry.cell.config.steps, entry.cell.config.episodes, entry.seeds) == (10, None, [3])


def test_your_own_primary_config_builds_on_ours():
    Path("mine").mkdir()
    Path("mine/paper.yaml").write_text("defaults: [config, _self_]\ntau: 8\nsteps: 10\n")
    study = replay_study.run("--config-dir mine --config-name paper")
    assert (study.path.name, list(study.runs["tau"])) == ("paper", [8])


def test_a_checkout_reads_its_live_conf():
    assert CONF == ROOT / "conf"
