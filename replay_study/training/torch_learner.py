"""The torch learner: autograd for any module, and the oracle for the fused learner."""

import copy
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import nn

from replay_study.config.schema import OptimizerConfig, RunConfig
from replay_study.jit import Floats
from replay_study.messages.errors import UsageError
from replay_study.networks.module import build_network
from replay_study.training.environments import Environment
from replay_study.training.learner import Batch, Learner, Parameters, Query, Rows, draw_mlp
from replay_study.training.randomness import Random
from replay_study.usercode.sources import import_object

_LOSSES: dict[str, Any] = {"mse": nn.functional.mse_loss, "huber": nn.functional.huber_loss}
_ACTIVATIONS = (nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh)


class TorchLearner(Learner):
    """The online network is in training mode during `fit`, and in evaluation mode otherwise."""

    def __init__(self, config: RunConfig, env: Environment, random: Random) -> None:
        super().__init__(actions=env.actions)
        self._config, self._random, self._example = config, random, env.observation
        self._device = torch.device(config.device)
        with ExitStack() as globals_:
            # A run keeps to one core, where sums have one order, and leaves its caller's state be.
            globals_.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            devices = [self._device] if self._device.type == "cuda" else []
            globals_.enter_context(torch.random.fork_rng(devices))
            self.online = self._draw_network().to(self._device).eval()
            self.target = copy.deepcopy(self.online).requires_grad_(False)
            self.optimizer = _make_optimizer(config.optimizer, self.online)
            self._parameters = list(self.online.parameters())
            self._globals = globals_.pop_all()

    @torch.no_grad()
    def evaluate(self, query: Query, by_target: bool) -> bool:
        network = self.target if by_target else self._online_for(training=False)
        values = network(self._inputs(query)).cpu().numpy()
        if values.shape != (query.size, self.actions):
            raise UsageError(
                f"agent.network={self._config.agent.network}: returns {values.shape} "
                f"for {query.size} observations and {self.actions} actions"
            )
        query.values[: values.size] = values.ravel()
        return bool(np.isfinite(values).all())

    def fit(self, batch: Batch, learning_rate: float) -> bool:
        size = batch.size
        actions = self._tensor(batch.actions[batch.slots[:size], None].astype(np.int64))
        targets, weights = self._tensor(batch.targets[:size]), self._tensor(batch.weights[:size])
        values = self._online_for(training=True)(self._inputs(batch)).gather(1, actions)[:, 0]
        batch.errors[:size] = (values.detach() - targets).cpu().numpy()
        if not np.isfinite(batch.errors[:size]).all():
            return False

        self.optimizer.zero_grad()
        losses = _LOSSES[self._config.agent.loss](values, targets, reduction="none")
        torch.autograd.backward(losses, weights / size)
        if limit := self._config.optimizer.max_grad_norm:
            nn.utils.clip_grad_norm_(self._parameters, limit)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.step()
        with torch.no_grad():
            return bool(torch.cat([p.reshape(-1) for p in self._parameters]).isfinite().all())

    def move_target(self, rate: float) -> None:
        online = self.online.state_dict()
        for name, tensor in self.target.state_dict().items():
            if rate < 1 and tensor.is_floating_point():
                tensor.lerp_(online[name], rate)
            else:
                tensor.copy_(online[name])

    def parameters(self) -> Parameters:
        return _to_arrays(self.online)

    def draw_parameters(self) -> Parameters:
        return _to_arrays(self._draw_network())

    def restart(self, parameters: Parameters) -> None:
        self.online.load_state_dict({name: torch.tensor(a) for name, a in parameters.items()})
        self.optimizer = _make_optimizer(self._config.optimizer, self.online)

    @torch.no_grad()
    def activity(self, rows: Rows) -> list[Floats]:
        layers: list[Floats] = []

        def record(_module: nn.Module, _inputs: Any, output: torch.Tensor) -> None:
            layers.append(output.abs().transpose(0, 1).flatten(1).mean(1).cpu().numpy())

        with ExitStack() as hooks:
            for module in self.online.modules():
                if isinstance(module, _ACTIVATIONS):
                    hooks.enter_context(module.register_forward_hook(record))
            self._online_for(training=False)(self._inputs(rows))
        return layers

    def close(self) -> None:
        self._globals.close()

    def _online_for(self, training: bool) -> nn.Module:
        return self.online if self.online.training == training else self.online.train(training)

    def _draw_network(self) -> nn.Module:
        agent, shape = self._config.agent, self._example.shape
        if agent.network:
            torch.manual_seed(self._random.below(2**31))
            return build_network(agent, shape, self.actions)
        widths = [self._example.size, *(agent.hidden or ()), self.actions]
        return build_network(agent, shape, self.actions, draw_mlp(widths, self._random))

    def _inputs(self, rows: Rows) -> torch.Tensor:
        stored = rows.observations.view(self._example.dtype).reshape(-1, *self._example.shape)
        return self._tensor(stored[rows.slots[: rows.size]]).float()

    def _tensor(self, array: Any) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


def _to_arrays(network: nn.Module) -> Parameters:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def _make_optimizer(config: OptimizerConfig, network: nn.Module) -> torch.optim.Optimizer:
    choices: dict[str, tuple[Any, dict[str, Any]]] = {
        "adam": ("Adam", {"betas": (config.beta1, config.beta2), "eps": config.eps, "fused": True}),
        "rmsprop": ("RMSprop", {"alpha": config.alpha, "eps": config.eps}),
        "sgd": ("SGD", {"momentum": config.momentum}),
        "torch": (config.id, config.kwargs),
    }
    name, options = choices[config.name]
    kind = import_object(name if ":" in name else f"torch.optim:{name}")
    optimizer: torch.optim.Optimizer = kind(network.parameters(), lr=config.lr, **options)
    return optimizer
