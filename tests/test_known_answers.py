"""Learned Q values on problems small enough to solve by hand."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from support import trained

from replay_study.training.learner import Query

CHAIN = (
    "env=gymnasium env.id=toys:Chain-v0 agent.gamma=0.5 agent.epsilon.end=1 steps=4000 "
    "replay.start=100 target.period=50 optimizer.lr=0.003 optimizer.schedule=cosine"
)
ENDLESS = "env.kwargs.ends=false env.max_episode_steps=3"
EPISODIC = [[0.75, 1.75], [0.5, 1.5], [0, 1]]


def answers(overrides):
    """The trained agent's Q values and raw outputs, by state and action."""
    latest = {text.partition("=")[0]: text for text in f"{CHAIN} {overrides}".split()}
    agent = trained(" ".join(latest.values())).agent
    states = np.eye(3).astype(agent.buffer.encoding.dtype)
    query = Query(states.ravel().view(np.uint8), 3, agent.learner)
    query.slots[:] = range(3)
    assert agent.objective.evaluate(query, False)
    return query.values.reshape(3, 2), query.outputs.reshape(3, 2, -1)


def q_values(overrides):
    return answers(overrides)[0]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", EPISODIC),
        ("agent=double_dqn agent.loss=huber", EPISODIC),
        ("replay=prioritized", EPISODIC),
        ("agent.loss=examples.losses:squared_error tau=0.5", EPISODIC),
        ("agent.noisy=true tau=4", EPISODIC),
        ("agent=hl_gauss agent.support=[-1,3] agent.atoms=41", EPISODIC),
        ("agent.dueling=true agent.norm=layer", EPISODIC),
        ("replay=combined optimizer=rmsprop", EPISODIC),
        ("learner=torch tau=0.5", EPISODIC),
        ("env.kwargs.also_truncates=true", EPISODIC),
        (ENDLESS, [[1, 2]] * 3),
        (f"{ENDLESS} agent.bootstrap_on_truncation=false", EPISODIC),
    ],
)
def test_learned_values(overrides, expected):
    np.testing.assert_allclose(q_values(overrides), expected, atol=0.01)


def test_a_cut_episode_bootstraps_from_its_true_last_state():
    """State 2 is seen only as an episode is cut, so its value is whatever the network holds."""
    values = q_values("env.max_episode_steps=2")
    np.testing.assert_allclose(values[1], np.array([0, 1]) + 0.5 * values[2].max(), atol=0.01)
    assert abs(values[2].max() - values[0].max()) > 0.1


PENG = "agent.loss=examples.recent_losses:peng agent.loss_kwargs.decay=1 replay.sequence_length=3"


@pytest.mark.parametrize("overrides", ["agent.n_step=3", PENG])
def test_n_step_returns_learn_the_behaviour_policys_rewards(overrides):
    """Within the n steps actions are random, and so pay a half each."""
    expected = [[0.375, 1.375], [0.25, 1.25], [0, 1]]
    np.testing.assert_allclose(q_values(overrides), expected, atol=0.05)


COIN = "env.id=ideas:Gamble-v0 steps=12000 replay.capacity=12000 replay.batch_size=128"


@pytest.mark.parametrize("options", ["", "agent.double=true agent.dueling=true"])
def test_c51_learns_the_distribution_of_returns(options):
    """Action 1 pays 0 or 4 and action 0 nothing, thrice: the best return is 0 to 7, evenly."""
    _, logits = answers(f"{COIN} agent=c51 agent.atoms=9 agent.support=[0,8] {options}")
    masses = softmax(logits[..., :9], axis=-1)
    np.testing.assert_allclose(masses[0, 1], [1 / 8] * 8 + [0], atol=0.03)
    np.testing.assert_allclose(masses[0, 0], [1 / 4] * 4 + [0] * 5, atol=0.03)
    np.testing.assert_allclose(masses[2, 0], [1] + [0] * 8, atol=0.01)


def test_qr_dqn_learns_the_quantiles_of_returns():
    """With κ = 1, a level p below a half settles p / (1 - p) above the low payment."""
    values, quantiles = answers(f"{COIN} agent=qr_dqn agent.atoms=4")
    expected = [1 / 7, 3 / 5, 4 - 3 / 5, 4 - 1 / 7]
    np.testing.assert_allclose(quantiles[2, 1, :4], expected, atol=0.12)
    np.testing.assert_allclose(values[:, 1], [3.5, 3, 2], atol=0.12)


def test_munchausen_learns_its_soft_values():
    alpha, temperature, expected = 0.5, 0.4, np.zeros((3, 2))
    for _ in range(200):
        soft = temperature * logsumexp(expected / temperature, axis=1)
        bonus = alpha * np.clip(expected - soft[:, None], -1, 0)
        expected = [0, 1] + bonus + 0.5 * np.append(soft[1:], 0)[:, None]
    settings = f"agent.munchausen.alpha={alpha} agent.munchausen.temperature={temperature}"
    np.testing.assert_allclose(q_values(f"agent=munchausen {settings}"), expected, atol=0.01)
    assert np.abs(expected - EPISODIC).max() > 0.4
