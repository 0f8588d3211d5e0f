"""What a schedule consists of: arrays in memory, and the loops that fill them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from replay_study.graph.node import Shape, View, in_order
from replay_study.jit.lanes import LANES, pad


class Array(NamedTuple):
    """Element i is the float at `offset + i · strides` of a block. A stride of 0 broadcasts."""

    block: str | int
    """The name of an array that the caller binds, or the number of a temporary one."""
    offset: int
    strides: Shape

    def viewed(self, how: View) -> "Array":
        offset = self.offset + sum(map(math.prod, zip(how.offsets, self.strides, strict=True)))
        strides = (step and step * self.strides[axis] for axis, step in how.steps)
        return Array(self.block, offset, tuple(strides))

    def permuted(self, order: Shape | list[int]) -> "Array":
        return self._replace(strides=tuple(self.strides[axis] for axis in order))


def dense(
    block: str | int, offset: int, shape: Shape, innermost: int | None = None, spaced: bool = False
) -> Array:
    """Row by row, but for one axis that may be moved to the end.

    Rows a multiple of 1 KB apart would crowd into few sets of the cache. `spaced` adds a line.
    """
    strides, size = [0] * len(shape), 1
    for axis in sorted(range(len(shape)), key=lambda axis: (axis != innermost, -axis)):
        strides[axis] = size if shape[axis] > 1 else 0
        size = size * shape[axis] + (
            LANES if spaced and size == 1 and shape[axis] % 256 == 0 else 0
        )
    return Array(block, offset, tuple(strides))


def extent(array: Array, shape: Shape) -> int:
    """The floats from its first element to past its last, in whole vectors."""
    return pad(1 + sum((size - 1) * step for size, step in zip(shape, array.strides, strict=True)))


class Slots(NamedTuple):
    """Some records of a replay buffer's array, in the order of an int32 array of slots."""

    block: str
    slots: str
    kind: str
    """`float32`, `int32`, `uint8`, or `bool` for bits that are padded to whole vectors."""
    width: int
    """The elements in a record."""


@dataclass(frozen=True, eq=False)
class Term:
    """What a loop computes for one element: an instruction, `number`, `load`, or `product`."""

    op: str
    sources: tuple["Term", ...] = ()
    number: float = 0.0
    array: Array | None = None

    def arrays(self) -> list[Array]:
        return list(dict.fromkeys(term.array for term in in_order([self]) if term.array))

    def with_arrays(self, change: Callable[[Array], Array]) -> "Term":
        new: dict[Term, Term] = {}
        for term in in_order([self]):
            sources = tuple(new[source] for source in term.sources)
            new[term] = Term(term.op, sources, term.number, term.array and change(term.array))
        return new[self]


def load(array: Array) -> Term:
    return Term("load", array=array)


class Map(NamedTuple):
    """`out = term`. With `lanes`, the last axis goes in vectors, and has strides of 0 or 1."""

    shape: Shape
    out: Array
    term: Term
    lanes: bool


class Reduce(NamedTuple):
    """Combine the term over the axes on which `out` has no stride."""

    op: str
    shape: Shape
    out: Array
    term: Term
    lane_axis: int


class Transpose(NamedTuple):
    """A copy whose source is contiguous on the last axis but one, and `out` on the last."""

    shape: Shape
    out: Array
    source: Array


class Product(NamedTuple):
    """`out = term`, in which `product` is `left @ right`. Columns are contiguous."""

    shape: Shape
    depth: int
    out: Array
    left: Array
    right: Array
    term: Term
    skips_zeros: bool


class Indexed(NamedTuple):
    """A gather, or a scatter that adds. `table` moves by `stride` for each unit of the index."""

    is_scatter: bool
    shape: Shape
    elements: Array
    indices: Array
    table: Array
    stride: int
    size: int
    lanes: bool


class Transfer(NamedTuple):
    """Fetch records into a dense array, or keep them from one."""

    is_fetch: bool
    rows: int
    records: Slots
    array: Array


Kernel = Map | Reduce | Transpose | Product | Indexed | Transfer


def blocks_of(kernel: Kernel) -> list[str | int]:
    records = [kernel.records.block, kernel.records.slots] if isinstance(kernel, Transfer) else []
    return list(dict.fromkeys([*(array.block for array in arrays_of(kernel)), *records]))


def arrays_of(kernel: Kernel) -> list[Array]:
    found = [part for part in kernel if isinstance(part, Array)]
    return found + [it for part in kernel if isinstance(part, Term) for it in part.arrays()]
