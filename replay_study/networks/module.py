"""A config's network as a torch module."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from replay_study.config.schema import AgentConfig
from replay_study.ideas.losses import atoms_like
from replay_study.messages.errors import ContractError
from replay_study.networks.description import Parameters
from replay_study.networks.sequential import build_sequential
from replay_study.usercode.sources import import_object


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


def load_state(module: nn.Module, parameters: Mapping[str, Any]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in parameters.items()})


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
    """The module that is trained. Under an agent with atoms it has that many outputs per action."""
    module: nn.Module
    if config.network:
        atoms = {"atoms": config.atoms} if config.atoms else {}
        module = import_object(config.network)(observation_shape, actions, **atoms, **config.kwargs)
    else:
        module = build_sequential(config, observation_shape, actions)
    if not isinstance(module, nn.Module):
        raise ContractError("it gives no torch.nn.Module")
    if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        with torch.no_grad():
            module.eval()(torch.zeros(2, *observation_shape))
        module.train()
    if parameters is not None:
        load_state(module, parameters)
    return module


def expected_values(outputs: Tensor, config: AgentConfig) -> Tensor:
    """Q values, from outputs whose last axis is the logits or quantiles, if there are atoms."""
    if config.support:
        return (outputs.softmax(-1) * atoms_like(outputs, *config.support)).sum(-1)
    return outputs.mean(-1) if config.atoms else outputs


class Expectation(nn.Module):
    """The means of the return distributions that `outputs` gives as logits or quantiles."""

    def __init__(self, outputs: nn.Module, config: AgentConfig) -> None:
        super().__init__()
        self.outputs, self._config = outputs, config

    def forward(self, observations: Tensor) -> Tensor:
        outputs = self.outputs(observations).reshape(len(observations), -1, self._config.atoms)
        return expected_values(outputs, self._config)
