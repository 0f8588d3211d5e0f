"""What a run promises about a user's environment, however carelessly that is written."""

import pickle
import random
import re
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import ENVIRONMENT, config_of, trained

from replay_study import UsageError
from replay_study.messages.errors import ContractError
from replay_study.training.environments import make_environment
from replay_study.training.environments.observations import layout, make_writer
from replay_study.training.randomness import Random

SHORT = "steps=300 replay.start=50"
COIN = f"{SHORT} env=gymnasium env.id=careless:Coin-v0"
LOGS = "log.evaluate_every=73 log.diagnostics_every=61"
GAMES = ["asterix", "breakout", "freeway", "seaquest", "space_invaders"]


def history(overrides, seed=0):
    training = trained(overrides, seed)
    buffer, weights = training.agent.buffer, training.agent.learner.parameters().values()
    return [array.tobytes() for array in (buffer.observations, buffer.rewards, *weights)]


def evaluations(overrides):
    return trained(overrides).outcome().series["evaluation_return"].tolist()


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"{COIN} env.kwargs.toss={toss}" for toss in ("own", "numpy", "random", "space")),
        f"{COIN} env.kwargs.toss=torch learner=torch",
        f"{COIN} env.kwargs.locked=true env.wrappers=[careless:counting]",
        f"{SHORT} env.name=careless:Walk env.max_episode_steps=10",
    ],
)
def test_a_careless_environment_repeats_with_or_without_logs(overrides):
    plain = history(overrides)
    assert history(f"{overrides} {LOGS}") == plain
    assert history(overrides, seed=1)[0] != plain[0]


