"""Your own network: a small convolutional one, for MinAtar's 10 x 10 games."""

import torch
from minatar.gym import register_envs
from torch import nn

register_envs()


class ConvNet(nn.Module):
    def __init__(self, observation_shape: tuple[int, ...], actions: int, filters: int = 16) -> None:
        super().__init__()
        height, width, channels = observation_shape
        self.layers = nn.Sequential(
            nn.Conv2d(channels, filters, kernel_size=3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(filters * (height - 2) * (width - 2), 128),
            nn.ReLU(),
            nn.Linear(128, actions),
        )

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations.permute(0, 3, 1, 2))
