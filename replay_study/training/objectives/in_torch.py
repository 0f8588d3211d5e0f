"""A user's own loss, as a plain PyTorch function. The network may still be fused."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats
from replay_study.messages.errors import ContractError
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner
from replay_study.training.objectives.own import NEXT_Q, NEXT_TARGET_Q, TARGET_Q, Values
from replay_study.usercode.blame import where_defined


class TorchLoss(Values):
    """The function sees the whole batch. A row's error, for priorities, is the root of its loss."""

    def __init__(
        self,
        config: RunConfig,
        buffer: Buffer,
        learner: Learner,
        batch: Batch,
        function: Callable[..., Any],
    ) -> None:
        super().__init__(config, buffer, learner, batch)
        self._function, self._agent = function, config.agent

    def add_gradient(self, batch: Batch) -> bool:
        learner, size = self.learner, batch.size
        self.known, self.is_finite = 0, True
        chunks = [
            (first, min(learner.chunk, size - first)) for first in range(0, size, learner.chunk)
        ]
        for chunk in chunks:
            learner.forward(batch, *chunk)
        self._differentiate(batch, size)
        for chunk in chunks:
            if len(chunks) > 1:  # The learner remembers only the last chunk's activations.
                learner.forward(batch, *chunk)
            learner.backward(batch, *chunk)
        return self.is_finite and bool(np.isfinite(batch.errors[:size]).all())

    def _differentiate(self, batch: Batch, size: int) -> None:
        tensors = Tensors(self, size)
        losses = self._function(tensors, **self._agent.loss_kwargs)
        if not (isinstance(losses, Tensor) and losses.shape == (size,)):
            found = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else repr(losses)
            raise self._fault(f"returns {found}, and should return a loss for each of {size} rows")
        if not losses.requires_grad:
            raise self._fault("returns a loss that does not depend on batch.q")
        weights = torch.from_numpy(batch.weights[:size] / size)
        (slopes,) = torch.autograd.grad(losses, tensors.q, weights)
        batch.slopes[: slopes.numel()] = slopes.numpy().ravel()
        batch.losses[:size] = values = losses.detach().numpy()
        batch.errors[:size] = np.sqrt(np.abs(values))

    def _fault(self, what: str) -> ContractError:
        return ContractError(f"{where_defined(self._function)}: the loss {what}")


class Tensors:
    """The `batch` that a loss is given. Each tensor is a copy, made when it is first read."""

    def __init__(self, values: Values, size: int) -> None:
        self._values, self._size, self._slots = values, size, values.batch.slots[:size]
        self.q = self._by_action(values.batch.outputs).requires_grad_()

    @cached_property
    def action(self) -> Tensor:
        return torch.from_numpy(self._values.buffer.actions[self._slots].astype(np.int64))

    @cached_property
    def reward(self) -> Tensor:
        return torch.from_numpy(self._values.buffer.rewards[self._slots])

    @cached_property
    def discount(self) -> Tensor:
        return torch.from_numpy(self._values.buffer.discounts[self._slots])

    @cached_property
    def target_q(self) -> Tensor:
        self._values.compute(TARGET_Q)
        return self._by_action(self._values.present.values)

    @cached_property
    def next_q(self) -> Tensor:
        self._values.compute(NEXT_Q)
        return self._by_action(self._values.following.values)

    @cached_property
    def next_target_q(self) -> Tensor:
        self._values.compute(NEXT_TARGET_Q)
        return self._by_action(self._values.next_targets)

    def _by_action(self, values: Floats) -> Tensor:
        actions = self._values.batch.width
        return torch.from_numpy(values[: self._size * actions].reshape(-1, actions).copy())
