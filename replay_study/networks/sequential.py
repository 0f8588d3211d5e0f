"""The built-in network as an `nn.Sequential`, whose last part is its head."""

import math

from torch import nn

from replay_study.config.schema import AgentConfig
from replay_study.ideas.layers import (
    ChannelNorm,
    ChannelsFirst,
    CRelu,
    Dueling,
    NoisyLinear,
    Residual,
)
from replay_study.networks.built_in import convolved

_ACTIVATIONS = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "elu": nn.ELU,
    "leaky_relu": nn.LeakyReLU,
    "crelu": CRelu,
}


def build_sequential(agent: AgentConfig, shape: tuple[int, ...], actions: int) -> nn.Sequential:
    linear, activation = NoisyLinear if agent.noisy else nn.Linear, _ACTIVATIONS[agent.activation]
    widening = 2 if agent.activation == "crelu" else 1
    parts: list[nn.Module] = []
    if agent.conv:
        parts.append(ChannelsFirst())
        for filters, kernel in agent.conv:
            grid = convolved(shape, kernel)
            parts.append(nn.Conv2d(shape[2], filters, kernel))
            parts += [ChannelNorm(filters), activation()] if agent.norm else [activation()]
            shape = *grid, widening * filters
        parts.append(nn.Flatten())

    width, hidden = math.prod(shape), agent.hidden or ()
    for units in hidden[:-1] if agent.blocks else hidden:
        parts.append(linear(width, units))
        parts += [nn.LayerNorm(units), activation()] if agent.norm else [activation()]
        width = widening * units
    if agent.blocks:  # As in SimBa (Lee et al., 2025).
        parts.append(linear(width, width := hidden[-1]))
        for _ in range(agent.blocks):
            inner = linear(width, 4 * width), activation(), linear(widening * 4 * width, width)
            parts.append(Residual(nn.LayerNorm(width), *inner))
        parts.append(nn.LayerNorm(width))

    atoms = agent.atoms or 1
    head = (
        Dueling(linear, width, actions, atoms) if agent.dueling else linear(width, actions * atoms)
    )
    return nn.Sequential(*parts, head)
