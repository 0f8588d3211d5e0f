"""The one matrix product behind the forward pass and both backward passes, and a transpose.

The product is cut into tiles that fit the CPU's registers. Each output element is summed in
the same order whatever the tile, and a zero that is skipped would have added nothing. So the
CPU and the skipping change the speed, and never the result.
"""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product as pairs
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from replay_study.jit.activations import emit_activate, emit_through
from replay_study.jit.arrays import Floats, Ints, Longs
from replay_study.jit.compiler import cpu_features
from replay_study.jit.lanes import (
    LANES,
    VECTOR,
    ZERO,
    emit_broadcast,
    emit_constant,
    emit_fma,
    emit_load,
    emit_shuffle,
    emit_store,
)

WORD = 64
"""The bits in a word of marks."""

_INT = ir.IntType(64)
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


class _Blocking(NamedTuple):
    register: int
    """Floats in a register."""
    tiles: dict[int, int]
    """For each height of tile, the most panels that will not spill."""


def _blocking() -> _Blocking:
    features = cpu_features()
    if "avx512f" in features:
        return _Blocking(16, {8: 3, 4: 4, 2: 8, 1: 8})
    if "avx" in features:
        return _Blocking(8, {4: 1, 2: 2, 1: 4})
    if platform.machine().lower() in ("aarch64", "arm64"):  # LLVM may list no features there.
        return _Blocking(4, {4: 1, 2: 2, 1: 4})
    return _Blocking(4, {2: 1, 1: 2})


def _tiles_for(rows: int | None) -> dict[int, int]:
    """A constant count of rows leaves one short tile, where any count needs one of each height."""
    tiles = _blocking().tiles
    if rows is None:
        return tiles
    heights = [height for height in (max(tiles), rows % max(tiles)) if 0 < height <= rows]
    return {height: tiles[min(each for each in tiles if each >= height)] for height in heights}


def full_row() -> int:
    """The fewest columns at which a single row keeps the CPU busy, so that `Marked` pays."""
    return LANES * _blocking().tiles[1]


class _Operand:
    """Emits addresses in a `Matrix` or `Panels`."""

    def __init__(self, builder: Any, data: Any, row_step: Any, column_step: Any) -> None:
        self.builder, self.data, self.steps = builder, data, (row_step, column_step)

    def at(self, row: Any, column: Any) -> Any:
        return self.from_row(row).from_column(column).data

    def from_row(self, row: Any) -> "_Operand":
        return self._moved(row, self.steps[0])

    def from_column(self, column: Any) -> "_Operand":
        return self._moved(column, self.steps[1])

    def _moved(self, index: Any, step: Any) -> "_Operand":
        builder, index = self.builder, _INT(index) if isinstance(index, int) else index
        if step.type.is_pointer:
            offset = builder.load(builder.gep(step, [index]))
        else:
            offset = builder.mul(index, step)
        return _Operand(builder, builder.gep(self.data, [offset]), *self.steps)

    def vector(self, row: Any, panel: Any) -> Any:
        return emit_load(self.builder, self.at(row, panel))

    def element(self, row: Any, column: Any) -> Any:
        """In every lane."""
        return emit_broadcast(self.builder, self.builder.load(self.at(row, column)))


class _Indices:
    """Emits the indices of a `Picked`, or those below a count."""

    def __init__(self, builder: Any, kind: Any, value: Any) -> None:
        self.builder, self.constant = builder, getattr(kind, "literal_value", None)
        self.picks: Any
        self.picks, self.size = (
            (None, value) if value.type == _INT else cgutils.unpack_tuple(builder, value)
        )

    def at(self, place: Any) -> Any:
        return self.builder.load(self.builder.gep(self.picks, [place])) if self.picks else place

    @contextmanager
    def loop(self) -> Iterator[Any]:
        with cgutils.for_range(self.builder, self.size) as loop:
            yield self.at(loop.index)


@contextmanager
def _set_bits(builder: Any, word: Any) -> Iterator[Any]:
    """Emits a loop over the places of a word's set bits."""
    left = cgutils.alloca_once_value(builder, word)
    body, after = (builder.append_basic_block(name) for name in ("bit", "bits.end"))
    builder.cbranch(builder.icmp_unsigned("!=", word, _INT(0)), body, after)
    builder.position_at_end(body)
    bits = builder.load(left)
    yield builder.cttz(bits, cgutils.true_bit)
    bits = builder.and_(bits, builder.sub(bits, _INT(1)))
    builder.store(bits, left)
    builder.cbranch(builder.icmp_unsigned("!=", bits, _INT(0)), body, after)
    builder.position_at_end(after)


