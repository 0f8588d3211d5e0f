"""What a product is given: matrices, and which of their rows and steps to visit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from replay_study.jit.arrays import Floats, Ints, Longs
from replay_study.jit.lanes import (
    emit_broadcast,
    emit_load,
    emit_shuffle,
    emit_store,
)

WORD = 64
"""The bits in a word of marks."""

INT = ir.IntType(64)
_PLACES = b"".join(
    bytes(place for place in range(8) if byte >> place & 1).ljust(8) for byte in range(256)
)


class Matrix(NamedTuple):
    """Element (i, j) is `data[i * row_step + j * column_step]`.

    In place of a step, here and in `Panels`, a table may hold the offset of each row or column.
    """

    data: Floats
    row_step: int | Ints
    column_step: int | Ints


class Panels(NamedTuple):
    """Columns 16p to 16p + 15 of row i start at `data[i * row_step + p * panel_step]`."""

    data: Floats
    row_step: int | Ints
    panel_step: int


class Picked(NamedTuple):
    """Some rows, or some steps of the depth, in ascending order."""

    indices: Longs
    size: int


class Marked(NamedTuple):
    """Each row's own steps of the depth: bit b of `marks[64 * w + row]` is step `64 * w + b`."""

    marks: Longs
    words: int


class Operand:
    """Emits addresses in a `Matrix` or `Panels`."""

    def __init__(self, builder: Any, data: Any, row_step: Any, column_step: Any) -> None:
        self.builder, self.data, self.steps = builder, data, (row_step, column_step)

    def at(self, row: Any, column: Any) -> Any:
        return self.from_row(row).from_column(column).data

    def from_row(self, row: Any) -> "Operand":
        return self._moved(row, self.steps[0])

    def from_column(self, column: Any) -> "Operand":
        return self._moved(column, self.steps[1])

    def _moved(self, index: Any, step: Any) -> "Operand":
        builder, index = self.builder, INT(index) if isinstance(index, int) else index
        if step.type.is_pointer:
            offset = builder.load(builder.gep(step, [index]))
        else:
            offset = builder.mul(index, step)
        return Operand(builder, builder.gep(self.data, [offset]), *self.steps)

    def vector(self, row: Any, panel: Any) -> Any:
        return emit_load(self.builder, self.at(row, panel))

    def store(self, row: Any, panel: Any, vector: Any) -> None:
        emit_store(self.builder, self.at(row, panel), vector)

    def element(self, row: Any, column: Any) -> Any:
        """In every lane."""
        return emit_broadcast(self.builder, self.builder.load(self.at(row, column)))


class Indices:
    """Emits the indices of a `Picked`, or those below a count."""

    def __init__(self, builder: Any, value: Any, constant: int | None = None) -> None:
        self.builder, self.constant = builder, constant
        self.picks: Any
        self.picks, self.size = (
            (None, value) if value.type == INT else cgutils.unpack_tuple(builder, value)
        )

    def at(self, place: Any) -> Any:
        return self.builder.load(self.builder.gep(self.picks, [place])) if self.picks else place

    @contextmanager
    def loop(self) -> Iterator[Any]:
        with cgutils.for_range(self.builder, self.size) as loop:
            yield self.at(loop.index)


@contextmanager
def set_bits(builder: Any, word: Any) -> Iterator[Any]:
    """Emits a loop over the places of a word's set bits."""
    left = cgutils.alloca_once_value(builder, word)
    body, after = (builder.append_basic_block(name) for name in ("bit", "bits.end"))
    builder.cbranch(builder.icmp_unsigned("!=", word, INT(0)), body, after)
    builder.position_at_end(body)
    bits = builder.load(left)
    yield builder.cttz(bits, cgutils.true_bit)
    bits = builder.and_(bits, builder.sub(bits, INT(1)))
    builder.store(bits, left)
    builder.cbranch(builder.icmp_unsigned("!=", bits, INT(0)), body, after)
    builder.position_at_end(after)


@intrinsic(prefer_literal=True)
def choose(_typing: Any, constant: Any, options: Any) -> Any:
    """`options[constant]`, where they may differ in type. Only the chosen one is compiled on."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.extract_value(values[1], constant.literal_value)

    return options[constant.literal_value](constant, options), emit


@intrinsic
def pick(_typing: Any, indices: Any, first: Any, bits: Any) -> Any:
    """Write `first` plus the place of each set bit of a byte, and count them. It writes 8."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        indices, first, bits = values
        table = context.insert_const_bytes(builder.module, _PLACES)
        start = builder.gep(builder.bitcast(table, INT.as_pointer()), [bits])
        longs = ir.VectorType(INT, 8)
        places = builder.zext(emit_load(builder, start, ir.VectorType(ir.IntType(8), 8)), longs)
        offset = builder.insert_element(longs(None), first, INT(0))
        offsets = emit_shuffle(builder, offset, offset, [0] * 8)
        emit_store(builder, indices, builder.add(places, offsets))
        return builder.ctpop(bits)

    return types.int64(indices, types.int64, types.int64), emit
