"""Well-known Q-networks, as public code has them. They take height x width x channels."""

import math

import torch
from torch import nn
from torch.nn import functional


class Nature(nn.Module):
    def __init__(self, shape, actions):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(shape[2], 8, 4, stride=2), nn.ReLU()),
            *(nn.Conv2d(8, 16, 3, stride=2), nn.ReLU()),
            *(nn.Conv2d(16, 16, 1), nn.ReLU(), nn.Flatten()),
        )
        self.head = nn.Sequential(nn.LazyLinear(128), nn.ReLU(), nn.Linear(128, actions))

    def forward(self, x):
        return self.head(self.features(x.permute(0, 3, 1, 2) / 255.0))


class Impala(nn.Module):
    def __init__(self, shape, actions):
        super().__init__()
        self.first = nn.Conv2d(shape[2], 8, 3, padding=1)
        self.block = nn.ModuleList(nn.Conv2d(8, 8, 3, padding=1) for _ in range(2))
        self.head = nn.LazyLinear(actions)

    def forward(self, x):
        x = functional.max_pool2d(self.first(x.permute(0, 3, 1, 2)), 3, stride=2, padding=1)
        out = self.block[1](functional.relu(self.block[0](functional.relu(x))))
        out += x
        return self.head(out.relu().flatten(1))


class RedrawnLinear(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.sigma = nn.Parameter(torch.full_like(self.weight, 0.5 / math.sqrt(inputs)))
        self.register_buffer("epsilon", torch.empty(outputs, inputs))
        self.reset_noise()

    def reset_noise(self):
        rows, columns = (torch.randn(size) for size in self.weight.shape)
        self.epsilon.copy_(rows.sign().mul_(rows.abs().sqrt_()).ger(columns))

    def forward(self, x):
        return functional.linear(x, self.weight + self.sigma * self.epsilon, self.bias)


class NoisyDueling(nn.Module):
    def __init__(self, shape, actions):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 24), nn.ReLU(True))
        self.value, self.advantage = RedrawnLinear(24, 1), RedrawnLinear(24, actions)

    def reset_noise(self):
        self.value.reset_noise()
        self.advantage.reset_noise()

    def forward(self, x):
        x = self.body(x)
        advantage = self.advantage(x)
        return self.value(x) + advantage - advantage.mean(1, keepdim=True)


class ImplicitQuantiles(nn.Module):
    def __init__(self, shape, actions):
        super().__init__()
        self.state, self.level = nn.Linear(math.prod(shape), 20), nn.Linear(16, 20)
        self.head = nn.Linear(20, actions)

    def forward(self, x):
        levels = torch.rand(len(x), 8, 1)
        embedded = self.level(torch.cos(math.pi * torch.arange(16) * levels)).relu()
        return self.head(self.state(x.flatten(1)).relu().unsqueeze(1) * embedded).mean(1)


class Recurrent(nn.Module):
    def __init__(self, shape, actions):
        super().__init__()
        self.lstm = nn.LSTM(math.prod(shape) // 2, 8, batch_first=True)
        self.cell, self.head = nn.GRUCell(8, 8), nn.Linear(8, actions)

    def forward(self, x):
        states, _ = self.lstm(x.reshape(len(x), 2, -1))
        return self.head(self.cell(states[:, 0], states[:, 1]))


class Transformer(nn.Module):
    def __init__(self, shape, actions):
        super().__init__()
        self.embed, self.head = nn.Linear(shape[1] * shape[2], 16), nn.Linear(16, actions)
        self.positions = nn.Parameter(torch.randn(shape[0], 16))
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)

    def forward(self, x):
        return self.head(self.layer(self.embed(x.flatten(2)) + self.positions).mean(1))
