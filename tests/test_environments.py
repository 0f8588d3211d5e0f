"""Compiled environments against Gymnasium, and Gymnasium's own through the loop."""

import gymnasium
import numpy as np
import pytest
from support import config_of, trained
from toys import SameStarts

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
    wrapped = f"env=gymnasium env.id=toys:SameStarts-v0 env.kwargs.name={NAMES[name]}"
    ours, theirs = trained(f"env={name} {shared}"), trained(f"{wrapped} {shared}")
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
