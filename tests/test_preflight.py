"""A user's faulty part is refused before any run starts, and a sound one is left in peace."""

import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import command, plan_of, trained

import replay_study
from replay_study import UsageError

COIN = "env=gymnasium env.id=careless:Coin-v0"
GAMES = ["asterix", "breakout", "freeway", "seaquest", "space_invaders"]
_FAMILIES = tuple(f"gymnasium.envs.{name}" for name in ("toy_text", "classic_control"))
STOCK = [
    name
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith(_FAMILIES) and not re.search("Continuous|Pendulum", name)
]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{COIN} env.kwargs.observation=none", r"at step 0, the observation None .* its space"),
        (f"{COIN} env.kwargs.observation=long env.kwargs.at=150", r"at step 150, .* shape \(3,\)"),
        (f"{COIN} env.kwargs.reward='inf'", "at step 1, the reward is inf"),
        (f"{COIN} env.kwargs.toss=dice", r"careless.py, line \d+: KeyError: 'dice'"),
        (f"{COIN} env.wrappers=[careless:Shared] log.evaluate_every=9", "copies share their state"),
        (f"{COIN} env.wrappers=[careless:unreadable]", r"line \d+: FileNotFoundError: .*nowhere"),
        (f"{COIN} env.wrappers=[careless:wordy]", "do not flatten to an array; add a wrapper"),
        (f"{COIN} env.kwargs.max_episode_steps=7", "write env.max_episode_steps=7"),
        ("env=gymnasium env.id=ALE/Qbert-v5", "env.id=ale_py:ALE/Qbert-v5"),
        ("env=gymnasium env.id=MinAtar/SpaceInvaders-v1", "write env=minatar_space_invaders"),
        ("env=gymnasium env.id=Maze-v0", "write env.id=module:Maze-v0"),
        ("env=gymnasium env.id=careless:Maze-v0", "careless should call gymnasium.register"),
        ("env=gymnasium env.id=lab/maze.py:Maze-v0", "not its file, as in lab.maze:Maze-v0"),
        ("env=gymnasium env.id=careless:Dated-v0", "the old Gym; step should return"),
        ("env.name=careless:Coin", "register it and write env=gymnasium"),
        ("env.name=maze", "env.name=maze: should be mountain_car, .* or module:name"),
        ("replay.name=newest", "replay.name=newest: should be uniform, .* or module:name"),
        ("agent.network=lab.nets.Net", "should be module:Name, as in lab.nets:Net"),
        ("env.name=careless:Precise", "float32, uint8 or bool, not float64"),
        ("agent.network=careless:network agent.kwargs.fault=masked", "Masking actions is not"),
        ("agent.network=careless:network agent.kwargs.fault=double", "returns torch.float64"),
        ("agent.network=careless:network agent.kwargs.fault=squeezed", r"\(3,\) for 1 observation"),
        ("agent.network=careless:network agent.kwargs.fault=detached", "have no gradient"),
    ],
)
def test_a_faulty_part_is_refused_before_any_work(overrides, message, monkeypatch):
    for name in [name for name in gymnasium.registry if name.startswith("MinAtar/")]:
        monkeypatch.delitem(gymnasium.registry, name)  # Another test may have registered them.
    with pytest.raises(UsageError, match=message) as refusal:
        replay_study.run([*overrides.split(), "steps=10"])
    assert "\n" not in str(refusal.value)
    assert not Path("multirun").exists()


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"env=gymnasium env.id={name} env.max_episode_steps=100" for name in STOCK),
        "env=gymnasium env.id=LunarLander-v3",
        "env=gymnasium env.id=LunarLander-v3 env.kwargs.enable_wind=true",
        *(f"env=minatar_{name}" for name in GAMES),
        *(f"{COIN} env.kwargs.toss={toss}" for toss in ("numpy", "module", "torch")),
        "replay.name=careless:Distinct",
    ],
)
@pytest.mark.filterwarnings("ignore:.*is out of date")
def test_a_sound_part_raises_no_alarm(overrides):
    for word, package in (("Lunar", "Box2D"), ("minatar", "minatar")):
        if word in overrides:
            pytest.importorskip(package)
    assert plan_of(f"{overrides} log.evaluate_every=100").entries[0].cell.repeatable


def test_the_trial_has_the_runs_own_sizes():
    Path("sizes.py").write_text(
        "def check(probe):\n"
        "    assert probe.network[:2](probe.observations).shape == (128, 300)\n"
        "    return 0\n"
        "def loss(batch):\n"
        "    assert len(batch.q) == 700\n"
        "    return batch.q[:, 0]\n"
    )
    own = "log.metrics=[sizes:check] log.diagnostics_every=1000 agent.loss=sizes:loss dry_run=true"
    sizes = "agent.hidden=[300] replay.batch_size=700"
    assert "1 to run" in command(Path.cwd(), *f"{own} {sizes}".split())


def test_the_stock_games_are_all_tried():
    stems = {name.partition("-")[0] for name in STOCK}
    assert stems >= {"Acrobot", "Blackjack", "CartPole", "CliffWalking", "FrozenLake", "Taxi"}


@pytest.mark.parametrize(
    "overrides",
    [
        f"{COIN} env.kwargs.toss=entropy",
        "env=gymnasium env.id=careless:Prize-v0",
        "agent.network=careless:network agent.kwargs.fault=unseeded",
    ],
)
def test_what_cannot_be_repeated_runs_and_says_so(overrides, capsys):
    study = replay_study.run(f"{overrides} steps=10 env.max_episode_steps=10")
    assert "cannot be repeated" in capsys.readouterr().err
    assert study.runs[["status", "repeatable"]].to_numpy().tolist() == [["completed", False]]


def test_a_rare_bad_value_fails_its_run_and_the_mean_says_so(capsys):
    study = replay_study.run(f"{COIN} env.kwargs.reward='nan' env.kwargs.at=50 steps=99".split())
    assert list(study.runs["error"]) == ["at step 50, the reward is nan"]
    assert "The means leave out 1 failed run" in capsys.readouterr().out


def test_the_plan_says_why_a_module_needs_torch(capsys):
    replay_study.run("agent.network=habits:CountsInItsClass steps=10")
    assert "habits:CountsInItsClass changes Python state as it runs.\n" in capsys.readouterr().err


@pytest.mark.parametrize("dtype", ["float32", "uint8", "bool"])
def test_a_users_compiled_environment_is_learned(dtype):
    overrides = f"env.name=careless:Lamp{dtype.title()} env.max_episode_steps=10 steps=2500"
    training = trained(f"{overrides} replay.start=100 agent.gamma=0 log.evaluate_every=2500")
    assert training.loop.env.observation.dtype == np.dtype(dtype)
    assert training.outcome().series["evaluation_return"].tolist() == [10]
