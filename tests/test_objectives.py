"""Each objective against autograd, on a version of a few lines that shares nothing with it."""

from types import SimpleNamespace

import ideas
import numpy as np
import pytest
import torch
from rig import Rig, assert_alike
from scipy import stats
from support import config_of

from examples import losses

ATOMS = torch.linspace(-4, 6, 21)  # Half a reward apart, so that many land exactly on another.


def taken(outputs, actions):
    return outputs[torch.arange(len(outputs)), actions]


def following(batch, mean):
    chooser = batch.next_q if batch.is_double else batch.next_target_q
    return taken(batch.next_target_q, mean(chooser).argmax(1))


def huber(batch):
    target = batch.reward + batch.discount * following(batch, lambda q: q)
    return torch.nn.functional.huber_loss(taken(batch.q, batch.action), target, reduction="none")


def munchausen(batch, alpha=0.9, temperature=0.5):
    bonus = temperature * taken((batch.target_q / temperature).log_softmax(1), batch.action)
    soft = temperature * (batch.next_target_q / temperature).logsumexp(1)
    target = batch.reward + alpha * bonus.clip(-1, 0) + batch.discount * soft
    return (taken(batch.q, batch.action) - target) ** 2


def c51(batch):
    masses = following(batch, lambda logits: logits.softmax(2) @ ATOMS).softmax(1)
    moved = (batch.reward[:, None] + batch.discount[:, None] * ATOMS).clip(-4, 6)
    shares = (1 - (moved[:, :, None] - ATOMS).abs() / 0.5).clip(min=0)
    target = (masses[:, :, None] * shares).sum(1)
    return -(target * taken(batch.q, batch.action).log_softmax(1)).sum(1)


def qr_dqn(batch):
    target = batch.reward[:, None] + batch.discount[:, None] * following(batch, lambda q: q.mean(2))
    errors = target[:, None, :] - taken(batch.q, batch.action)[:, :, None]
    levels = (torch.arange(21) + 0.5)[:, None] / 21
    sizes = torch.where(errors.abs() < 1, errors**2 / 2, errors.abs() - 0.5)
    return ((levels - (errors < 0).float()).abs() * sizes).mean(2).sum(1)


C51 = "agent=c51 agent.atoms=21 agent.support=[-4,6] env=gymnasium env.id=toys:Chain-v0"


def hl_gauss(batch):
    value = following(batch, lambda logits: logits.softmax(2) @ ATOMS).softmax(1) @ ATOMS
    law = stats.norm((batch.reward + batch.discount * value).clip(-4, 6)[:, None], 0.75 * 0.5)
    masses = torch.tensor(law.cdf(ATOMS + 0.25) - law.cdf(ATOMS - 0.25))
    masses /= masses.sum(1, keepdim=True)
    return -(masses * taken(batch.q, batch.action).log_softmax(1)).sum(1)


CASES = {
    "agent.loss=mse": losses.squared_error,
    "agent=double_dqn agent.loss=huber": huber,
    "agent=munchausen agent.munchausen.temperature=0.5 agent.n_step=3": munchausen,
    C51: c51,
    f"{C51} agent.gamma=1 agent.double=true agent.dueling=true": c51,
    C51.replace("c51", "hl_gauss"): hl_gauss,
    "agent=qr_dqn agent.atoms=21 agent.n_step=3": qr_dqn,
    "agent=qr_dqn agent.atoms=21 agent.double=true agent.dueling=true": qr_dqn,
    "agent.loss=ideas:reads_everything": ideas.reads_everything,
    "agent.loss=ideas:reads_everything_by_row replay.batch_growth=2": ideas.reads_everything_by_row,
}


@pytest.mark.parametrize(
    ("size", "learner", "network"),
    [(9, "torch", ""), (70, "fused", ""), (9, "torch", "agent.activation=elu")],
)
@pytest.mark.parametrize(("overrides", "oracle"), CASES.items(), ids=list(CASES))
def test_the_gradient_is_autograds(overrides, oracle, size, learner, network):
    """With ELU, a built-in agent's loss is the one in PyTorch."""
    config = config_of(f"{overrides} replay.batch_size={size} {network}")
    rig = Rig(config, learner, (4,), 3)
    rig.learner.measures_gradient = True
    target = rig.learner.module().requires_grad_(False)
    for _ in range(3):  # The later batches meet targets that were kept.
        rig.jolt()
        rig.draw()
        online, slots = rig.learner.module(), rig.batch.slots
        online.zero_grad()
        before = torch.from_numpy(rig.seen[0, slots])
        after = torch.from_numpy(rig.buffer.next_observations.view("f4").reshape(-1, 4)[slots])
        shape = (-1, 3, 21) if config.agent.atoms else (-1, 3)
        batch = SimpleNamespace(
            q=online(before).reshape(shape),
            target_q=target(before).reshape(shape),
            next_q=online(after).detach().reshape(shape),
            next_target_q=target(after).reshape(shape),
            action=torch.from_numpy(rig.buffer.actions[slots]).long(),
            reward=torch.from_numpy(rig.buffer.rewards[slots]),
            discount=torch.from_numpy(rig.buffer.discounts[slots]),
            is_double="double" in overrides,
        )
        expected = oracle(batch)
        (expected * torch.from_numpy(rig.batch.weights)).mean().backward()
        assert_alike(rig.gradient(), {k: p.grad.numpy() for k, p in online.named_parameters()})

        rig.objective.explain(rig.batch)
        np.testing.assert_allclose(rig.batch.losses, expected.detach(), rtol=1e-4, atol=1e-5)
        values = rig.values().reshape(-1, 3)
        np.testing.assert_allclose(rig.batch.values, taken(values, batch.action), atol=1e-5)
        if "huber" not in overrides:
            priorities = np.abs(rig.batch.errors) ** (1 if config.agent.atoms else 2)
            np.testing.assert_allclose(priorities, expected.detach(), rtol=1e-4, atol=1e-5)
