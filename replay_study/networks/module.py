"""A config's Q network as a torch module."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from replay_study.config.schema import AgentConfig
from replay_study.usercode.sources import import_object


def build_network(
    config: AgentConfig,
    observation_shape: tuple[int, ...],
    actions: int,
    parameters: Mapping[str, Any] | None = None,
) -> nn.Module:
    """A module from a float32 batch of observations to a Q value per action."""
    network: nn.Module
    if config.network:
        network = import_object(config.network)(observation_shape, actions, **config.kwargs)
    else:
        widths = [math.prod(observation_shape), *(config.hidden or ()), actions]
        layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
        network = nn.Sequential(*layers[:-1])
    if parameters is not None:
        network.load_state_dict({name: torch.tensor(array) for name, array in parameters.items()})
    return network
