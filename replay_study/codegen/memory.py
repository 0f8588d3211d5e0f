"""Temporary arrays: where they lie, and how they are copied from one layout to another."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from replay_study.codegen import costs
from replay_study.codegen.kernels import (
    Array,
    Kernel,
    Map,
    Term,
    Transpose,
    arrays_of,
    dense,
    extent,
    load,
)
from replay_study.graph.node import Shape
from replay_study.jit.lanes import LANES


class Scratch(NamedTuple):
    """The one array that holds all temporary blocks."""

    offsets: list[int]
    size: int


class Memory:
    """A growing list of kernels, and the temporary blocks that they use."""

    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self._sizes: list[int] = []
        self._copies: dict[tuple[Array, Shape, int], Array] = {}

    def new(self, shape: Shape, innermost: int | None = None, spaced: bool = True) -> Array:
        array = dense(len(self._sizes), 0, shape, innermost, spaced)
        self._sizes.append(extent(array, shape))
        return array

    def cost_along(self, array: Array, shape: Shape, axis: int, may_repeat: bool = True) -> float:
        """Of `along`."""
        key = _copy_key(array, shape, axis, may_repeat)
        if key is None or key in self._copies:
            return 0.0
        return costs.transposing(key[1], costs.unit_axis(array), axis)

    def along(self, array: Array, shape: Shape, axis: int, may_repeat: bool = True) -> Array:
        """The same values, where a vector can be loaded along this axis."""
        if (key := _copy_key(array, shape, axis, may_repeat)) is None:
            return array
        if key not in self._copies:
            self._copies[key] = self.new(key[1], axis)
            self.copy(key[1], self._copies[key], array)
        return self._copies[key]

    def cost_of_term(self, term: Term, shape: Shape, axis: int) -> float:
        """Of a loop over it with vectors along this axis, and of the copies that it needs."""
        copies = sum(self.cost_along(array, shape, axis) for array in term.arrays())
        return copies + costs.vectors(shape, axis) * (costs.steps(term) + 1) * costs.STEP

    def term_along(self, term: Term, shape: Shape, axis: int | None) -> Term:
        return term if axis is None else term.with_arrays(lambda it: self.along(it, shape, axis))

    def copy(self, shape: Shape, out: Array, source: Array) -> None:
        shape, (out, source) = _coalesced(shape, [out, source])
        first, last = costs.unit_axis(source), costs.unit_axis(out)
        if (
            first is None
            or last is None
            or first == last
            or not source.strides[last]
            or costs.transposing(shape, first, last) == math.prod(shape)
        ):
            self.map(shape, out, load(source))
        else:
            order = [
                *(axis for axis in range(len(shape)) if axis not in (first, last)),
                first,
                last,
            ]
            sizes = tuple(shape[axis] for axis in order)
            self.kernels.append(Transpose(sizes, out.permuted(order), source.permuted(order)))

    def map(self, shape: Shape, out: Array, term: Term) -> None:
        """In the order of `out`'s memory, and in vectors if every array allows it."""
        arrays = term.arrays()
        shape, (out, *moved) = _coalesced(shape, [out, *arrays])
        lanes = out.strides[-1] == 1 and all(array.strides[-1] in (0, 1) for array in moved)
        term = term.with_arrays(dict(zip(arrays, moved, strict=True)).__getitem__)
        self.kernels.append(Map(shape, out, term, lanes))

    def lay_out(self) -> Scratch:
        """A block takes the place of those that are no longer needed, to stay in the cache."""
        lives: dict[int, list[int]] = {}
        for time, kernel in enumerate(self.kernels):
            for array in arrays_of(kernel):
                if isinstance(array.block, int):
                    lives.setdefault(array.block, [time, time])[1] = time
        offsets, live, end = [0] * len(self._sizes), list[int](), 0
        for block, (birth, _) in lives.items():
            live = sorted((it for it in live if lives[it][1] >= birth), key=offsets.__getitem__)
            for other in live:
                if offsets[block] + self._sizes[block] > offsets[other]:
                    offsets[block] = offsets[other] + self._sizes[other]
            live.append(block)
            end = max(end, offsets[block] + self._sizes[block])
        return Scratch(offsets, end + LANES)  # A last vector may be read whole.


def _copy_key(
    array: Array, shape: Shape, axis: int, may_repeat: bool
) -> tuple[Array, Shape, int] | None:
    stride = array.strides[axis]
    if stride == 1 or shape[axis] == 1 or (may_repeat and stride == 0):
        return None
    sizes = (n if array.strides[own] or own == axis else 1 for own, n in enumerate(shape))
    return array, tuple(sizes), axis


def _coalesced(shape: Shape, arrays: Sequence[Array]) -> tuple[Shape, list[Array]]:
    """Axes go in the first array's order, and are joined where all arrays run straight on."""
    long_axes = (axis for axis, size in enumerate(shape) if size > 1)
    sizes: list[int] = []
    columns: list[list[int]] = []
    for axis in sorted(long_axes, key=lambda axis: -abs(arrays[0].strides[axis])):
        size, strides = shape[axis], [array.strides[axis] for array in arrays]
        if columns and columns[-1] == [stride * size for stride in strides]:
            sizes[-1], columns[-1] = sizes[-1] * size, strides
        else:
            sizes.append(size)
            columns.append(strides)
    by_array = zip(*(columns or [[0] * len(arrays)]), strict=True)
    moved = [it._replace(strides=own) for it, own in zip(arrays, by_array, strict=True)]
    return tuple(sizes) or (1,), moved
