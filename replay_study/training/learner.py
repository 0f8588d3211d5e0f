"""The contract of a learner: two networks and an optimizer, which know no loss."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from replay_study.jit import Bytes, Doubles, Floats, Ints, Struct, aligned_floats, compiled, inline
from replay_study.jit.lanes import pad
from replay_study.networks.description import Parameters
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import Buffer, Rows

if TYPE_CHECKING:
    from torch import nn


class Query(Rows):
    """Rows whose outputs are wanted, for every action."""

    outputs: Floats
    values: Floats
    """Q values, which an objective makes of the outputs. With no atoms they are one array."""

    def __init__(self, observations: Bytes, size: int, learner: "Learner") -> None:
        outputs = aligned_floats(size * learner.actions * learner.pitch)
        super().__init__(
            observations=observations,
            slots=np.zeros(size, np.int32),
            size=size,
            outputs=outputs,
            values=outputs if learner.pitch == 1 else aligned_floats(size * learner.actions),
        )


class Batch(Rows):
    """Rows to learn from. `actions` is indexed by slot, and the other arrays by row."""

    actions: Ints
    weights: Floats
    progress: float
    """The share of the budget that is spent."""
    outputs: Floats
    """The chosen actions', for an objective that is written by hand."""
    slopes: Floats
    """The derivative of the mean weighted loss in each output."""
    errors: Floats
    """What priorities follow. For DQN it is Q minus the target, before the update."""
    losses: Doubles
    values: Doubles
    """The chosen actions' Q values. These and `losses` are filled in only for diagnostics."""

    def __init__(self, buffer: Buffer, size: int, pitch: int) -> None:
        super().__init__(
            observations=buffer.observations,
            actions=buffer.actions,
            slots=np.zeros(size, np.int32),
            size=size,
            weights=np.ones(size, np.float32),
            outputs=aligned_floats(size * pitch),
            slopes=aligned_floats(size * pitch),
            errors=aligned_floats(size),
            losses=np.zeros(size),
            values=np.zeros(size),
        )


class Learner(Struct):
    """An online network, a target network and an optimizer."""

    actions: int
    pitch: int
    """The floats that an action's outputs take: 1 for a Q value, or its atoms, padded."""
    chunk: int
    """The most rows that `forward` and `backward` take at once."""
    measures_gradient: bool
    gradient_norm: float
    """Of the last step, before clipping, if it is measured."""

    def __init__(self, blueprint: Blueprint, atoms: int | None, **fields: Any) -> None:
        super().__init__(
            actions=blueprint.actions,
            pitch=pad(atoms) if atoms else 1,
            **fields,
        )
        self.blueprint = blueprint

    @compiled
    def evaluate(self, query: Query, by_target: bool) -> bool:
        """Fill in `query.outputs`. False if any is not finite."""
        return False

    @compiled
    def forward(self, batch: Batch, first: int, rows: int) -> None:
        """Fill in these rows of `batch.outputs`, from the online network."""

    @compiled
    def backward(self, batch: Batch, first: int, rows: int) -> None:
        """Add to the gradient, from the `batch.slopes` of the rows that last went forward."""

    @compiled
    def step(self, learning_rate: float) -> bool:
        """Descend the gradient, and clear it. False if a parameter is no longer finite."""
        return False

    @compiled
    def move_target(self, rate: float) -> None:
        """Move the target network this share of the way to the online one."""

    @abstractmethod
    def parameters(self) -> Parameters:
        """A copy of the online network."""

    @abstractmethod
    def load(self, parameters: Parameters) -> None:
        """Into the online network."""

    @abstractmethod
    def restart_optimizer(self) -> None:
        """Clear all of its state."""

    @abstractmethod
    def clear_moments(self, name: str, mask: Any) -> None:
        """The optimizer's, for the entries of a parameter that are under a mask."""

    def features(self, rows: Rows) -> list[Floats]:
        """What leaves each activation, by row, position and unit."""
        from replay_study.networks.watching import watch_features

        return watch_features(self.module().eval(), self.blueprint.observations(rows))

    def module(self) -> "nn.Module":
        """A copy of the online network, on the CPU."""
        return self.blueprint.module(self.parameters())

    @contextmanager
    def untouched(self) -> Iterator[None]:
        """What is asked inside leaves no trace, even on a module that keeps state."""
        yield


@inline
def are_finite(values: Floats, count: int) -> bool:
    finite = True
    for i in range(count):
        finite &= abs(values[i]) < np.float32(np.inf)
    return finite
