"""Learned Q values on problems small enough to solve by hand."""

import numpy as np
import pytest
from support import trained

from replay_study.training.learner import Query

CHAIN = (
    "env=gymnasium env.id=toys:Chain-v0 agent.gamma=0.5 agent.epsilon.end=1 steps=4000 "
    "replay.start=100 target.period=50 optimizer.lr=0.003 optimizer.schedule=cosine"
)
ENDLESS = "env.kwargs.ends=false env.max_episode_steps=3"
EPISODIC = [[0.75, 1.75], [0.5, 1.5], [0, 1]]


def q_values(overrides):
    query = Query(np.eye(3, dtype=np.float32).ravel().view(np.uint8), 3, 2)
    query.slots[:] = range(3)
    assert trained(f"{CHAIN} {overrides}").agent.learner.evaluate(query, False)
    return query.values.reshape(3, 2)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", EPISODIC),
        ("agent=double_dqn agent.loss=huber", EPISODIC),
        ("replay=prioritized", EPISODIC),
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


def test_n_step_returns_learn_the_behaviour_policys_rewards():
    """Within the n steps actions are random, and so pay a half each."""
    expected = [[0.375, 1.375], [0.25, 1.25], [0, 1]]
    np.testing.assert_allclose(q_values("agent.n_step=3"), expected, atol=0.05)
