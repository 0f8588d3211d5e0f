"""A convolution straight on a screen of booleans. So few are set that it visits only those."""

import numpy as np

from replay_study.jit import Bytes, Floats, Ints, compiled
from replay_study.jit.activations import activate
from replay_study.jit.lanes import LANES, broadcast, fma, load, store
from replay_study.jit.operands import WORD
from replay_study.networks import description
from replay_study.training.fused.convolution import Convolution
from replay_study.training.fused.layer import Layer
from replay_study.training.fused.zeros import mark, take_lowest


class Scatter(Convolution):
    """A tap joins an input to one position of the output, through one row of weights."""

    first_taps: Ints
    """The taps of input i are those from `first_taps[i]` up to `first_taps[i + 1]`."""
    tap_outputs: Ints
    tap_weights: Ints

    def __init__(self, layer: description.Convolution, below: Layer) -> None:
        super().__init__(layer, below)
        positions, cells = np.nonzero(self.patches >= 0)
        inputs = self.patches[positions, cells]
        order = np.argsort(inputs, kind="stable")
        counts = np.bincount(inputs, minlength=below.width)
        self.first_taps = np.append(0, counts.cumsum()).astype(np.int32)
        self.tap_outputs = (self.filters * positions[order]).astype(np.int32)
        self.tap_weights = (LANES * cells[order]).astype(np.int32)

    @compiled
    def forward(self, parameters: Floats, observations: Bytes, slots: Ints, rows: int) -> None:
        self.below.forward(parameters, observations, slots, rows)
        for unit in range(0, self.filters, LANES):
            weights = parameters[self.offset + unit // LANES * self.panel_size :]
            bias = load(weights, self.kernel_size * LANES)
            for row in range(rows):
                out = self.out[row * self.stride + unit :]
                for at in range(0, self.width, self.filters):
                    store(out, at, bias)
                self.scatter(row, out, self.tap_outputs, weights, self.tap_weights)
                for at in range(0, self.width, self.filters):
                    store(out, at, activate(self.activation, load(out, at)))

    @compiled
    def backward(self, parameters: Floats, gradient: Floats, rows: int) -> None:
        for unit in range(0, self.filters, LANES):
            sums = gradient[self.offset + unit // LANES * self.panel_size :]
            for row in range(rows):
                slopes, bias = self.out[row * self.stride + unit :], broadcast(0.0)
                for at in range(0, self.width, self.filters):
                    bias = bias + load(slopes, at)
                store(sums, self.kernel_size * LANES, load(sums, self.kernel_size * LANES) + bias)
                self.scatter(row, sums, self.tap_weights, slopes, self.tap_outputs)

    @compiled
    def scatter(self, row: int, sums: Floats, sums_at: Ints, terms: Floats, terms_at: Ints) -> None:
        """For each tap, add its input times its vector of `terms` to its vector of `sums`."""
        inputs, first_taps = self.below.out[row * self.input_stride :], self.first_taps
        for first in range(0, self.input_width, WORD):
            word = mark(inputs, first, self.input_width)
            while word:
                bit, word = take_lowest(word)
                value = inputs[first + bit]
                for tap in range(first_taps[first + bit], first_taps[first + bit + 1]):
                    to = sums_at[tap]
                    store(sums, to, fma(value, load(terms, terms_at[tap]), load(sums, to)))
