"""Compiled environments against Gymnasium, and Gymnasium's own through the loop."""

import re

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from support import command, config_of, trained
from toys import SameStarts

import replay_study
from replay_study import UsageError
from replay_study.messages.errors import ContractError
from replay_study.training.environments import make_environment
from replay_study.training.randomness import Random

NAMES = {"mountain_car": "MountainCar-v0", "cart_pole": "CartPole-v1", "acrobot": "Acrobot-v1"}


def compiled_environment(name, seed=0):
    return make_environment(config_of(f"env={name}"), Random(seed, "episodes"))


def pumping_action(name, observation, rng):
    """Swings higher and higher, so that the walls, the goal and the speed limits are all met."""
    if name == "cart_pole" or rng.random() < 0.2:
        return int(rng.integers(2))
    return 2 * int(observation[-1] > 0)


@pytest.mark.parametrize("name", NAMES)
def test_each_step_matches_gymnasium(name):
    ours, theirs, rng = (
        compiled_environment(name),
        SameStarts(NAMES[name], 0),
        np.random.default_rng(0),
    )
    assert ours.actions == theirs.action_space.n
    assert ours.registered_limit == gymnasium.spec(NAMES[name]).max_episode_steps
    tolerance = 1e-6 if name == "acrobot" else 0
    for _ in range(15):
        ours.reset()
        observation, terminated = theirs.reset()[0], False
        while not terminated:
            np.testing.assert_allclose(ours.observation, observation, atol=tolerance, rtol=0)
            if name == "acrobot":  # It is chaotic, so each step starts from the same state.
                ours.state[:] = theirs.env.state
            action = pumping_action(name, observation, rng)
            observation, reward, terminated, _, _ = theirs.step(action)
            assert (ours.step(action), ours.terminated) == (reward, terminated)
            if name == "acrobot":
                np.testing.assert_allclose(ours.state, theirs.env.state, atol=1e-12, rtol=0)
        np.testing.assert_allclose(ours.observation, observation, atol=tolerance, rtol=0)


def test_acrobot_wraps_and_limits_as_gymnasium_does():
    ours, theirs = compiled_environment("acrobot"), gymnasium.make("Acrobot-v1").unwrapped
    for state in np.random.default_rng(0).uniform(-1, 1, (300, 4)) * [3.14, 3.14, 12.5, 28]:
        ours.state[:] = theirs.state = state
        ours.step(2), theirs.step(2)
        np.testing.assert_allclose(ours.state, theirs.state, atol=1e-9, rtol=0)


def wrapped(name):
    config = config_of(f"env={name} env.wrappers=gymnasium:Wrapper")
    return make_environment(config, Random(0, "episodes")).env


WORDS = {
    "kinematics_integrator": "semi-implicit euler",
    "book_or_nips": "nips",
    "AVAIL_TORQUE": [-2.0, 0.25, 1.5],
    "goal_velocity": 0.02,
    "torque_noise_max": 0.0,  # Its draws are our own.
}
NOT_PHYSICS = re.compile("screen_|SCREEN_|isopen|actions_num|LINK_LENGTH_2")


@pytest.mark.parametrize("name", NAMES)
def test_the_physics_are_gymnasiums_attributes(name):
    ours, theirs = wrapped(name).unwrapped, gymnasium.make(NAMES[name]).unwrapped
    values = {key: getattr(theirs, key) for key in set(dir(theirs)) - set(dir(gymnasium.Env))}
    plain = {key for key, value in values.items() if isinstance(value, int | float | str | list)}
    assert set(ours.physics) == {k for k in plain if k[0] != "_" and not NOT_PHYSICS.match(k)}
    for key in ours.physics:
        np.testing.assert_array_equal(getattr(ours, key), values[key])


@pytest.mark.parametrize("name", NAMES)
@given(st.data())
def test_any_physics_set_through_unwrapped_act_as_in_gymnasium(name, data):
    ours, theirs = wrapped(name), gymnasium.make(NAMES[name]).unwrapped
    changed = data.draw(st.sets(st.sampled_from(list(ours.unwrapped.physics)), min_size=1))
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    for key in sorted(changed):
        value = WORDS[key] if key in WORDS else getattr(theirs, key) * rng.uniform(0.6, 1.4)
        for env in (ours.unwrapped, theirs):
            setattr(env, key, value)
    if "masscart" in changed:
        ours.unwrapped.total_mass = theirs.total_mass = theirs.masscart + theirs.masspole
    observation, _ = ours.reset()
    theirs.reset()
    theirs.state, tolerance = ours.unwrapped.state, 1e-9 if name == "acrobot" else 0
    for _ in range(200):
        ours.unwrapped.state = theirs.state
        action = pumping_action(name, observation, rng)
        (observation, *outcome), (_, *expected) = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(ours.unwrapped.state, theirs.state, atol=tolerance, rtol=0)
        assert outcome == expected
        if outcome[1]:
            break


def test_state_can_be_kept_and_edited_in_place_as_in_gymnasium():
    env = wrapped("mountain_car")
    env.reset()
    before = env.unwrapped.state
    before[0] = 0.49
    before[1] = 0.07
    assert env.step(2)[2]
    assert before.tolist() == [0.49, 0.07]


def test_acrobots_noise_is_gymnasiums_and_moves_no_start():
    ours, theirs, quiet = wrapped("acrobot"), gymnasium.make("Acrobot-v1"), wrapped("acrobot")
    spins = []
    for env in (ours, theirs):
        env.unwrapped.torque_noise_max = 0.5
        env.reset(seed=0)
        spins.append([])
        for _ in range(2000):
            env.unwrapped.state = np.zeros(4)
            spins[-1].append(env.unwrapped.step(1)[0][5])
    assert ks_2samp(*spins).pvalue > 0.001
    quiet.reset()
    np.testing.assert_array_equal(ours.reset()[0], quiet.reset()[0])


