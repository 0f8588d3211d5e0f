"""Rough cycles of a loop, by which its vector axis is chosen. They are the same on every CPU."""

import math

from replay_study.codegen.kernels import Array, Term
from replay_study.graph.node import Shape, in_order
from replay_study.jit.lanes import LANES

STEP = 0.4
"""One vector instruction."""
FOLD = 2.0
"""Adding up one vector's lanes, when 16 are done together."""
MULTIPLY_ADD, SPARSE_MULTIPLY_ADD = 0.5, 0.3
"""One vector's, in a product that takes every step, and in one that skips zeros."""
DOT_DISCOUNT = 0.6
"""A dot product's loads, multiplication and addition overlap."""
_SQUARE = 40.0
"""Transposing 16 x 16 floats."""


def vectors(shape: Shape, axis: int | None) -> int:
    """With lanes along this axis, or with none."""
    if axis is None:
        return math.prod(shape)
    return math.prod(shape) // shape[axis] * -(-shape[axis] // LANES)


def steps(term: Term) -> int:
    return sum(part.op != "number" for part in in_order([term]))


def unit_axis(array: Array) -> int | None:
    return array.strides.index(1) if 1 in array.strides else None


def transposing(shape: Shape, source_axis: int | None, axis: int) -> float:
    """A copy that is contiguous along another axis."""
    if source_axis is None:
        return float(math.prod(shape))
    squares = vectors(shape, axis) // shape[source_axis] * -(-shape[source_axis] // LANES)
    return min(_SQUARE * squares, float(math.prod(shape)))
