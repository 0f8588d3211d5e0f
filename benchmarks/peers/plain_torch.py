"""The update alone in eager PyTorch, with fused Adam: no environment and no buffer."""

import copy
from collections.abc import Callable
from itertools import pairwise

import torch
from protocol import serve
from torch import nn


def prepare(widths: list[int], batch: int) -> Callable[[], float]:
    torch.set_flush_denormal(True)
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    online = nn.Sequential(*layers[:-1])
    target = copy.deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.Adam(online.parameters(), fused=True)
    before, after = torch.randn(2, batch, widths[0])
    actions, rewards = torch.randint(widths[-1], (batch, 1)), torch.randn(batch)
    discounts = torch.full((batch,), 0.99)

    def work() -> float:
        for _ in range(20):
            targets = rewards + discounts * target(after).amax(1)
            optimizer.zero_grad()
            nn.functional.mse_loss(online(before).gather(1, actions)[:, 0], targets).backward()
            optimizer.step()
        return 20

    return work


if __name__ == "__main__":
    serve(prepare)
