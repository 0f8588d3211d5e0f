"""The fused convolution. It scatters each input that is not zero, since on a screen few are."""

import numpy as np

from replay_study.jit import Bytes, Constant, Floats, Ints, compiled
from replay_study.jit.activations import RELU, activate, through
from replay_study.jit.lanes import LANES, broadcast, fma, load, pad, store, total
from replay_study.jit.matrices import WORD
from replay_study.networks import description
from replay_study.training.fused.layer import Layer, Places, Stacked
from replay_study.training.fused.zeros import mark, take_lowest


class Convolution(Stacked):
    """Weights lie in rows of filters: a row for each cell of the kernel, and a row of biases.

    A tap joins an input to one position of the output, through one row of weights.
    """

    filters: Constant
    """Padded."""
    biases_at: Constant
    first_taps: Ints
    """The taps of input i are those from `first_taps[i]` up to `first_taps[i + 1]`."""
    tap_outputs: Ints
    tap_weights: Ints

    def __init__(self, layer: description.Convolution, below: Layer) -> None:
        filters = pad(layer.units)
        inputs = _patches(layer, below)
        positions, kernel_cells = np.nonzero(inputs >= 0)
        order = np.argsort(inputs[positions, kernel_cells], kind="stable")
        counts = np.bincount(inputs[positions, kernel_cells], minlength=below.width)
        super().__init__(
            layer,
            below,
            size=filters * (inputs.shape[1] + 1),
            filters=filters,
            biases_at=filters * inputs.shape[1],
            first_taps=np.append(0, counts.cumsum()).astype(np.int32),
            tap_outputs=(filters * positions[order]).astype(np.int32),
            tap_weights=(filters * kernel_cells[order]).astype(np.int32),
        )

    @compiled
    def forward(self, parameters: Floats, observations: Bytes, slots: Ints, rows: int) -> None:
        self.below.forward(parameters, observations, slots, rows)
        weights = parameters[self.offset :]
        for row in range(rows):
            out = self.out[row * self.stride :]
            for unit in range(0, self.filters, LANES):
                bias = load(weights, self.biases_at + unit)
                for position in range(0, self.width, self.filters):
                    store(out, position + unit, bias)
            self.scatter(row, out, self.tap_outputs, weights, self.tap_weights)
            for at in range(0, self.width, LANES):
                store(out, at, activate(self.activation, load(out, at)))

    @compiled
    def backward(self, parameters: Floats, gradient: Floats, rows: int) -> None:
        sums = gradient[self.offset :]
        for row in range(rows):
            slopes = self.out[row * self.stride :]
            for unit in range(0, self.filters, LANES):
                bias = broadcast(0.0)
                for position in range(0, self.width, self.filters):
                    bias = bias + load(slopes, position + unit)
                store(sums, self.biases_at + unit, load(sums, self.biases_at + unit) + bias)
            self.scatter(row, sums, self.tap_weights, slopes, self.tap_outputs)
            if not self.is_first:
                self.pass_slopes_down(row, parameters[self.offset :])
        self.below.backward(parameters, gradient, rows)

    @compiled
    def scatter(self, row: int, sums: Floats, sums_at: Ints, terms: Floats, terms_at: Ints) -> None:
        """For each tap, add its input times its row of `terms` to its row of `sums`."""
        inputs, first_taps = self.below.out[row * self.input_stride :], self.first_taps
        for first in range(0, self.input_width, WORD):
            word = mark(inputs, first, self.input_width)
            while word:
                bit, word = take_lowest(word)
                value = inputs[first + bit]
                for tap in range(first_taps[first + bit], first_taps[first + bit + 1]):
                    to, source = sums[sums_at[tap] :], terms[terms_at[tap] :]
                    for unit in range(0, self.filters, LANES):
                        store(to, unit, fma(value, load(source, unit), load(to, unit)))

    @compiled
    def pass_slopes_down(self, row: int, weights: Floats) -> None:
        inputs, slopes = self.below.out[row * self.input_stride :], self.out[row * self.stride :]
        for at in range(self.input_width):
            if self.input_activation == RELU and inputs[at] == 0:
                continue
            sums = broadcast(0.0)
            for tap in range(self.first_taps[at], self.first_taps[at + 1]):
                own, kernel = slopes[self.tap_outputs[tap] :], weights[self.tap_weights[tap] :]
                for unit in range(0, self.filters, LANES):
                    sums = fma(load(own, unit), load(kernel, unit), sums)
            inputs[at] = total(through(self.input_activation, inputs[at], sums))

    def places(self) -> Places:
        weight, bias, shape = self.layer.filters
        units = self.offset + np.arange(shape[0])
        weights = units[:, None] + np.arange(0, self.biases_at, self.filters)
        biases = units + self.biases_at
        return {weight: weights.reshape(shape), bias: biases} | {None: biases}


def _patches(layer: description.Convolution, below: Layer) -> Ints:
    """For each position and each cell of the kernel, the input under it, or -1 for padding."""
    image = below.cells.ravel()[list(layer.sources)].reshape(layer.image)
    rows, columns = (
        np.arange(size)[:, None] * stride + np.arange(kernel) * dilation
        for size, stride, kernel, dilation in zip(
            layer.grid, layer.stride, layer.filters.shape[2:], layer.dilation, strict=True
        )
    )
    margins = zip(layer.padding, (rows.max(), columns.max()), strict=True)
    padded = np.pad(image, [(0, 0), *margins], constant_values=-1)
    patches = padded[:, rows[:, None, :, None], columns[None, :, None, :]]
    return np.moveaxis(patches, 0, 2).reshape(layer.positions, -1).astype(np.int32)
