"""The torch learner: autograd for any module, and the oracle for the fused learner."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats
from replay_study.networks.description import Parameters
from replay_study.networks.module import copy_module, expected_values, load_state, state_of
from replay_study.networks.optimizers import descend, make_optimizer, moments_of
from replay_study.networks.roles import Networks
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Rows
from replay_study.training.learner import Batch, Learner, Query


class TorchLearner(Learner):
    def __init__(self, config: RunConfig, blueprint: Blueprint) -> None:
        atoms = None if config.is_in_pytorch else config.agent.atoms
        super().__init__(blueprint, atoms, chunk=config.largest_batch)
        self._config, self.device = config, torch.device(config.device)
        online = blueprint.module(blueprint.draw()).to(self.device)
        self.networks = Networks(online, config, blueprint.actions)
        self._parameters = list(online.parameters())
        self._graph: list[Tensor] = []
        self.restart_optimizer()

    def evaluate(self, query: Query, by_target: bool) -> bool:
        with torch.no_grad():
            outputs = self._run(self.networks.target if by_target else self.networks.online, query)
            if self.pitch == 1:
                outputs = expected_values(outputs, self._config.agent)
        array = outputs.numpy(force=True).reshape(query.size * self.actions, -1)
        self._unpadded(query.outputs, array)[...] = array
        return bool(np.isfinite(array).all())

    def forward(self, batch: Batch, first: int, rows: int) -> None:
        self._graph = [graph := self._run(self.networks.online, batch)]
        outputs = graph.numpy(force=True)[self._taken(batch)].reshape(rows, -1)
        self._unpadded(batch.outputs, outputs)[...] = outputs

    def backward(self, batch: Batch, first: int, rows: int) -> None:
        graph = self._graph.pop()
        slopes = np.zeros(graph.shape, np.float32)
        by_atom = slopes.reshape(rows, self.actions, -1)
        by_atom[self._taken(batch)] = self._unpadded(batch.slopes, by_atom[:, 0])
        self.differentiate(graph, slopes)

    def differentiate(self, outputs: Tensor, weights: Floats) -> None:
        """Leave the gradient of their weighted sum in the parameters."""
        for parameter in self._parameters:
            parameter.grad = None
        torch.autograd.backward(outputs, torch.from_numpy(weights).to(self.device))

    def step(self, learning_rate: float) -> bool:
        settings = self._config.optimizer
        if limit := settings.max_grad_norm:
            self.gradient_norm = nn.utils.clip_grad_norm_(self._parameters, limit).item()
        elif self.measures_gradient:
            norms = (each.grad.norm().item() for each in self._parameters if each.grad is not None)
            self.gradient_norm = math.hypot(*norms)
        descend(self.optimizer, learning_rate, settings.weight_decay)
        return all(np.isfinite(each.numpy(force=True)).all() for each in self._parameters)

    def move_target(self, rate: float) -> None:
        online, target = self.networks.online, self.networks.target
        pairs = zip(*([*it.parameters(), *it.buffers()] for it in (online, target)), strict=True)
        with torch.no_grad():
            for source, tensor in pairs:
                if rate < 1 and tensor.is_floating_point():
                    tensor.lerp_(source, rate)
                else:
                    tensor.copy_(source)

    def parameters(self) -> Parameters:
        return state_of(self.networks.online)

    def load(self, parameters: Parameters) -> None:
        load_state(self.networks.online, parameters)

    def restart_optimizer(self) -> None:
        self.optimizer = make_optimizer(self._config.optimizer, self._parameters)

    def clear_moments(self, name: str, mask: Any) -> None:
        for moments in moments_of(self.optimizer, self.networks.online.get_parameter(name)):
            moments[torch.from_numpy(mask)] = 0

    def module(self) -> nn.Module:
        return copy_module(self.networks.online).cpu()

    @contextmanager
    def untouched(self) -> Iterator[None]:
        online, self.networks.online = self.networks.online, copy_module(self.networks.online)
        try:
            yield
        finally:
            self.networks.online = online

    def _run(self, network: nn.Module, rows: Rows) -> Tensor:
        return self.networks.outputs(network, self.blueprint.observations(rows).to(self.device))

    def _taken(self, batch: Batch) -> Any:
        """Picks the actions that were taken from an array by row and action."""
        return np.arange(batch.size), batch.actions[batch.slots[: batch.size]]

    def _unpadded(self, padded: Floats, like: Floats) -> Floats:
        return padded[: len(like) * self.pitch].reshape(len(like), -1)[:, : like.shape[1]]
