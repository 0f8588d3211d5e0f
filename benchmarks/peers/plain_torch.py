"""The update alone in eager PyTorch, with fused Adam: no environment and no buffer."""

import copy
from collections.abc import Callable
from itertools import pairwise

import torch
from protocol import serve
from torch import Tensor, nn
from torch.nn import functional


def squared_error(values: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor) -> Tensor:
    return functional.mse_loss(values, rewards + discounts * following.amax(1))


def c51(logits: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor) -> Tensor:
    last = logits.shape[1] - 1
    atoms, masses = torch.linspace(-100, 100, last + 1), following.softmax(2)
    masses = masses[torch.arange(len(masses)), (masses @ atoms).argmax(1)]
    places = ((rewards + discounts * atoms + 100) * (last / 200)).clamp(0, last)
    below = places.long().clamp(max=last - 1)
    upper = masses * (places - below)
    wanted = torch.zeros_like(masses).scatter_add_(1, below, masses - upper)
    return functional.cross_entropy(logits, wanted.scatter_add_(1, below + 1, upper))


def qr_dqn(quantiles: Tensor, following: Tensor, rewards: Tensor, discounts: Tensor) -> Tensor:
    best = following[torch.arange(len(following)), following.mean(2).argmax(1)]
    targets = rewards + discounts * best
    own, wanted = torch.broadcast_tensors(quantiles[:, :, None], targets[:, None])
    levels = (torch.arange(own.shape[1])[:, None] + 0.5) / own.shape[1]
    weights = torch.where(wanted < own, 1 - levels, levels)
    return (weights * functional.huber_loss(own, wanted, reduction="none")).mean() * own.shape[1]


def prepare(widths: list[int], batch: int, agent: str, atoms: int) -> Callable[[], float]:
    torch.set_flush_denormal(True)
    *body, actions = widths
    sizes = pairwise([*body, actions * atoms])
    online = nn.Sequential(*[part for pair in sizes for part in (nn.Linear(*pair), nn.ReLU())][:-1])
    target = copy.deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.Adam(online.parameters(), fused=True)
    before, after = torch.randn(2, batch, widths[0])
    taken = torch.randint(actions, (batch, 1, 1)).expand(-1, -1, atoms)
    rewards, discounts = torch.randn(batch, 1), torch.full((batch, 1), 0.99)
    loss = {"c51": c51, "qr_dqn": qr_dqn}.get(agent, squared_error)

    def work() -> float:
        for _ in range(20):
            outputs = online(before).view(batch, actions, atoms).gather(1, taken).view(batch, atoms)
            optimizer.zero_grad()
            loss(outputs, target(after).view(batch, actions, atoms), rewards, discounts).backward()
            optimizer.step()
        return 20

    return work


if __name__ == "__main__":
    serve(prepare)
