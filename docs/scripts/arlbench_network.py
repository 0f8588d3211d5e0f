"""The network of ARLBench's DQN, whose gain `agent.init=orthogonal` does not have."""

from torch import nn


def network(shape: tuple[int, ...], actions: int) -> nn.Module:
    first, second, head = nn.Linear(shape[0], 64), nn.Linear(64, 64), nn.Linear(64, actions)
    for layer in first, second, head:
        nn.init.orthogonal_(layer.weight, gain=1 if layer is head else 2**0.5)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), head)
