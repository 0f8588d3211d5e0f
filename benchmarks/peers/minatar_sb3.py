"""Stable-Baselines3's DQN on a MinAtar game, with no logging and with torch's fused Adam."""

from collections.abc import Callable

import torch
from gymnasium.spaces import Box
from minatar.gym import BaseEnv
from protocol import serve
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class Convolution(BaseFeaturesExtractor):
    def __init__(self, space: Box) -> None:
        super().__init__(space, features_dim=1024)
        self.layers = nn.Sequential(nn.Conv2d(space.shape[2], 16, 3), nn.ReLU(), nn.Flatten())

    def forward(self, screens: torch.Tensor) -> torch.Tensor:
        return self.layers(screens.permute(0, 3, 1, 2))


def prepare(game: str, epsilon: float) -> Callable[[], float]:
    torch.set_flush_denormal(True)
    model = DQN(
        "MlpPolicy",
        BaseEnv(game, use_minimal_action_set=True),
        learning_rate=2.5e-4,
        buffer_size=100_000,
        learning_starts=1000,
        batch_size=32,
        train_freq=4,
        target_update_interval=1000,
        exploration_initial_eps=epsilon,
        exploration_final_eps=epsilon,
        policy_kwargs={
            "features_extractor_class": Convolution,
            "net_arch": [128],
            "optimizer_kwargs": {"fused": True, "eps": 6.25e-4},
        },
        device="cpu",
        seed=0,
    )
    model.set_logger(Logger(None, []))
    model.learn(1000, log_interval=None)

    def work() -> float:
        model.learn(200, log_interval=None, reset_num_timesteps=False)
        return 50

    return work


if __name__ == "__main__":
    serve(prepare)
