"""The transpose of a square of vectors."""

from itertools import product as pairs
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from replay_study.jit.blocking import blocking
from replay_study.jit.lanes import (
    LANES,
    VECTOR,
    emit_load,
    emit_shuffle,
    emit_store,
)
from replay_study.jit.operands import INT, Operand


@intrinsic
def transpose_block(_typing: Any, out: Any, source: Any, row_step: Any) -> Any:
    """Transpose 16 x 16 floats into as many contiguous ones, a register's width at a time."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        out = Operand(builder, values[0], INT(LANES), INT(1))
        source = Operand(builder, values[1], values[2], INT(1))
        size = blocking().register
        register = ir.VectorType(VECTOR.element, size)
        for top, left in pairs(range(0, LANES, size), repeat=2):
            rows = [emit_load(builder, source.at(top + i, left), register) for i in range(size)]
            for i, row in enumerate(transpose_registers(builder, rows)):
                emit_store(builder, out.at(left + i, top), row)

    return types.void(out, source, types.int64), emit


def transpose_registers(builder: Any, rows: list[Any]) -> list[Any]:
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