class _Tile:
    """Emits the running sums of some rows of some panels, which LLVM keeps in registers."""

    def __init__(self, builder: Any, rows: list[Any], panels: int) -> None:
        self.builder, self.rows, self.panels = builder, rows, panels
        cells = pairs(range(len(rows)), range(panels))
        self.sums = {cell: cgutils.alloca_once(builder, VECTOR) for cell in cells}

    def start(self, source: _Operand | None) -> None:
        for (i, panel), running in self.sums.items():
            self.builder.store(source.vector(self.rows[i], panel) if source else ZERO, running)

    def add(self, left: _Operand | None, right: _Operand, step: Any) -> None:
        builder = self.builder
        rights = [right.vector(step, panel) for panel in range(self.panels)]
        lefts = [left.element(row, step) if left else emit_constant(1.0) for row in self.rows]
        for (i, panel), running in self.sums.items():
            grown = emit_fma(builder, lefts[i], rights[panel], builder.load(running))
            builder.store(grown, running)

    def finish(self, out: _Operand, rule: Callable[[Any, Any], Any]) -> None:
        """The rule takes what `out` holds and the sum."""
        for (i, panel), running in self.sums.items():
            value = rule(out.vector(self.rows[i], panel), self.builder.load(running))
            emit_store(self.builder, out.at(self.rows[i], panel), value)


