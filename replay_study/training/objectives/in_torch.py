"""A PyTorch loss, run by torch itself."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from replay_study.config.schema import RunConfig
from replay_study.ideas.losses import taken
from replay_study.networks.roles import Loss
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import PAST_THE_END, Buffer, Rows
from replay_study.training.learner import Batch
from replay_study.training.objectives.base import Objective
from replay_study.training.torch_learner import TorchLearner
from replay_study.usercode.generators import seeded_generators


class TorchLoss(Objective):
    def __init__(
        self, config: RunConfig, buffer: Buffer, learner: TorchLearner, loss: Loss
    ) -> None:
        super().__init__(config, buffer, learner, per_slot=0)
        self._loss, self._learner = loss, learner

    def add_gradient(self, batch: Batch) -> bool:
        learner, size = self._learner, batch.size
        fields = partial(read_field, self.buffer, learner.blueprint, batch)
        learner.networks.reset_noise()
        losses, errors, seen = learner.networks.apply_loss(
            self._loss, lambda name: fields(name).to(learner.device)
        )
        learner.differentiate(losses, batch.weights[:size] / np.float32(size))
        batch.errors[:size] = errors.numpy(force=True)
        if learner.measures_gradient:
            if (values := seen.taken_values()) is None:
                with learner.untouched(), seeded_generators(0, "values"):
                    values = taken(learner.networks.values(seen.observation), seen.action)
            batch.losses[:size], batch.values[:size] = (
                it.numpy(force=True) for it in (losses, values)
            )
        return bool(np.isfinite(batch.errors[:size]).all() and losses.isfinite().all())


def read_field(buffer: Buffer, blueprint: Blueprint, batch: Batch, name: str) -> Tensor:
    """A field of `batch` as a loss sees it, such as `reward` or `sequence.reward`."""
    if name == "progress":
        return torch.tensor(batch.progress, dtype=torch.float32)
    slots, field = batch.slots[: batch.size], name.removeprefix("sequence.")
    is_real = np.ones(len(slots), np.float32)
    if field != name:
        slots, is_real = buffer.sequences(slots)
    if field == "is_real":
        return torch.from_numpy(is_real != 0)
    stored = getattr(buffer, f"{field}s")
    if field.endswith("observation"):
        rows = blueprint.observations(
            Rows(observations=stored, slots=slots.ravel(), size=slots.size)
        )
        return rows.unflatten(0, slots.shape)  # type: ignore[no-untyped-call, no-any-return]
    if field == "action":
        return torch.from_numpy(stored[slots].astype(np.int64))
    return torch.from_numpy(np.where(is_real, stored[slots], np.float32(PAST_THE_END[field])))
