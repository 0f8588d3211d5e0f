"""The loop against the naive DQN, and against counts and scores worked out by hand."""

import math
import random
import weakref
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_dqn import NaiveDqn
from support import config_of, trained, training_of

SMALL = "agent.hidden=[20,9] replay.start=20 replay.batch_size=6 env.max_episode_steps=17"
OPTIONS = [
    ["steps=90", "episodes=6"],
    ["env=cart_pole", "env=mountain_car"],
    ["tau=1", "tau=2", "tau=1.5"],
    ["agent=dqn", "agent=double_dqn"],
    ["agent.loss=mse", "agent.loss=huber"],
    ["agent.n_step=1", "agent.n_step=4"],
    ["agent.gamma=0.99", "agent.gamma=0.5 agent.bootstrap_on_truncation=false"],
    [
        "agent.epsilon.decay=0.95",
        "agent.epsilon.schedule=linear agent.epsilon.steps=40",
        "agent.epsilon.schedule=exponential agent.epsilon.steps=20",
        "agent.epsilon.schedule=linear agent.epsilon.share=0.5",
        "agent.exploration=softmax agent.temperature=0.1",
    ],
    [
        "",
        "agent.reset.period=30 agent.reset.shrink=0.6",
        "agent.reset.period=25 agent.reset.unit=update agent.reset.layers=2 agent.reset.shrink=0",
    ],
    [
        "",
        *(
            f"agent.redo.period=13 agent.redo.threshold=0.3 agent.redo.unit={unit}"
            for unit in ("step", "update")
        ),
    ],
    ["", "optimizer.weight_decay=3"],
    ["replay=uniform", "replay=combined", "replay=prioritized"],
    ["replay.capacity=3", "replay.capacity=25", "replay.capacity=200"],
    ["", "replay.batch_growth=3"],
    [
        "optimizer=adam",
        "optimizer.amsgrad=true",
        "optimizer=rmsprop",
        "optimizer=sgd",
        "optimizer=sgd optimizer.momentum=0.9",
    ],
    ["", "optimizer.schedule=cosine"],
    ["", "optimizer.max_grad_norm=0.3"],
    [
        "target.period=7",
        "target.period=7 target.unit=update",
        "target.period=2 target.unit=episode",
        "target=burst target.period=7",
        "target.period=3 replay.train_every=8",
        *(
            f"target=soft target.rate=0.3 target.unit={unit}"
            for unit in ("update", "step", "episode")
        ),
    ],
]


def combination(case):
    """Each option's choices come in turn, in an order of its own, so that all are covered."""
    orders = [
        random.Random(i).sample(choices * 14, 14 * len(choices))
        for i, choices in enumerate(OPTIONS)
    ]
    return [order[case] for order in orders]


CASES = [" ".join([SMALL, *combination(case)]) for case in range(28)]


def test_the_combinations_cover_every_choice():
    for i, choices in enumerate(OPTIONS):
        assert {combination(case)[i] for case in range(len(CASES))} == set(choices)


@pytest.mark.parametrize(("seed", "overrides"), list(enumerate(CASES)), ids=range(len(CASES)))
def test_both_learners_follow_the_naive_dqn(seed, overrides):
    naive = NaiveDqn(config_of(overrides), seed).run()
    assert naive.recycled or "redo" not in overrides
    for learner in ("fused", "torch"):
        training = trained(f"{overrides} learner={learner}", seed)
        outcome = training.outcome()
        assert outcome.series["episode_return"].tolist() == naive.returns
        assert (outcome.updates, outcome.samples) == (naive.updates, naive.samples)
        for name, array in training.agent.learner.parameters().items():
            np.testing.assert_allclose(array, naive.online.state_dict()[name], atol=2e-5, rtol=0)


