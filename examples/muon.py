"""Muon (Jordan et al., 2024): momentum, made nearly orthogonal for each matrix."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """A vector, such as a bias, takes a step of the sign of its momentum."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, momentum: float = 0.95) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for parameter in (each for each in group["params"] if each.grad is not None):
                mean = self.state[parameter].setdefault("mean", torch.zeros_like(parameter))
                mean.lerp_(parameter.grad, 1 - group["momentum"])
                ahead = parameter.grad.lerp(mean, group["momentum"])
                parameter -= group["lr"] * (orthogonal(ahead) if ahead.dim() > 1 else ahead.sign())


def orthogonal(update: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring each singular value near 1."""
    matrix = update.flatten(1)
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return (x.T if is_tall else x).reshape(update.shape)
