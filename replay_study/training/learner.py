"""The contract of a learner: the networks' arithmetic, and nothing else."""

from abc import abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.jit import Bytes, Floats, Ints, Struct, aligned_floats, compiled
from replay_study.training.buffer import Buffer
from replay_study.training.randomness import Random

Parameters = dict[str, NDArray[Any]]
"""A network's state, with the names and shapes of a torch `state_dict`."""


class Rows(Struct):
    """The observations in the first `size` of `slots`."""

    observations: Bytes
    slots: Ints
    size: int


class Query(Rows):
    """Rows whose Q values are wanted, for every action."""

    values: Floats

    def __init__(self, observations: Bytes, size: int, actions: int) -> None:
        slots, values = np.zeros(size, np.int32), np.zeros(size * actions, np.float32)
        super().__init__(observations=observations, slots=slots, size=size, values=values)


class Batch(Rows):
    """Rows to learn from. `actions` is indexed by slot, and the other arrays by row."""

    actions: Ints
    weights: Floats
    targets: Floats
    errors: Floats
    """Q minus the target, before the update."""

    def __init__(self, buffer: Buffer, size: int) -> None:
        super().__init__(
            observations=buffer.observations,
            actions=buffer.actions,
            slots=np.zeros(size, np.int32),
            size=size,
            weights=np.ones(size, np.float32),
            targets=aligned_floats(size),
            errors=aligned_floats(size),
        )


class Learner(Struct):
    """An online network, a target network and an optimizer."""

    actions: int

    @compiled
    def evaluate(self, query: Query, by_target: bool) -> bool:
        """Fill in `query.values`. False if any is not finite."""
        return False

    @compiled
    def fit(self, batch: Batch, learning_rate: float) -> bool:
        """One step on the mean weighted loss. False if an error or parameter is not finite."""
        return False

    @compiled
    def move_target(self, rate: float) -> None:
        """Move the target network this share of the way to the online one."""

    @abstractmethod
    def parameters(self) -> Parameters:
        """A copy of the online network."""

    @abstractmethod
    def draw_parameters(self) -> Parameters:
        """A newly initialised network, from the stream of weights."""

    @abstractmethod
    def restart(self, parameters: Parameters) -> None:
        """Load the online network and clear the optimizer's state."""

    @abstractmethod
    def activity(self, rows: Rows) -> list[Floats]:
        """For each hidden layer, its units' mean absolute output."""

    def close(self) -> None:
        """Undo any change to the process's global state."""


def draw_mlp(widths: list[int], random: Random) -> Parameters:
    """Xavier-uniform weights and zero biases, named as in `Sequential(Linear, ReLU, ...)`."""
    parameters: Parameters = {}
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        draws = np.empty((outputs, inputs))
        random.fill_uniform(draws, draws.size)
        bound = (6 / (inputs + outputs)) ** 0.5
        parameters[f"{2 * layer}.weight"] = (draws * (2 * bound) - bound).astype(np.float32)
        parameters[f"{2 * layer}.bias"] = np.zeros(outputs, np.float32)
    return parameters
