"""The fused linear layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.jit import Bytes, Constant, Floats, Ints, aligned_floats, compiled, inline
from replay_study.jit.activations import IDENTITY
from replay_study.jit.lanes import LANES, pad
from replay_study.jit.matrices import product, product_through
from replay_study.jit.operands import Marked, Matrix, Panels, choose
from replay_study.jit.transposes import transpose_block
from replay_study.networks.description import Linear
from replay_study.training.fused.layer import Layer, Places, Stacked
from replay_study.training.fused.zeros import (
    EACH_ZERO,
    Live,
    mark_by_unit,
    marked,
    picked,
    survey,
    what_to_skip,
)


class Dense(Stacked):
    """Weights lie in panels of 16 units: a row for each input, and then a row of biases."""

    units: Constant
    inputs: Constant
    bias_row: Constant
    panel_size: Constant
    input_skips: Constant
    slope_skips: Constant
    live_inputs: Live
    live_slopes: Live
    transposed: Floats

    def __init__(self, layer: Linear, below: Layer) -> None:
        inputs, width = int(below.cells.max()) + 1, pad(layer.units)
        bias_row = below.width if below.learns else inputs  # A transpose needs whole blocks.
        panel_size = LANES * (bias_row + 1)
        super().__init__(
            layer,
            below,
            size=panel_size * width // LANES,
            units=layer.units,
            inputs=inputs,
            bias_row=bias_row,
            panel_size=panel_size,
            input_skips=what_to_skip(below.has_zeros, width),
            slope_skips=what_to_skip(layer.activation == "relu", below.width),
            live_inputs=Live(below.width),
            live_slopes=Live(width),
            transposed=aligned_floats(below.width * width * below.learns),
        )

    @compiled
    def forward(self, parameters: Floats, observations: Bytes, slots: Ints, rows: int) -> None:
        self.below.forward(parameters, observations, slots, rows)
        below, live, weights = self.below.out, self.live_inputs, parameters[self.offset :]
        survey(self.input_skips, live, below, self.input_stride, self.input_width, rows)
        product(
            Panels(self.out, self.stride, LANES),
            Panels(weights[self.bias_row * LANES :], 0, self.panel_size),
            Matrix(below, self.input_stride, 1),
            Panels(weights, LANES, self.panel_size),
            rows,
            choose(self.input_skips, (self.inputs, picked(live), marked(live))),
            self.width,
            self.activation,
        )

    @compiled
    def prepare(self, parameters: Floats) -> None:
        if not self.is_first:
            self.below.prepare(parameters)
            weights = Panels(parameters[self.offset :], LANES, self.panel_size)
            transpose(self.transposed, weights, self.input_width, self.width)

    @compiled
    def backward(self, parameters: Floats, gradient: Floats, rows: int) -> None:
        self.add_gradient(gradient[self.offset :], rows)
        if not self.is_first:
            self.pass_slopes_down(rows)
            self.below.backward(parameters, gradient, rows)

    @compiled
    def add_gradient(self, gradient: Floats, rows: int) -> None:
        slopes, live = Panels(self.out, self.stride, LANES), self.live_inputs
        if self.input_skips == EACH_ZERO:
            mark_by_unit(live.found, self.input_width, rows)
        weights = Panels(gradient, LANES, self.panel_size)
        product(
            weights,
            weights,
            Matrix(self.below.out, 1, self.input_stride),
            slopes,
            choose(self.input_skips, (self.inputs, picked(live), self.inputs)),
            choose(self.input_skips, (rows, rows, Marked(live.found, 1))),
            self.width,
            IDENTITY,
        )
        biases = Panels(gradient[self.bias_row * LANES :], 0, self.panel_size)
        product(biases, biases, None, slopes, 1, rows, self.width, IDENTITY)

    @compiled
    def pass_slopes_down(self, rows: int) -> None:
        live = self.live_slopes
        survey(self.slope_skips, live, self.out, self.stride, self.width, rows)
        product_through(
            Panels(self.below.out, self.input_stride, LANES),
            None,
            Matrix(self.out, self.stride, 1),
            Panels(self.transposed, LANES, self.width * LANES),
            rows,
            choose(self.slope_skips, (self.units, picked(live), marked(live))),
            self.input_width,
            self.input_activation,
        )

    def places(self) -> Places:
        panel, lane = np.divmod(np.arange(self.units), LANES)
        first = self.offset + panel * self.panel_size + lane
        weights = first[:, None] + LANES * self.below.cells.ravel()
        return places_of_parts(self.layer, weights, first + LANES * self.bias_row)


def places_of_parts(layer: Linear, weights: NDArray[Any], biases: NDArray[Any]) -> Places:
    """Given the places of the whole layer's, by unit and by element of the layer below."""
    places: Places = {}
    for (weight, bias, _), rows, columns in layer.parts:
        places[weight] = weights[np.ix_(rows, columns)]
        places[str(bias)] = biases[list(rows)]
    return places


@inline
def transpose(out: Floats, weights: Panels, inputs: int, units: int) -> None:
    """Into panels of 16 inputs, with a row for each unit."""
    for unit in range(0, units, LANES):
        panel = weights.data[unit // LANES * weights.panel_step :]
        for source in range(0, inputs, LANES):
            transpose_block(out[source * units + unit * LANES :], panel[source * LANES :], LANES)
