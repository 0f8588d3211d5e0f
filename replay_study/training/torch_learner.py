"""The torch learner: autograd for any module, and the oracle for the fused learner."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from replay_study.config.schema import OptimizerConfig, RunConfig
from replay_study.jit import Floats
from replay_study.messages.errors import ContractError
from replay_study.networks.description import Parameters
from replay_study.networks.modes import noise_sources, set_acting_mode
from replay_study.networks.module import copy_module, state_of
from replay_study.networks.state import python_draws
from replay_study.networks.watching import watch_features
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Rows
from replay_study.training.learner import Batch, Learner, Query
from replay_study.usercode.generators import seeded_generators
from replay_study.usercode.sources import import_object


class TorchLearner(Learner):
    """A user's module is in training mode in `forward`, and in its acting mode otherwise."""

    def __init__(self, config: RunConfig, blueprint: Blueprint) -> None:
        super().__init__(config, blueprint, chunk=config.largest_batch)
        self._config, self._device = config, torch.device(config.device)
        self._atoms = config.agent.atoms or 1
        self.online = blueprint.module(blueprint.draw()).to(self._device)
        self.target = copy_module(set_acting_mode(self.online, config.agent))
        for parameter in self.target.parameters():
            parameter.requires_grad_(False)
        self._is_training = False
        self._noise_sources = [*noise_sources(self.online), *noise_sources(self.target)]
        self.is_noisy = bool(self._noise_sources) or self._draws_to_act()
        self.optimizer = _make_optimizer(config.optimizer, self.online)
        self._parameters = list(self.online.parameters())
        self._graph: list[Tensor] = []

    def evaluate(self, query: Query, by_target: bool) -> bool:
        network = self.target if by_target else self._online_for(training=False)
        with torch.no_grad():
            outputs = self._by_action(self._run(network, query).numpy(force=True))
        self._unpadded(query.outputs, query.size, self.actions)[...] = outputs
        return bool(np.isfinite(outputs).all())

    def reset_noise(self) -> None:
        for source in self._noise_sources:
            source.reset_noise()

    def forward(self, batch: Batch, first: int, rows: int) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        self._graph = [graph := self._run(self._online_for(training=True), batch)]
        outputs = self._by_action(graph.numpy(force=True))[self._learned(batch)]
        self._unpadded(batch.outputs, *outputs.shape[:2])[...] = outputs

    def backward(self, batch: Batch, first: int, rows: int) -> None:
        graph = self._graph.pop()
        slopes = np.zeros(graph.shape, np.float32)
        given = self._unpadded(batch.slopes, rows, batch.width // self.pitch)
        self._by_action(slopes)[self._learned(batch)] = given
        torch.autograd.backward(graph, torch.from_numpy(slopes).to(self._device))

    def step(self, learning_rate: float) -> bool:
        settings = self._config.optimizer
        if limit := settings.max_grad_norm:
            self.gradient_norm = nn.utils.clip_grad_norm_(self._parameters, limit).item()
        elif self.measures_gradient:
            norms = (each.grad.norm().item() for each in self._parameters if each.grad is not None)
            self.gradient_norm = math.hypot(*norms)
        if settings.weight_decay:
            for parameter in self._parameters:
                if parameter.grad is not None:
                    parameter.detach().mul_(1 - learning_rate * settings.weight_decay)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.step()
        return all(np.isfinite(each.numpy(force=True)).all() for each in self._parameters)

    def move_target(self, rate: float) -> None:
        online = self.online.state_dict()
        for name, tensor in self.target.state_dict().items():
            if rate < 1 and tensor.is_floating_point():
                tensor.lerp_(online[name], rate)
            else:
                tensor.copy_(online[name])

    def parameters(self) -> Parameters:
        return state_of(self.online)

    def restart(self, parameters: Parameters) -> None:
        self.online.load_state_dict({name: torch.tensor(a) for name, a in parameters.items()})
        self.optimizer = _make_optimizer(self._config.optimizer, self.online)

    def renew(self, values: Parameters, where: Parameters) -> None:
        for name, mask in where.items():
            parameter, places = self.online.get_parameter(name), torch.from_numpy(mask)
            parameter.detach()[places] = torch.from_numpy(values[name][mask]).to(self._device)
            for moments in self.optimizer.state[parameter].values():
                if isinstance(moments, Tensor) and moments.shape == parameter.shape:
                    moments[places] = 0

    def features(self, rows: Rows) -> list[Floats]:
        return watch_features(self._online_for(training=False), self._inputs(rows))

    def module(self) -> nn.Module:
        return copy_module(self.online).cpu()

    @contextmanager
    def untouched(self) -> Iterator[None]:
        online = self._online_for(training=False)
        self.online = copy_module(online)
        try:
            yield
        finally:
            self.online = online

    def _draws_to_act(self) -> bool:
        with seeded_generators(0, "noise"), torch.no_grad():
            before = python_draws(), torch.get_rng_state().tolist()
            copy_module(self.target).cpu()(torch.zeros(2, *self.blueprint.shape))
            return before != (python_draws(), torch.get_rng_state().tolist())

    def _online_for(self, training: bool) -> nn.Module:
        if training != self._is_training and self._config.agent.network:
            self._is_training = training
            return (
                self.online.train()
                if training
                else set_acting_mode(self.online, self._config.agent)
            )
        return self.online

    def _inputs(self, rows: Rows) -> Tensor:
        return self.blueprint.observations(rows).to(self._device)

    def _run(self, network: nn.Module, rows: Rows) -> Tensor:
        outputs: Tensor = network(self._inputs(rows))
        flat, by_atom = (
            (rows.size, self.actions * self._atoms),
            (rows.size, self.actions, self._atoms),
        )
        shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        if shape != flat and (shape != by_atom or self._atoms == 1):
            each = f" of {self._atoms} atoms" * (self._atoms > 1)
            raise ContractError(
                f"the network returns {shape} "
                f"for {rows.size} observations and {self.actions} actions{each}"
            )
        return outputs

    def _learned(self, batch: Batch) -> Any:
        """Picks the actions that take a slope from an array by row and action."""
        if self.learns_all:
            return ...
        return np.arange(batch.size)[:, None], batch.actions[batch.slots[: batch.size], None]

    def _by_action(self, outputs: Floats) -> Floats:
        return outputs.reshape(-1, self.actions, self._atoms)

    def _unpadded(self, array: Floats, rows: int, actions: int) -> Floats:
        return array[: rows * actions * self.pitch].reshape(rows, actions, -1)[..., : self._atoms]


def _make_optimizer(config: OptimizerConfig, network: nn.Module) -> torch.optim.Optimizer:
    adam = {"betas": (config.beta1, config.beta2), "eps": config.eps, "amsgrad": config.amsgrad}
    choices: dict[str, tuple[Any, dict[str, Any]]] = {
        "adam": ("Adam", {**adam, "fused": True}),
        "rmsprop": ("RMSprop", {"alpha": config.alpha, "eps": config.eps}),
        "sgd": ("SGD", {"momentum": config.momentum}),
        "torch": (config.id, config.kwargs),
    }
    name, options = choices[config.name]
    kind = import_object(name if ":" in name else f"torch.optim:{name}")
    if "weight_decay" in inspect.signature(kind).parameters:  # `step` applies our own key's.
        options = {"weight_decay": 0.0, **options}
    optimizer: torch.optim.Optimizer = kind(network.parameters(), lr=config.lr, **options)
    return optimizer
