"""What all fused layers share, and the input. Each calls the one below it.

Units are padded with zeros to whole vectors. No slope reaches a padded unit, so it never learns.
A layer's output is overwritten by its own slopes on the way back, which keeps a small network
inside the first-level cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.jit import Bytes, Constant, Floats, Ints, Struct, aligned_floats, compiled
from replay_study.jit.activations import ACTIVATIONS, RELU
from replay_study.jit.arrays import copy_bytes
from replay_study.jit.lanes import LANES, from_bits, pad, store
from replay_study.jit.operands import WORD
from replay_study.networks import description
from replay_study.training.encoding import Encoding

CHUNK = WORD
"""Rows that go through the network together. Larger batches take turns, to stay in cache."""

Places = dict[str, NDArray[Any]]
"""Where each parameter lies in the flat vector."""


class Layer(Struct):
    """A chunk of outputs, in rows `stride` apart. A row is `width` floats, padding included."""

    width: Constant
    stride: Constant
    activation: Constant
    out: Floats

    def __init__(self, layer: description.Layer, **fields: Any) -> None:
        width = layer.positions * pad(layer.units)
        # Rows that are an odd number of cache lines apart use every set of the cache.
        stride = width | LANES if width > 2 * LANES else width
        super().__init__(
            width=width,
            stride=stride,
            activation=ACTIVATIONS[layer.activation],
            out=aligned_floats(CHUNK * stride),
            **fields,
        )
        starts = np.arange(0, width, pad(layer.units))
        self.cells = starts[:, None] + np.arange(layer.units)
        """Where each position's units lie in a row."""
        self.has_zeros = self.activation == RELU
        self.learns, self.end = False, 0

    @compiled
    def forward(self, parameters: Floats, observations: Bytes, slots: Ints, rows: int) -> None:
        """Fill `out` for these observations."""

    @compiled
    def prepare(self, parameters: Floats) -> None:
        """Get ready for `backward` with these parameters."""

    @compiled
    def backward(self, parameters: Floats, gradient: Floats, rows: int) -> None:
        """Add to the gradient, given the slopes before this layer's activation in `out`."""

    def places(self) -> Places:
        return {}


class Input(Layer):
    """Stored observations, as floats."""

    units: Constant
    stored_size: Constant
    is_float: Constant
    is_packed: Constant

    def __init__(self, encoding: Encoding) -> None:
        super().__init__(
            description.Layer(units=encoding.count),
            units=encoding.count,
            stored_size=encoding.size,
            is_float=encoding.dtype == np.float32,
            is_packed=encoding.is_packed,
        )
        self.has_zeros = encoding.is_packed

    @compiled
    def forward(self, parameters: Floats, observations: Bytes, slots: Ints, rows: int) -> None:
        outputs = self.out
        for row in range(rows):
            stored = observations[slots[row] * self.stored_size :]
            out = outputs[row * self.stride :]
            if self.is_float:
                copy_bytes(out, stored, self.stored_size)
            elif self.is_packed:
                for at in range(0, self.width, LANES):
                    store(out, at, from_bits(stored[at // 8] + 256 * np.int64(stored[at // 8 + 1])))
            else:
                for at in range(self.units):
                    out[at] = stored[at]


class Stacked(Layer):
    """A layer on top of another. Its parameters start at `offset` in the flat vector."""

    below: Layer
    input_width: Constant
    input_stride: Constant
    input_activation: Constant
    is_first: Constant
    """Nothing below it learns, so it passes no slopes down."""
    offset: int

    def __init__(self, layer: description.Layer, below: Layer, size: int, **fields: Any) -> None:
        super().__init__(
            layer,
            below=below,
            input_width=below.width,
            input_stride=below.stride,
            input_activation=below.activation,
            is_first=not below.learns,
            offset=below.end,
            **fields,
        )
        self.layer: Any = layer
        self.learns, self.end = below.learns or size > 0, below.end + size

    @compiled
    def prepare(self, parameters: Floats) -> None:
        self.below.prepare(parameters)
