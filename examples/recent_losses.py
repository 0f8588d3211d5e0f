"""Losses that read more than Q values: features, parameters, other heads, and sequences."""

import math
from typing import Any

import torch
from torch import Tensor

from replay_study.ideas.losses import taken


def _error(batch: Any, q: Tensor, following: Tensor) -> Tensor:
    return taken(q, batch.action) - (batch.reward + batch.discount * following)


def mellowmax(batch: Any, omega: float = 5.0) -> Tensor:
    """Asadi and Littman (2017): a soft maximum that is still a contraction."""
    values = omega * batch.next_target_q
    following = (values.logsumexp(1) - math.log(values.shape[1])) / omega
    return _error(batch, batch.q, following) ** 2


def regenerative(batch: Any, weight: float = 1e-3) -> Tensor:
    """Kumar et al. (2023): decay towards the first weights, and not towards zero."""
    pairs = zip(batch.network.parameters(), batch.first_network.parameters(), strict=True)
    distance = sum((now - first).square().sum() for now, first in pairs)
    return _error(batch, batch.q, batch.next_target_q.amax(1)) ** 2 + weight / 2 * distance


def dr3(batch: Any, weight: float = 1e-3) -> Tensor:
    """Kumar et al. (2022): keep the features of successive states apart."""
    body, head = batch.network[:-1], batch.network[-1]
    features = body(batch.observation)
    overlap = (features * body(batch.next_observation)).sum(1)
    return _error(batch, head(features), batch.next_target_q.amax(1)) ** 2 + weight * overlap


def cross_q(batch: Any) -> Tensor:
    """Bhatt et al. (2024): both observations share one pass, and so its batch statistics."""
    both = batch.network(torch.cat([batch.observation, batch.next_observation]))
    q, next_q = both.chunk(2)
    return _error(batch, q, next_q.detach().amax(1)) ** 2


def maxmin(batch: Any) -> Tensor:
    """For `examples.networks:Committee`, each of whose members learns the same target."""
    target = batch.reward + batch.discount * batch.next_target_q.amax(1)
    opinions = taken(batch.network.opinions(batch.observation), batch.action)
    return (opinions - target[:, None]).square().mean(1)


def peng(batch: Any, decay: float = 0.8) -> Tensor:
    """Peng's Q(λ), as a sum of TD errors along the sequence."""
    steps = batch.sequence
    values = batch.target_network(steps.next_observation.flatten(0, 1)).amax(1)
    values = values.view_as(steps.reward)
    backups = steps.reward + steps.discount * values
    traces = (decay * steps.discount[:, :-1]).cumprod(1) * steps.is_real[:, 1:]
    target = backups[:, 0] + (traces * (backups[:, 1:] - values[:, :-1])).sum(1)
    return (taken(batch.q, batch.action) - target) ** 2


def annealed_steps(batch: Any) -> Tensor:
    """An n-step return whose n falls from the sequence's length to 1 over the budget."""
    steps = batch.sequence
    length = steps.reward.shape[1]
    counts = torch.arange(length) <= (1 - batch.progress) * (length - 1)
    discounts = torch.where(counts, steps.discount, 1).cumprod(1)
    rewards = steps.reward[:, 0] + (discounts[:, :-1] * (counts * steps.reward)[:, 1:]).sum(1)
    last = steps.next_observation[:, (counts.sum() - 1)[None]][:, 0]
    target = rewards + discounts[:, -1] * batch.target_network(last).amax(1)
    return (taken(batch.q, batch.action) - target) ** 2
