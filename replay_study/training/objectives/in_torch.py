"""A user's own loss, as a plain PyTorch function. The network may still be fused."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, compiled
from replay_study.messages.errors import ContractError
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner, are_finite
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
        function: "partial[Any]",
    ) -> None:
        super().__init__(config, buffer, learner, batch)
        self._function = function

    @compiled
    def add_gradient(self, batch: Batch) -> bool:
        learner, size = self.learner, batch.size
        self.prepare(batch)
        for first in range(0, size, learner.chunk):
            learner.forward(batch, first, min(learner.chunk, size - first))
        self.differentiate(batch, 0, size)
        for first in range(0, size, learner.chunk):
            rows = min(learner.chunk, size - first)
            if rows < size:  # The learner remembers only the last chunk's activations.
                learner.forward(batch, first, rows)
            learner.backward(batch, first, rows)
        for row in range(size):
            batch.errors[row] = math.sqrt(abs(batch.losses[row]))
        return self.is_finite and are_finite(batch.errors, size)

    def differentiate(self, batch: Batch, first: int, rows: int) -> None:
        tensors = Tensors(self, rows)
        losses = self._function(tensors)
        if not (isinstance(losses, Tensor) and losses.shape == (rows,)):
            found = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else repr(losses)
            raise self._fault(f"returns {found}, and should return a loss for each of {rows} rows")
        if not losses.requires_grad:
            raise self._fault("returns a loss that does not depend on batch.q")
        weights = torch.from_numpy(batch.weights[:rows] / rows)
        torch.autograd.backward(losses, weights)  # It may also reach a module's parameters.
        slopes = torch.zeros_like(tensors.q) if tensors.q.grad is None else tensors.q.grad
        batch.slopes[: slopes.numel()] = slopes.numpy().ravel()
        batch.losses[:rows] = losses.numpy(force=True)

    def _fault(self, what: str) -> ContractError:
        return ContractError(f"{where_defined(self._function.func)}: the loss {what}")


class Tensors:
    """The `batch` that a loss is given. Each tensor is a copy, made when it is first read."""

    def __init__(self, values: Values, size: int) -> None:
        self._values, self._size = values, size
        self._slots = values.batch.slots[:size].astype(np.intp)  # Which indexes fastest.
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
