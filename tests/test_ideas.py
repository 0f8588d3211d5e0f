"""The built-in ideas and the examples: against torch, against known answers, and resumed."""

from functools import reduce

import numpy as np
import pytest
import torch
from rig import assert_learners_agree
from scipy import stats
from support import config_of, plan_of, resumed, trained, training_of

import replay_study
from examples.muon import orthogonal
from replay_study import UsageError
from replay_study.networks.units import watch_hidden_layers
from replay_study.training.plasticity import Live

SHORT = "env=cart_pole steps=300 replay.start=100"
OWN = "agent.loss=examples.recent_losses:"


@pytest.mark.parametrize(
    "overrides",
    [
        f"{OWN}mellowmax agent.activation=gelu",
        f"{OWN}regenerative agent.loss_kwargs.weight=1 agent.activation=crelu agent.dueling=true",
        f"{OWN}dr3 agent.loss_kwargs.weight=1 agent.activation=silu replay.batch_growth=2.2",
        f"{OWN}cross_q agent.network=examples.networks:batch_normed optimizer=sgd",
        f"{OWN}maxmin agent.network=examples.networks:Committee",
        f"{OWN}peng replay.sequence_length=4 agent.activation=elu",
        f"{OWN}annealed_steps replay.sequence_length=3 agent.activation=leaky_relu",
        "agent=hl_gauss agent.atoms=19 agent.blocks=1 agent.double=true",
        "agent=munchausen agent.hidden=[130,140] agent.blocks=1 replay.batch_size=70",
        "agent=qr_dqn agent.atoms=17 agent.activation=elu agent.n_step=2",
        "optimizer=torch optimizer.id=examples.muon:Muon optimizer.weight_decay=1",
        "optimizer=torch optimizer.id=NAdam optimizer.max_grad_norm=0.1",
        "optimizer=torch optimizer.id=ideas:CountingMomentum",
        "optimizer=torch optimizer.id=RAdam",
    ],
)
def test_an_idea_is_compiled_and_trains_as_it_does_on_torch(overrides):
    config = config_of(overrides)
    assert config.learner == "fused"
    fused, _ = assert_learners_agree(config, (2,), 3)
    if "optimizer.id" in overrides:  # RAdam branches on its step.
        assert fused.learner.optimizer.is_compiled == ("RAdam" not in overrides)


@pytest.mark.parametrize("env", ["cart_pole", "acrobot"])
def test_rounding_before_a_norm_is_not_taken_for_a_fault(env):
    own = f"{OWN}cross_q agent.network=examples.networks:batch_normed"
    assert config_of(f"env={env} {own}").learner == "fused"


def test_the_plan_says_if_an_optimizers_step_stays_in_python(capsys):
    replay_study.run("optimizer=torch optimizer.id=RAdam dry_run=true")
    printed = capsys.readouterr().out
    assert "on the fused learner" in printed
    assert "optimizer's step runs in Python: optimizer.id=RAdam turns a tensor into" in printed


@pytest.mark.parametrize(
    "overrides",
    [
        "agent=rainbow agent.atoms=11",
        f"{OWN}peng replay.sequence_length=4 agent.activation=elu",
        "agent.network=toys:noisy_network optimizer=torch optimizer.id=NAdam target=soft",
        "agent.intervention=examples.interventions:ContinualBackprop agent.intervention_period=9",
    ],
)
def test_a_run_resumes_to_the_same_bits_whatever_it_logs(overrides):
    whole = trained(f"{SHORT} {overrides}").agent.learner.parameters()
    logs = "log.diagnostics_every=70 log.evaluate_every=110"
    np.testing.assert_equal(
        resumed(f"{SHORT} {overrides} {logs}", 170).agent.learner.parameters(), whole
    )


def many_values(training, count):
    greedy = training.agent.policy.greedy
    return np.array([(greedy.action(), greedy.query.values.copy())[1] for _ in range(count)])


def test_a_noisy_layer_has_its_known_mean_and_variance():
    """With no hidden layer, Q is `mean + f(ε) (σ Σ x f(ε') + σ)`, and E f² is √(2/π)."""
    training = trained("steps=1 env.max_episode_steps=1 agent.noisy=true agent.hidden=[]")
    weights, x = training.agent.learner.parameters(), training.loop.env.observation
    values, square = many_values(training, 20_000), (2 / np.pi) ** 0.5
    variance = square * 0.5**2 / 2 * (square * x @ x + 1)
    np.testing.assert_allclose(
        values.mean(0), weights["0.weight"] @ x + weights["0.bias"], atol=0.01
    )
    np.testing.assert_allclose(values.var(0), variance, rtol=0.04)
    assert abs(np.corrcoef(values.T)[0, 1]) < 0.03


def test_each_kind_of_noise_has_its_distribution():
    env = "env=gymnasium env.id=FrozenLake-v1 steps=1 env.max_episode_steps=1"
    training = trained(f"{env} agent.network=habits:Draws learner=fused")
    normal, uniform, exponential, counted = many_values(training, 4000).T
    expected = stats.norm(1, 2), stats.uniform(-1, 4), stats.expon(scale=0.5)
    for drawn, law in zip((normal, uniform, exponential), expected, strict=True):
        assert stats.kstest(drawn, law.cdf).pvalue > 1e-3
    shares = reduce(np.kron, ([1 / 3] * 3, [0.25, 0.75], [0.7, 0.3], [0.5, 0.5]))
    assert stats.chisquare(np.bincount(counted.astype(int)), 4000 * shares).pvalue > 1e-3


