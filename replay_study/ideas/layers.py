"""The parts of the built-in network that torch does not have."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

MakeLinear = Callable[[int, int], nn.Module]


class ChannelsFirst(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 3, 1, 2)


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


class CRelu(nn.Module):
    """Abbas et al. (2023). It doubles the width."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, -x], 1).relu()


class NoisyLinear(nn.Module):
    """Factorised Gaussian noise, new at each call in training mode (Fortunato et al., 2018)."""

    def __init__(self, inputs: int, outputs: int, spread: float = 0.5) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(bound * (2 * torch.rand(outputs, inputs) - 1))
        self.bias = nn.Parameter(bound * (2 * torch.rand(outputs) - 1))
        self.weight_spread = nn.Parameter(torch.full((outputs, inputs), spread * bound))
        self.bias_spread = nn.Parameter(torch.full((outputs,), spread * bound))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return functional.linear(x, self.weight, self.bias)
        noise = torch.randn(sum(self.weight.shape))
        noise = (noise.sign() * noise.abs().sqrt()).to(x.device)
        by_output, by_input = noise[: len(self.bias)], noise[len(self.bias) :]
        weight = self.weight + self.weight_spread * by_output.outer(by_input)
        return functional.linear(x, weight, self.bias + self.bias_spread * by_output)


class Residual(nn.Sequential):
    """Its layers' result is added to their input."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)  # type: ignore[no-untyped-call, no-any-return]


class Dueling(nn.Module):
    """`V + A - mean(A)`, for each atom (Wang et al., 2016)."""

    def __init__(self, linear: MakeLinear, inputs: int, actions: int, atoms: int) -> None:
        super().__init__()
        self.advantage, self.value = linear(inputs, actions * atoms), linear(inputs, atoms)
        self.actions = actions

    def forward(self, features: Tensor) -> Tensor:
        advantage = self.advantage(features).unflatten(1, (self.actions, -1))
        outputs: Tensor = self.value(features)[:, None] + advantage - advantage.mean(1, True)
        return outputs.flatten(1)
