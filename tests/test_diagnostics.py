"""What is read from the network and from evaluation, against torch and sums done by hand."""

import numpy as np
import pytest
import torch
from support import trained, training_of


@pytest.mark.parametrize("learner", ["fused", "torch"])
def test_readings_of_the_network(learner):
    settings = "steps=400 replay.start=100 optimizer.lr=0.03 env.max_episode_steps=200"
    training = trained(f"{settings} log.diagnostics_every=400 learner={learner}")
    series, module = training.outcome().series, training.agent.learner.module().double()
    seen = training.agent.buffer.observations.view(np.float32).reshape(-1, 2)
    probe = torch.from_numpy(seen[np.arange(128) * 400 // 128]).double()

    with torch.no_grad():
        layers = [module[:depth](probe) for depth in (2, 4)]
        dormant = torch.cat([layer.mean(0) <= 0.025 * layer.mean() for layer in layers])
        sizes = torch.linalg.svdvals(layers[-1])
        norm = torch.nn.utils.parameters_to_vector(module.parameters()).norm()
    rank = next(k for k in range(33) if sizes[:k].sum() >= 0.99 * sizes.sum())
    assert 0 < dormant.sum() < 64
    assert series["diagnostic_dormant_share"] == pytest.approx([dormant.sum().item() / 64])
    assert series["diagnostic_effective_rank"].tolist() == [rank]
    assert series["diagnostic_weight_norm"] == pytest.approx([norm.item()])


def overestimation(overrides, value):
    """Of a network that gives one value everywhere, and makes no update."""
    with training_of(f"{overrides} steps=1 log.evaluate_every=1") as training:
        learner = training.agent.learner
        *_, (bias, _) = (weights := {k: 0 * v for k, v in learner.parameters().items()}).items()
        learner.load(weights | {bias: weights[bias] + value})
        training.advance(1)
    return training.series["evaluation_overestimation"][0]


@pytest.mark.parametrize("excess", [0, 7])
def test_overestimation_is_the_first_q_value_less_the_discounted_return(excess):
    """Stairs pay 1 to 6, and end. The wrapper doubles that for the agent, and so for its Q."""
    stairs = "env=gymnasium env.id=wrappers:Stairs-v0 agent.gamma=0.5"
    exact = sum((1 + step) * 0.5**step for step in range(6))
    assert overestimation(stairs, exact + excess) == excess
    assert overestimation(f"{stairs} env.wrappers=wrappers:doubled", 2 * exact + excess) == excess
    assert overestimation(f"{stairs} env.wrappers=wrappers:Lives", 1 + 2 * 0.5 + excess) == excess


@pytest.mark.parametrize("env", ["env=mountain_car", "env=gymnasium env.id=MountainCar-v0"])
def test_an_exact_q_is_no_overestimate_where_the_episode_is_cut(env):
    """Always pushing left pays -1 for ever, which is worth -100."""
    cut = f"{env} env.max_episode_steps=50"
    assert overestimation(cut, -100) == pytest.approx(0, abs=1e-9)
    assert overestimation(cut, -90) == pytest.approx(10 * (1 - 0.99**50))
    ended = f"{cut} agent.bootstrap_on_truncation=false"
    assert overestimation(ended, -100 * (1 - 0.99**50)) == pytest.approx(0, abs=1e-5)


def test_evaluation_explores_at_its_own_epsilon():
    """Action 1 pays 1, thrice, so random play earns 1.5."""
    chain = "env=gymnasium env.id=toys:Chain-v0 steps=2000 agent.epsilon.end=1"
    logs = "log.evaluate_every=2000 log.evaluation_episodes=2000 log.evaluation_epsilon=0.5"
    returns = trained(f"{chain} {logs}").outcome().series["evaluation_return"]
    assert returns == pytest.approx([2.25], abs=0.05)
