"""A config's network as a torch module."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from replay_study.config.schema import AgentConfig
from replay_study.messages.errors import ContractError
from replay_study.networks.built_in import describe
from replay_study.networks.description import Convolution, Description, Linear, Norm, Parameters
from replay_study.usercode.sources import import_object

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


def build_network(
    config: AgentConfig,
    observation_shape: tuple[int, ...],
    actions: int,
    parameters: Mapping[str, Any] | None = None,
) -> nn.Module:
    """A module from a float32 batch of observations to a Q value per action."""
    return as_q_network(build_module(config, observation_shape, actions, parameters), config)


def as_q_network(module: nn.Module, config: AgentConfig) -> nn.Module:
    return Expectation(module, config) if config.atoms else module


def state_of(module: nn.Module) -> Parameters:
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def copy_module(module: nn.Module) -> nn.Module:
    """As `deepcopy`, which refuses a computed tensor, such as the old `weight_norm` leaves."""
    held = (value for part in module.modules() for value in vars(part).values())
    computed = [value for value in held if isinstance(value, Tensor) and not value.is_leaf]
    with torch.no_grad():  # Or a scripted layer's parameters would be computed from the original's.
        return copy.deepcopy(module, {id(tensor): tensor.clone() for tensor in computed})


def build_module(
    config: AgentConfig,
    observation_shape: tuple[int, ...],
    actions: int,
    parameters: Mapping[str, Any] | None = None,
) -> nn.Module:
    """The module that is trained. For C51 and QR-DQN it has `atoms` outputs per action."""
    module: nn.Module
    if config.network:
        atoms = {"atoms": config.atoms} if config.atoms else {}
        module = import_object(config.network)(observation_shape, actions, **atoms, **config.kwargs)
    else:
        module = _sequential(describe(config, observation_shape, actions))
    if not isinstance(module, nn.Module):
        raise ContractError("it gives no torch.nn.Module")
    if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        with torch.no_grad():
            module.eval()(torch.zeros(2, *observation_shape))
        module.train()
    if parameters is not None:
        module.load_state_dict({name: torch.tensor(array) for name, array in parameters.items()})
    return module


def _sequential(description: Description) -> nn.Sequential:
    is_image = len(description.shape) == 3
    modules: list[nn.Module] = [ChannelsFirst()] if is_image else []
    for layer in (*description.body, description.head):
        if isinstance(layer, Convolution):
            filters, channels, kernel, _ = layer.filters.shape
            modules.append(nn.Conv2d(channels, filters, kernel))
        elif isinstance(layer, Norm):
            modules.append((ChannelNorm if is_image else nn.LayerNorm)(layer.units))
        elif isinstance(layer, Linear):
            modules += [nn.Flatten()] if is_image else []
            is_image = False
            linears = [nn.Linear(own.shape[1], own.shape[0]) for own in layer.weights]
            modules.append(Dueling(*linears) if len(linears) == 2 else linears[0])
        if layer.activation:
            modules.append(_ACTIVATIONS[layer.activation]())
    return nn.Sequential(*modules)


class ChannelsFirst(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 3, 1, 2)


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


class Dueling(nn.Module):
    def __init__(self, advantage: nn.Linear, value: nn.Linear) -> None:
        super().__init__()
        self.advantage, self.value = advantage, value

    def forward(self, features: Tensor) -> Tensor:
        advantage = self.advantage(features).unflatten(1, (-1, self.value.out_features))
        outputs: Tensor = self.value(features)[:, None] + advantage - advantage.mean(1, True)
        return outputs.flatten(1)


class Expectation(nn.Module):
    """The means of the return distributions that `outputs` gives as logits or quantiles."""

    def __init__(self, outputs: nn.Module, config: AgentConfig) -> None:
        super().__init__()
        self.outputs, self.atoms, self.support = outputs, config.atoms or 1, config.support

    def forward(self, observations: Tensor) -> Tensor:
        outputs: Tensor = self.outputs(observations).reshape(len(observations), -1, self.atoms)
        if self.support is None:
            return outputs.mean(2)
        return outputs.softmax(2) @ torch.linspace(*self.support, self.atoms).to(outputs)
