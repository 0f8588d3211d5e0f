"""The PyTorch function that `agent.loss` names."""

import copy
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from torch import nn

from replay_study.config.schema import AgentConfig
from replay_study.messages.errors import ContractError
from replay_study.usercode.sources import import_object


def loss_function(agent: AgentConfig) -> "partial[Any]":
    """A class is built, and an instance is copied, so that its state is the run's own."""
    own: Callable[..., Any] = import_object(str(agent.loss))
    if isinstance(own, type):
        loss = partial(own(**agent.loss_kwargs))
    else:
        loss = partial(
            own if type(own) is FunctionType else copy.deepcopy(own), **agent.loss_kwargs
        )
    if isinstance(loss.func, nn.Module) and any(it.requires_grad for it in loss.func.parameters()):
        raise ContractError(
            "the loss has parameters, which no optimizer would move; put them in the network"
        )
    return loss