class _Product(NamedTuple):
    """Emits `out = finish(out, start + left @ right)`."""

    out: _Operand
    start: _Operand | None
    left: _Operand | None
    right: _Operand
    finish: Callable[[Any, Any], Any]

    def from_panel(self, panel: Any) -> "_Product":
        out, right = self.out.from_column(panel), self.right.from_column(panel)
        start = self.start.from_column(panel) if self.start else None
        return self._replace(out=out, start=start, right=right)

    def emit_in_tiles(self, rows: _Indices, depth: _Indices, all_panels: int) -> None:
        """Every row takes the same steps. Shorter tiles take the rows that are left over."""
        builder, first = self.out.builder, _INT(0)
        for height, most in _tiles_for(rows.constant).items():
            panels = max(count for count in range(1, most + 1) if all_panels % count == 0)
            last = builder.sub(rows.size, builder.urem(builder.sub(rows.size, first), _INT(height)))
            across = cgutils.for_range_slice(builder, _INT(0), _INT(all_panels), _INT(panels))
            down = cgutils.for_range_slice(builder, first, last, _INT(height))
            with across as (panel, _), down as (top, _):
                part = self.from_panel(panel)
                own = [rows.at(builder.add(top, _INT(i))) for i in range(height)]
                tile = _Tile(builder, own, panels)
                tile.start(part.start)
                with depth.loop() as step:
                    tile.add(part.left, part.right, step)
                tile.finish(part.out, part.finish)
            first = last

    def emit_by_row(self, rows: _Indices, marks: Any, words: Any, all_panels: int) -> None:
        """Every row takes its own steps, in strips of columns that are as even as can be."""
        builder = self.out.builder
        strips = max(all_panels // _blocking().tiles[1], 1)
        narrow, wider = divmod(all_panels, strips)
        split = wider * (narrow + 1)
        for first, last, panels in (0, split, narrow + 1), (split, all_panels, narrow):
            if first < last:
                across = cgutils.for_range_slice(builder, _INT(first), _INT(last), _INT(panels))
                with across as (panel, _):
                    self.from_panel(panel).emit_strip(rows, marks, words, panels)

    def emit_strip(self, rows: _Indices, marks: Any, words: Any, panels: int) -> None:
        """A word of the depth at a time, so that its rows of `right` stay in the nearest cache."""
        builder = self.out.builder
        space = cgutils.alloca_once(builder, VECTOR, WORD * panels)
        space = builder.bitcast(space, VECTOR.element.as_pointer())
        unfinished = _Operand(builder, space, _INT(panels * LANES), _INT(LANES))
        with cgutils.for_range(builder, words) as word, rows.loop() as row:
            first, tile = builder.mul(word.index, _INT(WORD)), _Tile(builder, [row], panels)
            is_first = builder.icmp_signed("==", word.index, _INT(0))
            is_last = builder.icmp_signed("==", word.index, builder.sub(words, _INT(1)))
            with builder.if_else(is_first) as (then, otherwise):
                with then:
                    tile.start(self.start)
                with otherwise:
                    tile.start(unfinished)
            left = self.left.from_column(first) if self.left else None
            right = self.right.from_row(first)
            bits = builder.load(builder.gep(marks, [builder.add(first, row)]))
            with _set_bits(builder, bits) as step:
                tile.add(left, right, step)
            with builder.if_else(is_last) as (then, otherwise):
                with then:
                    tile.finish(self.out, self.finish)
                with otherwise:
                    tile.finish(unfinished, lambda _old, value: value)


def _define_product(finish: Callable[..., Any]) -> Any:
    @intrinsic(prefer_literal=True)
    def multiply(
        _typing: Any,
        out: Any,
        start: Any,
        left: Any,
        right: Any,
        rows: Any,
        depth: Any,
        columns: Any,
        activation: Any,
    ) -> Any:
        panels, kind = columns.literal_value // LANES, activation.literal_value

        def emit(_context: Any, builder: Any, signature: Any, values: Any) -> None:
            operands: list[Any] = [
                None if of == types.none else _Operand(builder, *cgutils.unpack_tuple(builder, it))
                for of, it in zip(signature.args[:4], values, strict=False)
            ]
            product = _Product._make([*operands, partial(finish, builder, kind)])
            own_rows = _Indices(builder, rows, values[4])
            if getattr(depth, "instance_class", None) is Marked:
                marks, words = cgutils.unpack_tuple(builder, values[5])
                product.emit_by_row(own_rows, marks, words, panels)
            else:
                product.emit_in_tiles(own_rows, _Indices(builder, depth, values[5]), panels)

        return types.void(out, start, left, right, rows, depth, columns, activation), emit

    return multiply


# Each takes (out: Panels, start: Panels | None, left: Matrix | None, right: Panels, rows, depth,
# columns, activation). `left` is rows x depth, or all ones, and `right` is depth x columns. `rows`
# is a count or `Picked`. `depth` may also be `Marked`, for at most 64 rows if it has several words.
# The last two are constants, and `columns` is a multiple of 16.

product = _define_product(lambda builder, kind, _old, value: emit_activate(builder, kind, value))
"""`out = activation(start + left @ right)`"""

product_through = _define_product(emit_through)
"""`out = (start + left @ right) * the slope of the activation that gave out`"""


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
        start = builder.gep(builder.bitcast(table, _INT.as_pointer()), [bits])
        longs = ir.VectorType(_INT, 8)
        places = builder.zext(emit_load(builder, start, ir.VectorType(ir.IntType(8), 8)), longs)
        offset = builder.insert_element(longs(None), first, _INT(0))
        offsets = emit_shuffle(builder, offset, offset, [0] * 8)
        emit_store(builder, indices, builder.add(places, offsets))
        return builder.ctpop(bits)

    return types.int64(indices, types.int64, types.int64), emit


@intrinsic
def transpose_block(_typing: Any, out: Any, source: Any, row_step: Any) -> Any:
    """Transpose 16 x 16 floats into as many contiguous ones, a register's width at a time."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        out = _Operand(builder, values[0], _INT(LANES), _INT(1))
        source = _Operand(builder, values[1], values[2], _INT(1))
        size = _blocking().register
        register = ir.VectorType(VECTOR.element, size)
        for top, left in pairs(range(0, LANES, size), repeat=2):
            rows = [emit_load(builder, source.at(top + i, left), register) for i in range(size)]
            for i, row in enumerate(_transpose_registers(builder, rows)):
                emit_store(builder, out.at(left + i, top), row)

    return types.void(out, source, types.int64), emit


def _transpose_registers(builder: Any, rows: list[Any]) -> list[Any]:
    """Each round swaps one bit of the row's index with the same bit of the lane's."""
    size = len(rows)
    bit = size // 2
    while bit:
        upper = [size + lane - bit if lane & bit else lane for lane in range(size)]
        lower = [pick + bit for pick in upper]
        rows = [
            emit_shuffle(builder, rows[i & ~bit], rows[i | bit], lower if i & bit else upper)
            for i in range(size)
        ]
        bit //= 2
    return rows
