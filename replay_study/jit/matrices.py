"""The one matrix product behind the forward pass and both backward passes.

The product is cut into tiles that fit the CPU's registers. Each output element is summed in
the same order whatever the tile, and a zero that is skipped would have added nothing. So the
CPU and the skipping change the speed, and never the result.
"""

from collections.abc import Callable
from itertools import product as pairs
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from replay_study.jit.activations import emit_activate, emit_through
from replay_study.jit.blocking import blocking, tiles_for
from replay_study.jit.lanes import (
    LANES,
    VECTOR,
    ZERO,
    emit_constant,
    emit_fma,
)
from replay_study.jit.operands import INT, WORD, Indices, Marked, Operand, set_bits

Finish = Callable[[Any, Any, Any], None]
"""Takes a row, a panel and their sums."""


class _Tile:
    """Emits the running sums of some rows of some panels, which LLVM keeps in registers."""

    def __init__(self, builder: Any, rows: list[Any], panels: int) -> None:
        self.builder, self.rows, self.panels = builder, rows, panels
        cells = pairs(range(len(rows)), range(panels))
        self.sums = {cell: cgutils.alloca_once(builder, VECTOR) for cell in cells}

    def start(self, source: Operand | None) -> None:
        for (i, panel), running in self.sums.items():
            self.builder.store(source.vector(self.rows[i], panel) if source else ZERO, running)

    def add(self, left: Operand | None, right: Operand, step: Any) -> None:
        builder = self.builder
        rights = [right.vector(step, panel) for panel in range(self.panels)]
        lefts = [left.element(row, step) if left else emit_constant(1.0) for row in self.rows]
        for (i, panel), running in self.sums.items():
            grown = emit_fma(builder, lefts[i], rights[panel], builder.load(running))
            builder.store(grown, running)

    def finish(self, finish: Finish) -> None:
        for (i, panel), running in self.sums.items():
            finish(self.rows[i], INT(panel), self.builder.load(running))


class Tiles(NamedTuple):
    """Emits `start + left @ right`, and hands each vector of it to `finish`."""

    start: Operand | None
    left: Operand | None
    right: Operand
    finish: Finish

    def from_panel(self, first: Any) -> "Tiles":
        def finish(row: Any, panel: Any, sums: Any) -> None:
            self.finish(row, self.right.builder.add(first, panel), sums)

        start = self.start.from_column(first) if self.start else None
        return Tiles(start, self.left, self.right.from_column(first), finish)

    def emit_in_tiles(self, rows: Indices, depth: Indices, all_panels: int) -> None:
        """Every row takes the same steps. Shorter tiles take the rows that are left over."""
        builder, first = self.right.builder, INT(0)
        for height, most in tiles_for(rows.constant).items():
            panels = max(count for count in range(1, most + 1) if all_panels % count == 0)
            last = builder.sub(rows.size, builder.urem(builder.sub(rows.size, first), INT(height)))
            across = cgutils.for_range_slice(builder, INT(0), INT(all_panels), INT(panels))
            down = cgutils.for_range_slice(builder, first, last, INT(height))
            with across as (panel, _), down as (top, _):
                part = self.from_panel(panel)
                own = [rows.at(builder.add(top, INT(i))) for i in range(height)]
                tile = _Tile(builder, own, panels)
                tile.start(part.start)
                with depth.loop() as step:
                    tile.add(part.left, part.right, step)
                tile.finish(part.finish)
            first = last

    def emit_by_row(self, rows: Indices, marks: Any, words: Any, all_panels: int) -> None:
        """Every row takes its own steps, in strips of columns that are as even as can be."""
        builder = self.right.builder
        strips = max(all_panels // blocking().tiles[1], 1)
        narrow, wider = divmod(all_panels, strips)
        split = wider * (narrow + 1)
        for first, last, panels in (0, split, narrow + 1), (split, all_panels, narrow):
            if first < last:
                across = cgutils.for_range_slice(builder, INT(first), INT(last), INT(panels))
                with across as (panel, _):
                    self.from_panel(panel).emit_strip(rows, marks, words, panels)

    def emit_strip(self, rows: Indices, marks: Any, words: Any, panels: int) -> None:
        """A word of the depth at a time, so that its rows of `right` stay in the nearest cache."""
        builder = self.right.builder
        space = cgutils.alloca_once(builder, VECTOR, WORD * panels)
        space = builder.bitcast(space, VECTOR.element.as_pointer())
        unfinished = Operand(builder, space, INT(panels * LANES), INT(LANES))
        with cgutils.for_range(builder, words) as word, rows.loop() as row:
            first, tile = builder.mul(word.index, INT(WORD)), _Tile(builder, [row], panels)
            is_first = builder.icmp_signed("==", word.index, INT(0))
            is_last = builder.icmp_signed("==", word.index, builder.sub(words, INT(1)))
            with builder.if_else(is_first) as (then, otherwise):
                with then:
                    tile.start(self.start)
                with otherwise:
                    tile.start(unfinished)
            left = self.left.from_column(first) if self.left else None
            right = self.right.from_row(first)
            bits = builder.load(builder.gep(marks, [builder.add(first, row)]))
            with set_bits(builder, bits) as step:
                tile.add(left, right, step)
            with builder.if_else(is_last) as (then, otherwise):
                with then:
                    tile.finish(self.finish)
                with otherwise:
                    tile.finish(unfinished.store)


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
                None if of == types.none else Operand(builder, *cgutils.unpack_tuple(builder, it))
                for of, it in zip(signature.args[:4], values, strict=False)
            ]

            def store(row: Any, panel: Any, sums: Any) -> None:
                out.store(row, panel, finish(builder, kind, out.vector(row, panel), sums))

            out, product = operands[0], Tiles._make([*operands[1:], store])
            own_rows = Indices(builder, values[4], getattr(rows, "literal_value", None))
            if getattr(depth, "instance_class", None) is Marked:
                marks, words = cgutils.unpack_tuple(builder, values[5])
                product.emit_by_row(own_rows, marks, words, panels)
            else:
                product.emit_in_tiles(own_rows, Indices(builder, values[5]), panels)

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
