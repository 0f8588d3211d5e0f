"""The layers of the fused network. Each calls the one below it.

Widths are padded with zeros to whole vectors; a padded unit never fires, so it never learns.
A layer's output is overwritten by its own gradient on the way back, which keeps a small
network inside the first-level cache.
"""

from typing import Any

import numpy as np

from replay_study.jit import Constant, Floats, Ints, Struct, aligned_floats, compiled, inline
from replay_study.jit.lanes import LANES, broadcast, fma, gate, load, store, total
from replay_study.jit.matrices import (
    Matrix,
    Panels,
    add_product,
    gated_product,
    relu_product,
    transpose_block,
)

CHUNK = 64
"""Rows that go through the network together. Larger batches take turns, to stay in cache."""

_ONE = np.ones(1, np.float32)


def pad(width: int) -> int:
    return -(-width // LANES) * LANES


class Layer(Struct):
    """A chunk of activations, in rows `stride` apart. `width` is `units`, padded."""

    units: Constant
    width: Constant
    stride: Constant
    out: Floats

    def __init__(self, units: int, **fields: Any) -> None:
        width = pad(units)
        # Rows that are an odd number of cache lines apart use every set of the cache.
        stride = width | LANES if width > 2 * LANES else width
        out = aligned_floats(CHUNK * stride)
        super().__init__(units=units, width=width, stride=stride, out=out, **fields)

    @compiled
    def forward(self, parameters: Floats, observations: Floats, slots: Ints, rows: int) -> None:
        """Fill `out` for these observations."""

    @compiled
    def prepare(self, parameters: Floats) -> None:
        """Get ready for `backward` with these parameters."""

    @compiled
    def backward(self, gradient: Floats, rows: int) -> None:
        """Add to the gradient, given that of this layer's pre-activations in `out`."""

    @compiled
    def measure(self, rows: int, weight: float, is_fresh: bool) -> None:
        """Add each hidden unit's weighted outputs to its activity, or start that afresh."""


class Input(Layer):
    @compiled
    def forward(self, parameters: Floats, observations: Floats, slots: Ints, rows: int) -> None:
        out = self.out
        for row in range(rows):
            observation = observations[slots[row] * self.units :]
            for column in range(self.units):
                out[row * self.stride + column] = observation[column]


class Dense(Layer):
    """Linear, then ReLU. Weights are stored in panels of 16 units, each followed by its biases."""

    below: Layer
    inputs: Constant
    input_width: Constant
    input_stride: Constant
    panel_size: Constant
    is_first: Constant
    offset: int
    transposed: Floats
    one: Floats
    activity: Floats

    def __init__(self, below: Layer, units: int, offset: int) -> None:
        is_first = isinstance(below, Input)
        super().__init__(
            units,
            below=below,
            inputs=below.units,
            input_width=below.width,
            panel_size=LANES * ((below.units if is_first else below.width) + 1),
            input_stride=below.stride,
            is_first=is_first,
            offset=offset,
            transposed=aligned_floats(0 if is_first else below.width * pad(units)),
            one=_ONE,
            activity=np.empty(pad(units), np.float32),
        )
        self.end = offset + self.panel_size * self.width // LANES

    @compiled
    def forward(self, parameters: Floats, observations: Floats, slots: Ints, rows: int) -> None:
        self.below.forward(parameters, observations, slots, rows)
        inputs = Matrix(self.below.out, self.input_stride, 1)
        weights = _weights(self, parameters, 0)
        relu_product(_outputs(self), inputs, weights, rows, self.inputs, self.width)

    @compiled
    def prepare(self, parameters: Floats) -> None:
        if self.is_first:
            return
        self.below.prepare(parameters)
        weights, transposed = parameters[self.offset :], self.transposed
        for unit in range(0, self.width, LANES):
            # The biases may come along as a padded input's row, which its gate then shuts out.
            for source in range(0, self.input_width, LANES):
                block = weights[unit // LANES * self.panel_size + source * LANES :]
                transpose_block(transposed[source * self.width + unit * LANES :], block)

    @compiled
    def backward(self, gradient: Floats, rows: int) -> None:
        below, slopes = self.below.out, _outputs(self)
        inputs, ones = Matrix(below, 1, self.input_stride), Matrix(self.one, 0, 0)
        add_product(_weights(self, gradient, 0), inputs, slopes, self.inputs, rows, self.width)
        add_product(_weights(self, gradient, self.inputs), ones, slopes, 1, rows, self.width)
        if not self.is_first:
            gated_product(
                Panels(below, self.input_stride, LANES),
                Matrix(self.out, self.stride, 1),
                Panels(self.transposed, LANES, self.width * LANES),
                rows,
                self.units,
                self.input_width,
            )
            self.below.backward(gradient, rows)

    @compiled
    def measure(self, rows: int, weight: float, is_fresh: bool) -> None:
        self.below.measure(rows, weight, is_fresh)
        for unit in range(0, self.width, LANES):
            sums = broadcast(0.0) if is_fresh else load(self.activity, unit)
            for row in range(rows):
                sums = fma(weight, load(self.out, row * self.stride + unit), sums)
            store(self.activity, unit, sums)

    def positions(self) -> tuple[Ints, Ints]:
        """Where torch's weight and bias are in the parameter vector."""
        panel, lane = np.divmod(np.arange(self.units, dtype=np.int32), LANES)
        first = self.offset + panel * self.panel_size + lane
        rows = LANES * np.arange(self.inputs, dtype=np.int32)
        return first[:, None] + rows, first + self.inputs * LANES


@inline
def _outputs(layer: Dense) -> Panels:
    return Panels(layer.out, layer.stride, LANES)


@inline
def _weights(layer: Dense, vector: Floats, first_row: int) -> Panels:
    return Panels(vector[layer.offset + first_row * LANES :], LANES, layer.panel_size)


class Head(Struct):
    """The last linear layer: a row of weights per action, so that one can be computed alone."""

    below: Layer
    inputs: Constant
    input_stride: Constant
    actions: Constant
    offset: int

    def __init__(self, below: Layer, actions: int, offset: int) -> None:
        super().__init__(
            below=below,
            inputs=below.width,
            input_stride=below.stride,
            actions=actions,
            offset=offset,
        )
        self.end = offset + actions * self.inputs + pad(actions)

    @compiled
    def all_values(self, parameters: Floats, rows: int, out: Floats) -> None:
        features, weights = self.below.out, parameters[self.offset :]
        for row in range(rows):
            for action in range(self.actions):
                out[row * self.actions + action] = _value(self, features, weights, row, action)

    @compiled
    def chosen_values(self, parameters: Floats, rows: int, chosen: Ints, out: Floats) -> None:
        features, weights = self.below.out, parameters[self.offset :]
        for row in range(rows):
            out[row] = _value(self, features, weights, row, chosen[row])

    @compiled
    def backward(
        self, parameters: Floats, gradient: Floats, rows: int, chosen: Ints, slopes: Floats
    ) -> None:
        """`slopes` holds the loss's derivative in each row's chosen value."""
        features, weights, sums = self.below.out, parameters[self.offset :], gradient[self.offset :]
        for row in range(rows):
            action, slope = chosen[row], slopes[row]
            sums[self.actions * self.inputs + action] += slope
            for unit in range(0, self.inputs, LANES):
                here, there = row * self.input_stride + unit, action * self.inputs + unit
                feature = load(features, here)
                store(sums, there, fma(slope, feature, load(sums, there)))
                store(features, here, gate(feature, slope * load(weights, there)))
        self.below.backward(gradient, rows)

    def positions(self) -> tuple[Ints, Ints]:
        actions = np.arange(self.actions, dtype=np.int32)
        columns = np.arange(self.below.units, dtype=np.int32)
        biases = self.offset + self.actions * self.inputs + actions
        return self.offset + actions[:, None] * self.inputs + columns, biases


@inline
def _value(head: Head, features: Floats, weights: Floats, row: int, action: int) -> float:
    sums = broadcast(0.0)
    for unit in range(0, head.inputs, LANES):
        feature = load(features, row * head.input_stride + unit)
        sums = fma(feature, load(weights, action * head.inputs + unit), sums)
    value: float = total(sums) + weights[head.actions * head.inputs + action]
    return value