def test_kwargs_give_what_gymnasiums_constructor_would_derive(tmp_path):
    grid = ["env=cart_pole", "steps=1500", "workers=1", "log.evaluate_every=1500"]
    command(tmp_path, *grid, "env.kwargs={},{length:2,masscart:3}", "study=s")
    runs = replay_study.load("multirun/s").runs.dropna(subset="env.kwargs.length")
    attributes = "{length:2,masscart:3,total_mass:3.1,polemass_length:0.2}"
    by_hand = f"env.wrappers=[{{name:wrappers:with_physics,kwargs:{attributes}}}]"
    expected, plain = (trained(" ".join([*grid, extra])).outcome() for extra in (by_hand, ""))
    assert list(runs["performance"]) == [expected.performance] != [plain.performance]

    env = wrapped("cart_pole env.kwargs={x_threshold:1,total_mass:7}")
    assert (env.observation_space.high[0], env.unwrapped.total_mass) == (2, 7)


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("acrobot", "gravity:1", "gravity would have no effect; it takes dt, LINK_LENGTH_1, "),
        ("acrobot", "LINK_LENGTH_2:2", "LINK_LENGTH_2 would have no effect"),
        ("acrobot", "book_or_nips:film", "book_or_nips='film': should be 'book' or 'nips'"),
        ("cart_pole", "lenght:2", "lenght would have no effect"),
        ("cart_pole", "length:0", "length=0: should be greater than 0"),
        ("cart_pole", "masscart:2,total_mass:1.1", "masscart acts only through total_mass"),
        ("mountain_car", "force:[1]", "force=[1]: should be a valid number"),
        ("mountain_car", "force:true", "force=True: should be a number"),
    ],
)
def test_physics_that_cannot_act_are_refused(name, attributes, message):
    wrapper = f"{{name:wrappers:with_physics,kwargs:{{{attributes}}}}}"
    for setting in (f"env.kwargs={{{attributes}}}", f"env.wrappers=[{wrapper}]"):
        with pytest.raises(UsageError, match=re.escape(message)):
            config_of(f"env={name} {setting}")


def test_a_reset_with_options_is_refused():
    with pytest.raises(ContractError, match=r"set unwrapped\.state"):
        wrapped("cart_pole").reset(options={"low": -0.2})


def test_physics_that_blow_up_fail_the_run_and_do_not_hang_it():
    with pytest.raises((ContractError, UsageError), match="the observation has nan"):
        trained("env=acrobot env.kwargs.dt=1e30 steps=50")


@pytest.mark.parametrize("name", NAMES)
def test_starts_are_spread_as_in_gymnasium(name):
    ours, theirs = compiled_environment(name), gymnasium.make(NAMES[name])
    mine = np.array([(ours.reset(), ours.observation.copy())[1] for _ in range(2000)])
    expected = np.array([theirs.reset(seed=seed)[0] for seed in range(2000)])
    quantiles = [
        np.quantile(starts, [0, 0.25, 0.5, 0.75, 1], axis=0) for starts in (mine, expected)
    ]
    np.testing.assert_allclose(*quantiles, atol=0.01)


@pytest.mark.parametrize("name", NAMES)
def test_a_run_through_gymnasium_equals_the_compiled_one(name):
    shared = "steps=3000 env.max_episode_steps=300"
    stepped = f"env=gymnasium env.id=toys:SameStarts-v0 env.kwargs.name={NAMES[name]}"
    ours, theirs = trained(f"env={name} {shared}"), trained(f"{stepped} {shared}")
    np.testing.assert_equal(ours.outcome().series, theirs.outcome().series)
    # Gymnasium takes the sines of Acrobot's first observation in float32, and we in float64.
    tolerance = 1e-4 if name == "acrobot" else 0
    np.testing.assert_allclose(
        ours.agent.learner.online, theirs.agent.learner.online, atol=tolerance, rtol=0
    )


@pytest.mark.parametrize("kind", ["box", "scalar", "image", "dict", "tuple"])
def test_any_space_is_flattened_as_gymnasium_does(kind):
    overrides = f"env=gymnasium env.id=toys:Spaces-v0 env.kwargs.kind={kind} replay.start=5"
    training = trained(f"{overrides} steps=20 env.max_episode_steps=20")
    env = training.loop.env.env.unwrapped
    shown = np.float32(
        [gymnasium.spaces.flatten(env.observation_space, seen) for seen in env.shown]
    )
    buffer = training.agent.buffer
    stored = buffer.encoding.read(buffer.next_observations, np.arange(20)).reshape(20, -1)
    np.testing.assert_array_equal(stored, shown[1:])
    assert (training.config.learner, training.outcome().updates) == ("fused", 15)


def test_images_keep_their_shape_and_dtype_for_your_own_network():
    training = trained(
        "env=gymnasium env.id=toys:Spaces-v0 env.kwargs.kind=image "
        "agent.network=toys:noisy_network "
        "steps=20 env.max_episode_steps=20 replay.start=5 replay.capacity=20"
    )
    shown = np.array(training.loop.env.env.unwrapped.shown[:20])
    assert training.loop.env.observation.shape == (5, 5, 3)
    assert training.agent.buffer.observations.tobytes() == shown.tobytes()


def test_an_environment_that_we_did_not_write_is_learned():
    """A random policy keeps the pole up for about 22 steps."""
    overrides = "env=gymnasium env.id=CartPole-v1 steps=10000 tau=4 target.period=32"
    assert (
        np.mean([trained(overrides, seed).outcome().final_performance for seed in range(3)]) > 100
    )
