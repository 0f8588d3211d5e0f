"""The one matrix product behind the forward pass and both backward passes, and a transpose.

The product is cut into tiles that fit the CPU's registers. Each output element is summed in
the same order whatever the tile, so the CPU changes the speed and never the result.
"""

from collections.abc import Callable
from itertools import product as pairs
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from replay_study.jit.arrays import Floats
from replay_study.jit.compiler import cpu_features
from replay_study.jit.lanes import (
    LANES,
    VECTOR,
    ZERO,
    emit_broadcast,
    emit_fma,
    emit_gate,
    emit_load,
    emit_shuffle,
    emit_store,
)

_INT = ir.IntType(64)


class Matrix(NamedTuple):
    """Element (i, j) is `data[i * row_step + j * column_step]`."""

    data: Floats
    row_step: int
    column_step: int


class Panels(NamedTuple):
    """Columns 16p to 16p + 15 of row i start at `data[i * row_step + p * panel_step]`."""

    data: Floats
    row_step: int
    panel_step: int


def _blocking() -> tuple[int, dict[int, int]]:
    """Floats in a register, and for each height of tile the most panels that will not spill."""
    features = cpu_features()
    if "avx512f" in features:
        return 16, {8: 3, 4: 4, 2: 8, 1: 8}
    if "avx" in features:
        return 8, {4: 1, 2: 2, 1: 4}
    if "neon" in features:
        return 4, {4: 1, 2: 2, 1: 4}
    return 4, {2: 1, 1: 2}


class _Operand:
    """Emits addresses in a `Matrix` or `Panels`."""

    def __init__(self, builder: Any, data: Any, row_step: Any, column_step: Any) -> None:
        self.builder, self.data, self.steps = builder, data, (row_step, column_step)

    def at(self, row: Any, column: Any) -> Any:
        address = self.data
        for index, step in zip((row, column), self.steps, strict=True):
            index = _INT(index) if isinstance(index, int) else index
            address = self.builder.gep(address, [self.builder.mul(index, step)])
        return address

    def starting_at(self, row: Any, column: Any) -> "_Operand":
        return _Operand(self.builder, self.at(row, column), *self.steps)

    def vector(self, row: Any, panel: Any) -> Any:
        return emit_load(self.builder, self.at(row, panel))


def _operands(builder: Any, tuples: Any) -> list[_Operand]:
    return [_Operand(builder, *cgutils.unpack_tuple(builder, fields)) for fields in tuples]


class _Cell(NamedTuple):
    """One vector of a tile, for the rules that start and finish its sum."""

    out: _Operand
    right: _Operand
    row: int
    panel: int
    depth: Any


def _define_product(start: Callable[[_Cell], Any], finish: Callable[[_Cell, Any], Any]) -> Any:
    def emit_tile(operands: list[_Operand], height: int, panels: int, depth: Any) -> None:
        out, left, right = operands
        builder = out.builder
        cells = [_Cell(out, right, *at, depth) for at in pairs(range(height), range(panels))]
        sums = [cgutils.alloca_once_value(builder, start(cell)) for cell in cells]
        with cgutils.for_range(builder, depth) as inner:
            rights = [right.vector(inner.index, panel) for panel in range(panels)]
            for cell, running in zip(cells, sums, strict=True):
                factor = emit_broadcast(builder, builder.load(left.at(cell.row, inner.index)))
                grown = emit_fma(builder, factor, rights[cell.panel], builder.load(running))
                builder.store(grown, running)
        for cell, running in zip(cells, sums, strict=True):
            emit_store(builder, out.at(cell.row, cell.panel), finish(cell, builder.load(running)))

    @intrinsic(prefer_literal=True)
    def multiply(
        _typing: Any, out: Any, left: Any, right: Any, rows: Any, depth: Any, columns: Any
    ) -> Any:
        all_panels = columns.literal_value // LANES

        def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
            out, left, right = _operands(builder, values[:3])
            rows, depth = values[3:5]
            first = _INT(0)
            for height, most in _blocking()[1].items():  # Shorter tiles take the rows left over.
                panels = max(count for count in range(1, most + 1) if all_panels % count == 0)
                last = builder.sub(rows, builder.urem(builder.sub(rows, first), _INT(height)))
                across = cgutils.for_range_slice(builder, _INT(0), _INT(all_panels), _INT(panels))
                down = cgutils.for_range_slice(builder, first, last, _INT(height))
                with across as (panel, _), down as (row, _):
                    corners = (out, row, panel), (left, row, 0), (right, 0, panel)
                    tile = [operand.starting_at(i, j) for operand, i, j in corners]
                    emit_tile(tile, height, panels, depth)
                first = last

        return types.void(out, left, right, types.int64, types.int64, columns), emit

    return multiply


def _relu(cell: _Cell, value: Any) -> Any:
    builder = cell.out.builder
    return builder.select(builder.fcmp_ordered("<", value, ZERO), ZERO, value)  # Keeps NaN.


# Each takes (out: Panels, left: Matrix, right: Panels, rows, depth, columns), where `left` is
# rows x depth, `right` is depth x columns, and `columns` is a constant multiple of 16.

relu_product = _define_product(lambda cell: cell.right.vector(cell.depth, cell.panel), _relu)
"""`out = relu(left @ right + bias)`, where the bias is one more row of `right`."""

gated_product = _define_product(
    lambda _cell: VECTOR(None),
    lambda cell, value: emit_gate(cell.out.builder, cell.out.vector(cell.row, cell.panel), value),
)
"""`out = (out > 0) * (left @ right)`"""

add_product = _define_product(
    lambda cell: cell.out.vector(cell.row, cell.panel), lambda _cell, value: value
)
"""`out += left @ right`"""


@intrinsic
def transpose_block(_typing: Any, out: Any, source: Any) -> Any:
    """Transpose 16 x 16 contiguous floats into as many others, a register's width at a time."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        out, source = (_Operand(builder, data, _INT(LANES), _INT(1)) for data in values)
        size = _blocking()[0]
        register = ir.VectorType(VECTOR.element, size)
        for top, left in pairs(range(0, LANES, size), repeat=2):
            rows = [emit_load(builder, source.at(top + i, left), register) for i in range(size)]
            for i, row in enumerate(_transpose_registers(builder, rows)):
                emit_store(builder, out.at(left + i, top), row)

    return types.void(out, source), emit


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