@pytest.mark.parametrize("learner", ["fused", "torch"])
def test_running_statistics_are_those_of_the_observations(learner):
    settings = "steps=400 replay.start=399 tau=300 replay.batch_size=64 env.max_episode_steps=400"
    training = trained(f"{settings} agent.network=habits:normalised learner={learner}")
    seen = training.agent.buffer.observations.view(np.float32).reshape(-1, 2)[:400]
    state = training.agent.learner.parameters()
    assert state["0.num_batches_tracked"] == 300
    np.testing.assert_allclose(state["0.running_mean"], seen.mean(0), atol=0.1 * seen.std(0).max())
    np.testing.assert_allclose(state["0.running_var"], seen.var(0), rtol=0.15)


def test_a_sequence_stops_at_an_episodes_end_and_at_the_newest_step():
    settings = f"{OWN}peng replay.sequence_length=4 agent.activation=elu replay.capacity=8"
    with training_of(f"{settings} env.max_episode_steps=5") as training:
        training.advance(11)  # Slots 3 and 4 end one episode, 5 to 1 are the next, and 2 is new.
    slots, is_real = training.agent.buffer.sequences(np.array([3, 5, 7, 2], np.int32))
    assert slots.tolist() == [[3, 4, 4, 4], [5, 6, 7, 0], [7, 0, 1, 1], [2, 2, 2, 2]]
    assert is_real.sum(1).tolist() == [2, 4, 3, 1]


@pytest.mark.parametrize("learner", ["fused", "torch"])
def test_a_return_over_a_sequence_is_the_n_step_return(learner):
    """Also while the newest sequences grow, and their kept targets must be dropped."""
    small = f"{SHORT} replay.capacity=40 env.max_episode_steps=15 target.period=50 optimizer=sgd"
    own = trained(f"{small} agent.loss=ideas:n_steps replay.sequence_length=3 learner={learner}")
    for name, array in trained(f"{small} agent.n_step=3").agent.learner.parameters().items():
        np.testing.assert_allclose(own.agent.learner.parameters()[name], array, atol=1e-5)


def test_with_no_target_network_the_online_one_gives_the_target():
    small = f"{SHORT} tau=2 optimizer=sgd"
    own = trained(f"{small} agent.loss=ideas:own_target").agent.learner.parameters()
    for name, array in trained(f"{small} target=none").agent.learner.parameters().items():
        np.testing.assert_allclose(own[name], array, atol=1e-5)


@pytest.mark.parametrize("learner", ["learner=fused", "learner=torch", "agent.activation=elu"])
def test_an_intervention_changes_the_live_weights_and_their_moments(learner):
    prune = "agent.intervention=examples.interventions:prune agent.intervention_kwargs.share=0.5"
    with training_of(f"{SHORT} {prune} agent.intervention_period=150 {learner}") as training:
        training.advance(150)
        pruned = training.agent.learner.parameters()["2.weight"] == 0
        training.advance(1)
    assert pruned.sum() == 32 * 32 // 4
    # With no moments, Adam's 51st step has one size, unless the gradient is 0.
    moved = np.abs(training.agent.learner.parameters()["2.weight"][pruned])
    size = 1e-3 * 0.1 / (1 - 0.9**51) / (0.001 / (1 - 0.999**51)) ** 0.5
    assert np.median(moved[moved > 0]) == pytest.approx(size, rel=1e-2)
    assert moved.max() < 1.001 * size


def test_an_intervention_that_changes_an_attribute_is_refused_before_the_sweep():
    with pytest.raises(UsageError, match="keep what it changes in a parameter or a buffer"):
        plan_of("agent.intervention=ideas:freeze agent.intervention_unit=update")


def test_continual_backprop_renews_the_least_useful_mature_units():
    own = "agent.intervention=examples.interventions:ContinualBackprop agent.intervention_period=50"
    options = "agent.intervention_kwargs={rate:0.125,maturity:1,decay:0} agent.activation=tanh"
    with training_of(f"steps=999 {own} {options}") as training:
        learner, buffer = training.agent.learner, training.agent.buffer
        before = learner.module()
        training.advance(100)
    features = before[:4](learner.blueprint.observations(buffer.spread(128)))
    utility = features.abs().mean(0) * before[4].weight.abs().sum(0)
    silenced = np.flatnonzero(~learner.parameters()["4.weight"].any(0))
    assert silenced.tolist() == sorted(utility.argsort()[:4].tolist())


@pytest.mark.parametrize("conv", ["", "agent.conv=[[5,2],[4,2]]"])
def test_redo_finds_the_same_units_in_any_module_as_in_a_plain_network(conv):
    image = "env=gymnasium env.id=toys:Spaces-v0 env.kwargs.kind=image env.max_episode_steps=20"
    training = trained(f"{image} steps=20 {conv} agent.norm=layer agent.dueling=true")
    live = Live(training.agent.target, 0, 0, 0.0)
    watched = watch_hidden_layers(live.network, live.observations)
    for found, described in zip(watched, live.hidden_layers, strict=True):
        np.testing.assert_allclose(found.outputs, described.outputs, atol=1e-3)
        np.testing.assert_equal(found[1:], described[1:])


def test_muon_brings_singular_values_near_one():
    matrix = torch.randn(20, 7, generator=torch.Generator().manual_seed(0))
    assert ((torch.linalg.svdvals(orthogonal(matrix)) - 1).abs() < 0.35).all()
