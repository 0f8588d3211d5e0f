"""Each agent's loss. It gives a loss for each row, and the error that priorities follow.

Under an agent with atoms, `batch.q` and its like are rows x actions x atoms.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Losses = tuple[Tensor, Tensor]


def taken(outputs: Tensor, actions: Tensor) -> Tensor:
    return outputs[torch.arange(len(actions)), actions]


def atoms_like(outputs: Tensor, low: float, high: float) -> Tensor:
    """As `torch.linspace` along the last axis, whose rounding would depend on the CPU."""
    count = outputs.shape[-1]
    return low + torch.arange(count, device=outputs.device) * ((high - low) / (count - 1))


def _regression(batch: Any, target: Tensor, is_huber: bool) -> Losses:
    q = taken(batch.q, batch.action)
    loss = functional.huber_loss if is_huber else functional.mse_loss
    return loss(q, target, reduction="none"), q - target


def _chooser(batch: Any, is_double: bool) -> Any:
    return batch.next_q if is_double else batch.next_target_q


def dqn(batch: Any, is_double: bool = False, is_huber: bool = False) -> Losses:
    following = taken(batch.next_target_q, _chooser(batch, is_double).argmax(1))
    return _regression(batch, batch.reward + batch.discount * following, is_huber)


def munchausen(batch: Any, alpha: float, temperature: float, is_huber: bool = False) -> Losses:
    """Vieillard et al. (2020)."""
    log_policy = taken((batch.target_q / temperature).log_softmax(1), batch.action)
    bonus = alpha * (temperature * log_policy).clamp(min=-1)
    following = temperature * (batch.next_target_q / temperature).logsumexp(1)
    return _regression(batch, batch.reward + bonus + batch.discount * following, is_huber)


def _next_masses(batch: Any, atoms: Tensor, is_double: bool) -> Tensor:
    best = (_chooser(batch, is_double).softmax(2) * atoms).sum(2).argmax(1)
    return taken(batch.next_target_q, best).softmax(1)


def _cross_entropy(batch: Any, masses: Tensor) -> Losses:
    losses = -(masses * taken(batch.q, batch.action).log_softmax(1)).sum(1)
    return losses, losses


def c51(batch: Any, low: float, high: float, is_double: bool = False) -> Losses:
    """Bellemare et al. (2017). Each atom's mass is shared by the two around its backup."""
    atoms, last = atoms_like(batch.q, low, high), batch.q.shape[2] - 1
    masses = _next_masses(batch, atoms, is_double)
    backups = batch.reward[:, None] + batch.discount[:, None] * atoms
    places = ((backups - low) * (last / (high - low))).clamp(0, last)
    below = places.floor().clamp(max=last - 1)
    upper = masses * (places - below)
    wanted = torch.zeros_like(masses).scatter_add(1, below.long(), masses - upper)
    return _cross_entropy(batch, wanted.scatter_add(1, below.long() + 1, upper))


def hl_gauss(
    batch: Any, low: float, high: float, is_double: bool = False, spread: float = 0.75
) -> Losses:
    """Farebrother et al. (2024). The atoms are the bins' centres, and `spread` is in bins."""
    atoms, bins = atoms_like(batch.q, low, high), batch.q.shape[2]
    following = (_next_masses(batch, atoms, is_double) * atoms).sum(1)
    target = (batch.reward + batch.discount * following).clamp(low, high)
    place = (target[:, None] - low) * ((bins - 1) / (high - low))
    below = torch.special.ndtr((torch.arange(bins + 1, device=atoms.device) - 0.5 - place) / spread)
    return _cross_entropy(batch, below.diff(dim=1) / (below[:, -1:] - below[:, :1]))


def qr_dqn(batch: Any, is_double: bool = False) -> Losses:
    """Dabney et al. (2018), with κ = 1."""
    following = taken(batch.next_target_q, _chooser(batch, is_double).mean(2).argmax(1))
    targets = batch.reward[:, None] + batch.discount[:, None] * following
    own, wanted = taken(batch.q, batch.action)[:, None], targets[:, :, None]
    count = own.shape[2]
    own, wanted = own.expand(-1, count, -1), wanted.expand(-1, -1, count)
    levels = (torch.arange(count, device=own.device) + 0.5) / count
    weights = torch.where(wanted < own, 1 - levels, levels)
    losses = (weights * functional.huber_loss(own, wanted, reduction="none")).sum((1, 2)) / count
    return losses, losses
