"""Networks with heads and methods of their own. `forward` gives the Q values that are acted on."""

import torch
from torch import Tensor, nn


def _perceptron(inputs: int, outputs: int, norm: type[nn.Module] = nn.Identity) -> nn.Sequential:
    first = nn.Linear(inputs, 32), norm(32), nn.ReLU()
    return nn.Sequential(*first, nn.Linear(32, 32), norm(32), nn.ReLU(), nn.Linear(32, outputs))


def batch_normed(observation_shape: tuple[int], actions: int) -> nn.Module:
    return _perceptron(*observation_shape, actions, nn.BatchNorm1d)


class Committee(nn.Module):
    """Maxmin Q-learning (Lan et al., 2020): an action is worth the least that a member says."""

    def __init__(self, observation_shape: tuple[int], actions: int, members: int = 2) -> None:
        super().__init__()
        self.members = nn.ModuleList(
            _perceptron(*observation_shape, actions) for _ in range(members)
        )

    def opinions(self, observations: Tensor) -> Tensor:
        """Rows x actions x members."""
        return torch.stack([member(observations) for member in self.members], 2)

    def forward(self, observations: Tensor) -> Tensor:
        return self.opinions(observations).amin(2)
