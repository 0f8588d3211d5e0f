"""The last linear layer. Each action has its own block of weights, so one can be computed alone.

A row of outputs holds `pitch` floats for each action that is computed: a Q value, or padded atoms.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.jit import Constant, Floats, Ints, Longs, Struct, aligned_floats, compiled, inline
from replay_study.jit.activations import IDENTITY, through
from replay_study.jit.lanes import LANES, broadcast, fma, load, pad, store, total
from replay_study.jit.matrices import product, product_through
from replay_study.jit.operands import Matrix, Panels, Picked
from replay_study.training.fused.dense import transpose
from replay_study.training.fused.layer import CHUNK, Layer


class Head(Struct):
    """Its parameters are each action's `block` of weights, and then each action's biases."""

    below: Layer
    inputs: Constant
    input_stride: Constant
    input_activation: Constant
    is_first: Constant
    actions: Constant
    pitch: Constant
    block: Constant

    def __init__(self, below: Layer, actions: int, pitch: int, **fields: Any) -> None:
        super().__init__(
            below=below,
            inputs=below.width,
            input_stride=below.stride,
            input_activation=below.activation,
            is_first=not below.learns,
            actions=actions,
            pitch=pitch,
            block=below.width * pitch,
            **fields,
        )

    @compiled
    def forward_all(self, parameters: Floats, rows: int, out: Floats) -> None:
        """Every action's outputs, from what the layer below holds."""

    @compiled
    def forward_chosen(self, parameters: Floats, rows: int, chosen: Ints, out: Floats) -> None:
        """The outputs of one action in each row."""

    @compiled
    def prepare(self, parameters: Floats) -> None:
        """Get ready for `backward` with these parameters."""

    @compiled
    def backward(
        self, parameters: Floats, gradient: Floats, rows: int, chosen: Ints, slopes: Floats
    ) -> None:
        """Add to the gradient, and leave the slopes of the layer below in its `out`."""

    def size(self, blocks: int) -> int:
        return blocks * self.block + pad(blocks * self.pitch)

    def places(self, blocks: int, atoms: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of the weights, by unit and by element of the layer below, and of the biases."""
        action, atom = np.divmod(np.arange(blocks * atoms), atoms)
        lanes = min(self.pitch, LANES)
        first = action * self.block + atom // lanes * lanes * self.inputs + atom % lanes
        biases = blocks * self.block + action * self.pitch + atom
        return first[:, None] + lanes * self.below.cells.ravel(), biases


class ValueHead(Head):
    """One output for each action, whose block is a row of weights."""

    @compiled
    def forward_all(self, parameters: Floats, rows: int, out: Floats) -> None:
        features = self.below.out
        for row in range(rows):
            for action in range(self.actions):
                out[row * self.actions + action] = _value(self, features, parameters, row, action)

    @compiled
    def forward_chosen(self, parameters: Floats, rows: int, chosen: Ints, out: Floats) -> None:
        features = self.below.out
        for row in range(rows):
            out[row] = _value(self, features, parameters, row, chosen[row])

    @compiled
    def backward(
        self, parameters: Floats, gradient: Floats, rows: int, chosen: Ints, slopes: Floats
    ) -> None:
        features = self.below.out
        for row in range(rows):
            action, slope = chosen[row], slopes[row]
            gradient[self.actions * self.block + action] += slope
            for unit in range(0, self.inputs, LANES):
                here, there = row * self.input_stride + unit, action * self.block + unit
                feature = load(features, here)
                down = fma(slope, load(parameters, there), 0.0)
                store(gradient, there, fma(slope, feature, load(gradient, there)))
                if not self.is_first:
                    store(features, here, through(self.input_activation, feature, down))


@inline
def _value(head: Head, features: Floats, parameters: Floats, row: int, action: int) -> float:
    sums = broadcast(0.0)
    for unit in range(0, head.inputs, LANES):
        feature = load(features, row * head.input_stride + unit)
        sums = fma(feature, load(parameters, action * head.block + unit), sums)
    value: float = total(sums) + parameters[head.actions * head.block + action]
    return value


class AtomHead(Head):
    """Many outputs for each action, whose block is panels of 16 atoms."""

    atoms: Constant
    rows_by_action: Longs
    counts: Longs
    transposed: Floats

    def __init__(self, below: Layer, actions: int, atoms: int) -> None:
        super().__init__(
            below,
            actions,
            pad(atoms),
            atoms=atoms,
            rows_by_action=np.zeros(actions * CHUNK, np.int64),
            counts=np.zeros(actions, np.int64),
            transposed=aligned_floats(actions * below.width * pad(atoms)),
        )

    @compiled
    def forward_all(self, parameters: Floats, rows: int, out: Floats) -> None:
        features = Matrix(self.below.out, self.input_stride, 1)
        for action in range(self.actions):
            own = Panels(out[action * self.pitch :], self.actions * self.pitch, LANES)
            weights, biases = _block(self, parameters, action)
            product(own, biases, features, weights, rows, self.inputs, self.pitch, IDENTITY)

    @compiled
    def forward_chosen(self, parameters: Floats, rows: int, chosen: Ints, out: Floats) -> None:
        for action in range(self.actions):
            self.counts[action] = 0
        for row in range(rows):
            self.rows_by_action[chosen[row] * CHUNK + self.counts[chosen[row]]] = row
            self.counts[chosen[row]] += 1
        features, own = Matrix(self.below.out, self.input_stride, 1), Panels(out, self.pitch, LANES)
        for action in range(self.actions):
            weights, biases = _block(self, parameters, action)
            picked = _rows_of(self, action)
            product(own, biases, features, weights, picked, self.inputs, self.pitch, IDENTITY)

    @compiled
    def prepare(self, parameters: Floats) -> None:
        for action in range(self.actions):
            weights, _ = _block(self, parameters, action)
            transpose(self.transposed[action * self.block :], weights, self.inputs, self.pitch)

    @compiled
    def backward(
        self, parameters: Floats, gradient: Floats, rows: int, chosen: Ints, slopes: Floats
    ) -> None:
        features, own = self.below.out, Panels(slopes, self.pitch, LANES)
        columns = Matrix(features, 1, self.input_stride)
        for action in range(self.actions):
            weights, biases = _block(self, gradient, action)
            picked = _rows_of(self, action)
            product(weights, weights, columns, own, self.inputs, picked, self.pitch, IDENTITY)
            product(biases, biases, None, own, 1, picked, self.pitch, IDENTITY)
            if not self.is_first:
                product_through(
                    Panels(features, self.input_stride, LANES),
                    None,
                    Matrix(slopes, self.pitch, 1),
                    Panels(self.transposed[action * self.block :], LANES, self.pitch * LANES),
                    picked,
                    self.atoms,
                    self.inputs,
                    self.input_activation,
                )


@inline
def _block(head: AtomHead, vector: Floats, action: int) -> tuple[Panels, Panels]:
    biases = vector[head.actions * head.block + action * head.pitch :]
    weights = Panels(vector[action * head.block :], LANES, head.inputs * LANES)
    return weights, Panels(biases, 0, LANES)


@inline
def _rows_of(head: AtomHead, action: int) -> Picked:
    return Picked(head.rows_by_action[action * CHUNK :], head.counts[action])
