"""What is read from the network and from evaluation, against torch and sums done by hand."""

import numpy as np
import pytest
import torch
from support import trained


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


def test_overestimation_is_the_first_q_value_less_the_discounted_return():
    """An untrained agent never reaches the flag, so it is paid -1 on each of 50 steps."""
    training = trained("steps=50 env.max_episode_steps=50 log.evaluate_every=50")
    learner = training.agent.learner
    with torch.no_grad():
        values = learner.module()(torch.tensor([[-0.6, 0.0], [-0.4, 0.0]])).amax(1).numpy()
    (excess,) = training.outcome().series["evaluation_overestimation"]
    assert values.min() < excess - (1 - 0.99**50) / 0.01 < values.max()


def test_evaluation_explores_at_its_own_epsilon():
    """Action 1 pays 1, thrice, so random play earns 1.5."""
    chain = "env=gymnasium env.id=toys:Chain-v0 steps=2000 agent.epsilon.end=1"
    logs = "log.evaluate_every=2000 log.evaluation_episodes=2000 log.evaluation_epsilon=0.5"
    returns = trained(f"{chain} {logs}").outcome().series["evaluation_return"]
    assert returns == pytest.approx([2.25], abs=0.05)