@pytest.mark.parametrize("learner", ["fused", "torch"])
@pytest.mark.parametrize("loss", ["mse", "huber"])
def test_diagnostics_are_the_naive_dqns_means(learner, loss):
    overrides = f"{SMALL} env=cart_pole steps=120 tau=2 replay.capacity=50 agent.loss={loss}"
    replayed = pd.DataFrame(NaiveDqn(config_of(overrides), 0).run().replayed)
    expected = replayed.groupby((replayed[0] - 1) // 40).mean()[:3]
    series = trained(f"{overrides} learner={learner} log.diagnostics_every=40").outcome().series
    assert series["diagnostic_step"].tolist() == [40, 80, 120]
    for column, name in enumerate(["td_loss", "mean_q", "sample_age", "gradient_norm"], 1):
        np.testing.assert_allclose(series[f"diagnostic_{name}"], expected[column], rtol=1e-3)


@given(st.sampled_from(["0.1", "0.25", "1/3", "0.7", "1", "2.5", "4"]), st.integers(0, 300))
def test_updates_are_exact_after_every_step(tau, start):
    with training_of(f"tau={tau} replay.start={start}") as training:
        for step in range(1, 400):
            training.advance(1)
            assert training.agent.updates == max(math.floor(Fraction(tau) * (step - start)), 0)


@pytest.mark.parametrize(
    ("rule", "refreshes"),
    [
        ("target=hard", 7),  # Steps 1152, 1280, ..., 1920.
        ("target=burst", 7 * 4),
        ("target.unit=update", 976 * 4 // 128),
        ("target=soft", 976),
        ("target=soft target.unit=update", 976 * 4),
        ("target=soft target.unit=episode", 20),  # Steps 1050, 1100, ..., 2000.
    ],
)
def test_refreshes_are_exact(rule, refreshes):
    outcome = trained(f"tau=4 steps=2000 env.max_episode_steps=50 {rule}").outcome()
    assert (outcome.updates, outcome.refreshes) == (976 * 4, refreshes)


def test_the_target_rules_agree_at_tau_1_only():
    def weights(overrides):
        return trained(f"steps=3000 {overrides}").agent.learner.online.tobytes()

    assert weights("target=hard") == weights("target=burst") == weights("target.unit=update")
    assert weights("tau=2 target=hard") != weights("tau=2 target=burst")


def test_performance_scores_each_step_of_the_budget_with_its_whole_episode():
    outcome = trained("env=cart_pole steps=3000").outcome()
    lengths, returns = outcome.series["episode_length"], outcome.series["episode_return"]
    assert lengths[:-1].sum() < 3000 < lengths.sum()
    assert outcome.updates == lengths.sum() - 1024
    by_step = np.repeat(returns, lengths)[:3000]
    assert outcome.performance == pytest.approx(by_step.mean())
    assert outcome.final_performance == pytest.approx(by_step[-300:].mean())


def test_performance_under_an_episode_budget_is_the_mean_return():
    outcome = trained(
        "env=cart_pole episodes=2500 tau=0.001"
    ).outcome()  # More than one log's worth.
    returns = outcome.series["episode_return"]
    assert len(returns) == 2500
    assert outcome.performance == pytest.approx(returns.mean())
    assert outcome.final_performance == pytest.approx(returns[-250:].mean())


def test_seeds_are_paired():
    def weights_and_starts(overrides, seed):
        with training_of(
            f"env=cart_pole episodes=60 replay.start=50 {overrides}", seed
        ) as training:
            weights = training.agent.learner.online.tolist()
            training.advance(10**9)
        firsts = np.cumsum([0, *training.outcome().series["episode_length"][:-1]])
        return weights, training.agent.buffer.observations.reshape(-1, 16)[firsts].tolist()

    plain = weights_and_starts("replay.capacity=40000", 3)
    assert plain == weights_and_starts("replay.capacity=50000 tau=4 replay=prioritized", 3)
    other = weights_and_starts("replay.capacity=40000", 4)
    assert plain[0] != other[0]
    assert plain[1] != other[1]


@pytest.mark.parametrize(
    "learner", ["learner=fused", "learner=torch", "agent.network=toys:noisy_network"]
)
def test_logging_and_pauses_never_change_a_result(learner):
    overrides = f"env=cart_pole steps=300 replay.start=100 agent.reset.period=170 {learner}"
    logs = "log.diagnostics_every=70 log.evaluate_every=110 log.save_network=true"
    plain = trained(overrides)
    with training_of(f"{overrides} {logs}") as logged:
        while not logged.loop.finished:
            logged.advance(7)
    np.testing.assert_equal(logged.agent.learner.parameters(), plain.agent.learner.parameters())
    assert logged.outcome().performance == plain.outcome().performance
    assert logged.outcome().series["evaluation_step"].tolist() == [110, 220]


def test_a_finished_run_frees_its_buffer_at_once():
    training = trained("steps=10 log.diagnostics_every=5 log.evaluate_every=5")
    observations = weakref.ref(training.agent.buffer.observations)
    del training
    assert observations() is None


def test_evaluation_is_greedy_on_fixed_starts():
    series = trained("env=cart_pole steps=900 log.evaluate_every=300").outcome().series
    assert len(set(series["evaluation_return"])) == 1  # Nothing is learned before step 1,025.
    chain = "env=gymnasium env.id=toys:Chain-v0 steps=2000 agent.epsilon.end=1"
    assert trained(f"{chain} log.evaluate_every=2000").outcome().series["evaluation_return"] == [3]


@pytest.mark.parametrize("learner", ["fused", "torch"])
def test_a_diverged_run_stops_learning_and_plays_on_with_the_first_action(learner):
    greedy = "agent.epsilon.start=0 agent.epsilon.end=0"
    training = trained(
        f"env=cart_pole steps=2000 optimizer=sgd optimizer.lr=1e4 {greedy} learner={learner}"
    )
    outcome = training.outcome()
    assert outcome.status == "diverged"
    assert 1025 < outcome.diverged_at < 1040
    assert outcome.updates == outcome.diverged_at - 1025
    assert outcome.series["episode_length"].sum() >= 2000
    assert math.isfinite(outcome.performance)
    assert not training.agent.buffer.actions[outcome.diverged_at :].any()