def test_a_run_leaves_its_callers_generators_alone():
    config_of(COIN)
    random.seed(5)
    history(f"{COIN} env.kwargs.toss=random")
    assert random.random() == random.Random(5).random()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("observation=nan", "the observation has nan at [1]"),
        ("observation=huge", "the observation has inf at [0]"),
        ("observation=none", "the observation None is no array of numbers for its space, Box("),
        ("observation=scalar", "the observation 1.0 has the shape (), unlike its space"),
        ("reward=nan", "the reward is nan"),
        ("reward=1e39", "the reward is 1e+39"),
        ("reward=none", "the reward is None, not a number"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_bad_value_in_mid_run_is_named_with_its_step(fault, message):
    fault = fault.replace("=nan", "='nan'")
    with pytest.raises(ContractError, match=re.escape(f"at step 1,234, {message}")):
        trained(f"{COIN.replace('=300', '=2000')} env.kwargs.{fault} env.kwargs.at=1234")


def test_a_compiled_environment_is_held_to_the_same():
    with pytest.raises(ContractError, match=r"at step 1,500, the observation has inf at \[0\]"):
        trained("env.name=careless:Walk env.max_episode_steps=10 steps=2000")
    with pytest.raises(ContractError, match="at the evaluation of step 1,490, the observation"):
        trained(
            "env.name=careless:Walk env.max_episode_steps=10 steps=1490 log.evaluate_every=1490"
        )


def written(space, seen):
    array = np.zeros(*layout(space))
    make_writer(space, array)(seen)
    return array


BYTES, NESTED = spaces.Box(0, 255, (2,), np.uint8), spaces.Dict(a=spaces.Box(0, 9, (1,), int))


@pytest.mark.parametrize(
    ("space", "seen"),
    [
        (BYTES, [0.9, 0]),
        (BYTES, np.array([256, 0])),
        (BYTES, [1, [2, 3]]),
        (spaces.Box(0, 1, (2, 3)), np.zeros((3, 2), np.float32)),
        (spaces.Box(0, 1, (2, 3)), np.zeros(3, np.float32)),
        (spaces.Discrete(3), -1),
        (spaces.Discrete(3, start=1), 0),
        (spaces.Discrete(3), 1.5),
        (spaces.MultiDiscrete([2, 2]), [2, 0]),
        (NESTED, {"a": [0.5]}),
        (NESTED, {"b": [1]}),
    ],
)
def test_an_observation_that_would_be_stored_as_another_is_refused(space, seen):
    with pytest.raises(ContractError, match="its space"):
        written(space, seen)


def test_an_observation_may_come_in_any_form_that_loses_nothing():
    assert written(BYTES, [3.0, 255]).tobytes() == bytes([3, 255])
    assert written(spaces.Box(0, 1, (1,)), 7.5).tolist() == [7.5]
    assert written(spaces.Discrete(3, start=-1), np.array([1])).tolist() == [0, 0, 1]
    assert written(spaces.Box(0, 1, (2, 3), bool), np.ones((2, 3))).nbytes == 6


@pytest.mark.parametrize("locked", ["false", "true"])
def test_evaluation_has_the_runs_own_layout(locked):
    overrides = f"{SHORT} env=gymnasium env.id=careless:Prize-v0 env.kwargs.locked={locked}"
    series = trained(f"{overrides} {LOGS}").outcome().series
    np.testing.assert_allclose(series["evaluation_return"], series["episode_return"][0])


def test_evaluation_of_a_compiled_environment_has_its_layout():
    outcome = trained(f"{SHORT} env.name=careless:Walk env.max_episode_steps=10 {LOGS}").outcome()
    np.testing.assert_allclose(outcome.series["evaluation_return"], outcome.performance)


def test_evaluation_starts_from_what_wrappers_have_gathered():
    """The network never changes, so its overestimation falls by what the wrapper pays."""
    untrained = "env=gymnasium env.id=wrappers:Stairs-v0 steps=300 env.wrappers=[careless:counting]"
    logs = "log.evaluation_episodes=1 log.evaluate_every=100"
    series = trained(f"{untrained} agent.gamma=1 {logs}").outcome().series
    np.testing.assert_allclose(np.diff(series["evaluation_overestimation"]), -100 * 6)


def test_evaluation_uses_a_normalisers_statistics_and_adds_nothing_to_them():
    from replay_study.training.environments.lifetime import Understudy

    training = trained(
        f"{SHORT} env=cart_pole env.wrappers=[gymnasium.wrappers:NormalizeObservation]"
    )
    learned, understudy = training.loop.env.env.obs_rms, Understudy(training.config, 0)
    with understudy.playing(training.loop.env):
        understudy.env.reset()
    raw = understudy.env.inner.observation
    assert learned.count > 300
    expected = (raw - learned.mean) / np.sqrt(learned.var + 1e-8)
    np.testing.assert_allclose(understudy.env.observation, expected, rtol=1e-6)


def test_a_physics_engine_is_evaluated_without_disturbing_the_run():
    pytest.importorskip("Box2D")
    overrides = f"{SHORT} env=gymnasium env.id=LunarLander-v3 env.max_episode_steps=40"
    assert history(f"{overrides} {LOGS} log.evaluation_episodes=2") == history(overrides)


@pytest.mark.parametrize("env", ["env=cart_pole", "env=gymnasium env.id=CartPole-v1"])
def test_wrappers_go_on_any_environment_in_order(env):
    overrides = f"{SHORT} {env} log.evaluate_every=100"
    plain = f"{overrides} env.wrappers=[gymnasium:Wrapper]"
    assert history(plain) == history(overrides)
    assert evaluations(plain) == evaluations(overrides)
    clip = "{name:gymnasium.wrappers:ClipReward,kwargs:{min_reward:0,max_reward:2}}"
    scale = "{name:careless:scaled,kwargs:{by:5}}"
    for wrappers, reward in ((f"[{scale},{clip}]", 2), (f"[{clip},{scale}]", 5)):
        buffer = trained(f"{overrides} env.wrappers={wrappers}").agent.buffer
        assert set(buffer.rewards[: buffer.filled]) == {reward}


@pytest.mark.parametrize(
    ("name", "env_id"),
    [("cart_pole", "CartPole-v1"), ("mountain_car", "MountainCar-v0"), ("acrobot", "Acrobot-v1")],
)
def test_wrappers_see_gymnasiums_spaces_on_a_compiled_environment(name, env_id):
    config = config_of(f"env={name} env.wrappers=gymnasium:Wrapper")
    ours, theirs = make_environment(config, Random(0, "")).env, gymnasium.make(env_id)
    assert ours.observation_space == theirs.observation_space


def test_a_wrapper_needs_its_module():
    with pytest.raises(UsageError, match=r"env.wrappers=ClipReward: should be module:Name"):
        config_of("env.wrappers=[ClipReward]")


@pytest.mark.parametrize("name", GAMES)
def test_each_minatar_episode_is_that_of_a_new_game_of_the_package(name):
    package = pytest.importorskip("minatar.gym")
    ours = make_environment(config_of(f"env=minatar_{name}"), Random(0, "episodes"))
    seeds, rng = Random(0, "episodes"), np.random.default_rng(0)
    for _ in range(25):
        theirs = package.BaseEnv(name, use_minimal_action_set=True)
        assert ours.actions == theirs.action_space.n
        ours.reset()
        seen, _ = theirs.reset(seed=seeds.below(2**31))
        for action in rng.integers(ours.actions, size=60).tolist():
            assert (ours.observation.ravel() == seen.ravel()).all()
            seen, reward, terminated, _, _ = theirs.step(action)
            assert (ours.step(action), ours.terminated) == (reward, terminated)
            if terminated:
                break


def test_minatar_is_evaluated_without_plotting_libraries():
    pytest.importorskip("minatar")
    script = f"""
import sys, test_contract as t
assert t.history("env=minatar_asterix {SHORT} {LOGS}") == t.history("env=minatar_asterix {SHORT}")
assert not {{"matplotlib", "seaborn"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, check=True)


def test_a_missing_minatar_gives_the_command_that_installs_it(monkeypatch):
    from replay_study.training.environments import minatar

    monkeypatch.setattr(minatar, "find_spec", lambda name: None)
    minatar._rules.cache_clear()
    with pytest.raises(UsageError, match=re.escape("pip install 'replay-study[minatar]'")):
        config_of("env=minatar_freeway")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_a_full_buffer_of_the_largest_minatar_game_stays_under_350_mb():
    """In a process that loads what a worker does, once the code is compiled."""
    pytest.importorskip("minatar")
    preset = "experiment=minatar_dqn env=minatar_seaquest log.evaluate_every=null tau=0.001"
    trained(f"{preset} steps=1")
    config = config_of(preset)
    script = (
        "import pickle, sys, replay_study.execution.worker\n"
        "from replay_study.config.schema import LogConfig\n"
        "from replay_study.training.train import Training\n"
        "with Training(pickle.load(sys.stdin.buffer), 0, LogConfig()) as run:\n"
        "    run.advance(100_000)\n"
        "print(run.agent.buffer.filled, open('/proc/self/status').read().split('VmHWM:')[1])"
    )
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output(command, input=pickle.dumps(config), env=ENVIRONMENT)
    filled, kibibytes = map(int, printed.split()[:2])
    assert filled == 100_000
    assert kibibytes * 1024 < 350e6
