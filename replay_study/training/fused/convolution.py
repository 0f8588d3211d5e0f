"""The fused convolution: a linear layer at each position, whose inputs are listed in a table."""

import numpy as np

from replay_study.jit import Bytes, Constant, Floats, Ints, aligned_floats, compiled, inline
from replay_study.jit.activations import IDENTITY, through
from replay_study.jit.lanes import LANES, broadcast, load, pad, store
from replay_study.jit.matrices import product
from replay_study.jit.operands import Matrix, Panels
from replay_study.jit.transposes import transpose_block
from replay_study.networks import description
from replay_study.training.fused.layer import Layer, Places, Stacked

_ROWS = 32


class Convolution(Stacked):
    """Weights lie as a linear layer's do, with a row for each cell of the kernel."""

    filters: Constant
    """Padded."""
    kernel_size: Constant
    panel_size: Constant
    patches: Ints
    """For each position, the input under each cell of the kernel."""
    filter_offsets: Ints
    sum_offsets: Ints
    turned: Floats
    sums: Floats

    def __init__(self, layer: description.Convolution, below: Layer) -> None:
        filters, patches = pad(layer.units), _patches(layer, below)
        kernel_size = patches.shape[1]
        panel, lane = np.divmod(np.arange(filters, dtype=np.int32), LANES)
        super().__init__(
            layer,
            below,
            size=filters * (kernel_size + 1),
            filters=filters,
            kernel_size=kernel_size,
            panel_size=LANES * (kernel_size + 1),
            patches=patches,
            filter_offsets=panel * LANES * (kernel_size + 1) + lane,
            sum_offsets=patches * _ROWS,
            turned=aligned_floats(filters * _ROWS),
            sums=aligned_floats(below.width * _ROWS * below.learns),
        )

    @compiled
    def forward(self, parameters: Floats, observations: Bytes, slots: Ints, rows: int) -> None:
        self.below.forward(parameters, observations, slots, rows)
        weights, biases = _panels(self, parameters)
        for position in range(self.width // self.filters):
            out, patch = _at(self, position)
            inputs = Matrix(self.below.out, self.input_stride, patch)
            product(
                out, biases, inputs, weights, rows, self.kernel_size, self.filters, self.activation
            )

    @compiled
    def backward(self, parameters: Floats, gradient: Floats, rows: int) -> None:
        weights, biases = _panels(self, gradient)
        for position in range(self.width // self.filters):
            slopes, patch = _at(self, position)
            inputs = Matrix(self.below.out, patch, self.input_stride)
            product(
                weights, weights, inputs, slopes, self.kernel_size, rows, self.filters, IDENTITY
            )
            product(biases, biases, None, slopes, 1, rows, self.filters, IDENTITY)
        if not self.is_first:
            for first in range(0, rows, _ROWS):
                self.pass_slopes_down(parameters, first)
            self.below.backward(parameters, gradient, rows)

    @compiled
    def pass_slopes_down(self, parameters: Floats, first: int) -> None:
        """Patches overlap, so slopes are added up by input, with 32 rows in the lanes."""
        turned, sums, turned_step = self.turned, self.sums, self.filters * LANES
        weights = Matrix(parameters[self.offset :], LANES, self.filter_offsets)
        for position in range(self.width // self.filters):
            slopes, _ = _at(self, position)
            for row in range(0, _ROWS, LANES):
                for unit in range(0, self.filters, LANES):
                    block = slopes.data[(first + row) * self.stride + unit :]
                    transpose_block(turned[row * self.filters + unit * LANES :], block, self.stride)
            own = Panels(sums, self.sum_offsets[position * self.kernel_size :], LANES)
            by_filter = Panels(turned, LANES, turned_step)
            product(own, own, weights, by_filter, self.kernel_size, self.filters, _ROWS, IDENTITY)
        for at in range(0, self.input_width, LANES):
            for row in range(0, _ROWS, LANES):
                transpose_block(turned, sums[at * _ROWS + row :], _ROWS)
                for i in range(LANES):
                    inputs = self.below.out[(first + row + i) * self.input_stride + at :]
                    slope = load(turned, i * LANES)
                    store(inputs, 0, through(self.input_activation, load(inputs, 0), slope))
                    store(sums, (at + i) * _ROWS + row, broadcast(0.0))

    def places(self) -> Places:
        weight, bias, shape = self.layer.filters
        first = self.offset + self.filter_offsets[: shape[0]]
        weights = first[:, None] + LANES * np.arange(self.kernel_size)
        biases = first + LANES * self.kernel_size
        return {weight: weights.reshape(shape), bias: biases}


@inline
def _panels(layer: Convolution, vector: Floats) -> tuple[Panels, Panels]:
    """The weights and the biases."""
    own = vector[layer.offset :]
    biases = Panels(own[layer.kernel_size * LANES :], 0, layer.panel_size)
    return Panels(own, LANES, layer.panel_size), biases


@inline
def _at(layer: Convolution, position: int) -> tuple[Panels, Ints]:
    """A position's outputs, and its patch."""
    first = position * layer.kernel_size
    outputs = Panels(layer.out[position * layer.filters :], layer.stride, LANES)
    return outputs, layer.patches[first:]


def _patches(layer: description.Convolution, below: Layer) -> Ints:
    """For each position and each cell of the kernel, the input under it."""
    image = below.cells.ravel()[list(layer.sources)].reshape(layer.image)
    sizes = zip(layer.grid, layer.filters.shape[2:], strict=True)
    rows, columns = (np.arange(size)[:, None] + np.arange(kernel) for size, kernel in sizes)
    patches = image[:, rows[:, None, :, None], columns[None, :, None, :]]
    return np.moveaxis(patches, 0, 2).reshape(layer.positions, -1).astype(np.int32, order="C")
