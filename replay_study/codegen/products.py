"""A product's kernel, from the same tiles as the built-in network's layers."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from replay_study.codegen.kernels import Product
from replay_study.codegen.vectors import Count, Vectors, as_value
from replay_study.jit.blocking import full_row
from replay_study.jit.lanes import LANES, ZERO, emit_load, emit_shuffle, pad
from replay_study.jit.matrices import Tiles
from replay_study.jit.operands import INT, WORD, Indices, Operand

_WORDS = ir.VectorType(INT, LANES)


def emit_product(code: Vectors, kernel: Product) -> None:
    shape, depth, out, left, right, term, skips_zeros = kernel
    builder, down, along = code.builder, len(shape) - 2, len(shape) - 1
    panels = pad(shape[along]) // LANES

    def tiles_from(top: Any) -> Tiles:
        def finish(row: Any, panel: Any, sums: Any) -> None:
            column = builder.mul(panel, INT(LANES))
            index = outer | {down: builder.add(top, row), along: column}
            count = builder.sub(INT(shape[along]), column) if shape[along] % LANES else LANES
            (value,) = code.values([term], index, along, sums)
            code.store(code.address(out, index), value, count)

        first = code.address(left, outer | {down: top})
        factors = Operand(builder, first, *map(INT, left.strides[down:]))
        vectors = Operand(builder, code.address(right, outer), INT(right.strides[down]), INT(LANES))
        return Tiles(None, factors, vectors, finish)

    def skipping(top: Any, rows: int) -> None:
        tiles, words = tiles_from(as_value(top)), -(-depth // WORD)
        marks = cgutils.alloca_once(builder, INT, words * WORD)
        mark = _mark_along_rows if left.strides[along] == 1 else _mark_down_columns
        mark(code, marks, tiles.left, rows, depth)
        tiles.emit_by_row(Indices(builder, INT(rows)), marks, INT(words), panels)

    with code.loops(shape, range(down)) as outer:
        if skips_zeros and shape[along] >= full_row():
            code.each_vector(shape[down], skipping, WORD)
        else:
            rows = Indices(builder, INT(shape[down]), shape[down])
            tiles_from(INT(0)).emit_in_tiles(rows, Indices(builder, INT(depth)), panels)


def _mark_along_rows(code: Vectors, marks: Any, left: Any, rows: int, depth: int) -> None:
    """Fill in a `Marked`'s words, where each row is contiguous."""
    builder = code.builder

    def word(first: Any, steps: int) -> None:
        bits = INT(0)
        for bit in range(0, steps, LANES):
            vector = emit_load(builder, left.at(row.index, builder.add(as_value(first), INT(bit))))
            flags = builder.bitcast(builder.fcmp_unordered("!=", vector, ZERO), ir.IntType(LANES))
            bits = builder.or_(bits, builder.shl(builder.zext(flags, INT), INT(bit)))
        bits = builder.and_(bits, INT((1 << steps) - 1)) if steps < WORD else bits
        builder.store(bits, builder.gep(marks, [builder.add(as_value(first), row.index)]))

    with cgutils.for_range(builder, INT(rows)) as row:
        code.each_vector(depth, word, WORD)


def _mark_down_columns(code: Vectors, marks: Any, left: Any, rows: int, depth: int) -> None:
    """Fill in a `Marked`'s words for 16 rows at once, where each column is contiguous."""
    builder = code.builder
    bits = cgutils.alloca_once(builder, _WORDS)

    def word(top: Any, first: Any, steps: Count) -> None:
        builder.store(_WORDS(None), bits)
        with cgutils.for_range(builder, INT(steps)) as step:
            vector = emit_load(builder, left.at(top, builder.add(as_value(first), step.index)))
            bit = builder.insert_element(_WORDS(None), builder.shl(INT(1), step.index), INT(0))
            before = builder.load(bits)
            after = builder.or_(before, emit_shuffle(builder, bit, bit, [0] * LANES))
            builder.store(
                builder.select(builder.fcmp_unordered("!=", vector, ZERO), after, before), bits
            )
        place = builder.gep(marks, [builder.add(as_value(first), as_value(top))])
        builder.store(builder.load(bits), builder.bitcast(place, _WORDS.as_pointer()), align=8)

    code.each_vector(
        rows, lambda top, _: code.each_vector(depth, lambda *own: word(top, *own), WORD)
    )
