"""A config's optimizer, as one of torch's."""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from replay_study.config.schema import OptimizerConfig
from replay_study.usercode.sources import import_object


def make_optimizer(config: OptimizerConfig, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    adam = {"betas": (config.beta1, config.beta2), "eps": config.eps, "amsgrad": config.amsgrad}
    choices: dict[str, tuple[Any, dict[str, Any]]] = {
        "adam": ("Adam", {**adam, "fused": True}),
        "rmsprop": ("RMSprop", {"alpha": config.alpha, "eps": config.eps}),
        "sgd": ("SGD", {"momentum": config.momentum}),
        "torch": (config.id, config.kwargs),
    }
    name, options = choices[config.name]
    kind = import_object(name if ":" in name else f"torch.optim:{name}")
    if "weight_decay" in inspect.signature(kind).parameters:  # `descend` applies our own key's.
        options = {"weight_decay": 0.0, **options}
    optimizer: torch.optim.Optimizer = kind(list(parameters), lr=config.lr, **options)
    return optimizer


def descend(optimizer: torch.optim.Optimizer, rate: Any, weight_decay: float) -> None:
    """One step at this learning rate, from the gradients that the parameters hold."""
    for group in optimizer.param_groups:
        group["lr"] = rate
        for parameter in group["params"] if weight_decay else ():
            if parameter.grad is not None:
                parameter.detach().mul_(1 - rate * weight_decay)
    optimizer.step()


def moments_of(optimizer: torch.optim.Optimizer, parameter: Tensor) -> list[Tensor]:
    """The state that has an entry for each of the parameter's."""
    state = optimizer.state.get(parameter, {}).values()
    return [
        it for it in state if isinstance(it, Tensor) and it.shape == parameter.shape and it.dim()
    ]
