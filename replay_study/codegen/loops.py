"""The machine code of each kind of kernel."""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from replay_study.codegen import costs
from replay_study.codegen.instructions import INSTRUCTIONS
from replay_study.codegen.kernels import Indexed, Kernel, Map, Product, Reduce, Transfer, Transpose
from replay_study.codegen.products import emit_product
from replay_study.codegen.vectors import FLOAT, WORD32, Count, Index, Vectors, as_value
from replay_study.jit.blocking import blocking
from replay_study.jit.lanes import (
    LANES,
    VECTOR,
    emit_broadcast,
    emit_constant,
    emit_fma,
    emit_fold,
    emit_folds,
    emit_load,
    emit_shuffle,
    emit_store,
    pad,
)
from replay_study.jit.operands import INT
from replay_study.jit.transposes import transpose_registers

_COMBINATIONS = {"sum": ("add", 0.0), "max": ("maximum", -math.inf), "min": ("minimum", math.inf)}
_ELEMENTS = {"float32": FLOAT, "int32": WORD32, "uint8": ir.IntType(8)}


def emit(code: Vectors, kernel: Kernel) -> None:
    match kernel:
        case Map():
            _emit_map(code, kernel)
        case Reduce():
            _emit_reduce(code, kernel)
        case Transpose():
            _emit_transpose(code, kernel)
        case Product():
            emit_product(code, kernel)
        case Indexed():
            _emit_indexed(code, kernel)
        case Transfer():
            _emit_transfer(code, kernel)


def _emit_map(code: Vectors, kernel: Map) -> None:
    shape, out, term, lanes = kernel
    last = len(shape) - 1
    with code.loops(shape, range(last)) as outer:

        def body(start: Any, count: Count) -> None:
            index = outer | {last: start}
            (value,) = code.values([term], index, last if lanes else None)
            code.store(code.address(out, index), value, count)

        code.each_vector(shape[last], body, LANES if lanes else 1)


def _emit_reduce(code: Vectors, kernel: Reduce) -> None:
    op, shape, out, term, lanes = kernel
    builder, (name, neutral) = code.builder, _COMBINATIONS[op]
    combine, across = INSTRUCTIONS[name], costs.unit_axis(out)
    kept = [axis for axis, stride in enumerate(out.strides) if stride and axis != across]
    reduced = [axis for axis, stride in enumerate(out.strides) if not stride and axis != lanes]
    running = cgutils.alloca_once(builder, VECTOR)

    def add(index: Index, count: Count) -> None:
        before = builder.load(running)
        if op == "sum" and term.op == "mul":
            left, right = code.values(term.sources, index, lanes)
            after = emit_fma(builder, left, right, before)
        else:
            after = combine(builder, before, *code.values([term], index, lanes))
        builder.store(
            after if count == LANES else builder.select(code.mask(count), after, before), running
        )

    def vector_of_sums(outer: Index) -> Any:
        builder.store(emit_constant(neutral), running)
        with code.loops(shape, reduced) as inner:
            if lanes == across:
                add(outer | inner, LANES)
            else:
                code.each_vector(shape[lanes], lambda at, n: add(outer | inner | {lanes: at}, n))
        return builder.load(running)

    def body(start: Any, count: Count) -> None:
        index = outer | {across: start} if across is not None else outer
        if lanes == across:
            result = vector_of_sums(index)
        elif across is None:
            result = emit_broadcast(builder, emit_fold(builder, vector_of_sums(index), combine))
        else:  # The lanes of 16 vectors are combined at once.
            unfolded = cgutils.alloca_once(builder, VECTOR, LANES)
            with cgutils.for_range(builder, INT(count)) as each:
                own = index | {across: builder.add(as_value(start), each.index)}
                builder.store(vector_of_sums(own), builder.gep(unfolded, [each.index]))
            vectors = [builder.load(builder.gep(unfolded, [INT(i % count)])) for i in range(LANES)]
            result = emit_folds(builder, vectors, combine)
        code.store(code.address(out, index), result, count)

    with code.loops(shape, kept) as outer:
        code.each_vector(1 if across is None else shape[across], body)


def _emit_transpose(code: Vectors, kernel: Transpose) -> None:
    (shape, out, source), builder = kernel, code.builder
    down, along, size = len(shape) - 2, len(shape) - 1, blocking().register
    register = ir.VectorType(FLOAT, size)

    def square(top: Any, height: int, left: Any, width: int) -> None:
        index = outer | {down: top, along: left}
        first, to = code.address(source, index), code.address(out, index)
        starts = (builder.gep(first, [INT(i * source.strides[along])]) for i in range(width))
        rows = [emit_load(builder, start, register) for start in starts]
        turned = transpose_registers(builder, rows + [register(ir.Undefined)] * (size - width))
        for i, row in enumerate(turned[:height]):
            address = builder.gep(to, [INT(i * out.strides[down])])
            if width == size:
                emit_store(builder, address, row)
            else:
                code.store(
                    address,
                    emit_shuffle(builder, row, row, [i % size for i in range(LANES)]),
                    width,
                )

    def strip(top: Any, height: int) -> None:
        code.each_vector(shape[along], lambda left, width: square(top, height, left, width), size)

    with code.loops(shape, range(down)) as outer:
        code.each_vector(shape[down], strip, size)


def _emit_indexed(code: Vectors, kernel: Indexed) -> None:
    is_scatter, shape, elements, indices, table, stride, size, lanes = kernel
    builder, last = code.builder, len(shape) - 1

    def body(start: Any, count: Count) -> None:
        index, lane_axis = outer | {last: start}, last if lanes else None
        place = builder.load(code.address(indices, index))
        place = builder.select(builder.fcmp_ordered(">", place, FLOAT(0)), place, FLOAT(0))
        place = builder.select(
            builder.fcmp_ordered("<", place, FLOAT(size - 1)), place, FLOAT(size - 1)
        )
        offset = builder.mul(builder.fptosi(place, INT), INT(stride))
        there = builder.gep(code.address(table, index), [offset])
        held = emit_load(builder, there) if lanes else emit_broadcast(builder, builder.load(there))
        if is_scatter:
            code.store(there, builder.fadd(held, code.load(elements, index, lane_axis)), count)
        else:
            code.store(code.address(elements, index), held, count)

    with code.loops(shape, range(last)) as outer:
        code.each_vector(shape[last], body, LANES if lanes else 1)


def _emit_transfer(code: Vectors, kernel: Transfer) -> None:
    """It touches no byte outside a record, since the buffer's arrays have none to spare."""
    is_fetch, rows, (block, slots, kind, width), array = kernel
    builder = code.builder

    def body(start: Any, count: int) -> None:
        floats = ir.VectorType(FLOAT, count)
        own = builder.gep(first, [builder.add(builder.mul(row.index, INT(width)), as_value(start))])
        if kind == "bool":
            at = builder.lshr(
                builder.add(builder.mul(slot, INT(pad(width))), as_value(start)), INT(4)
            )
            word = builder.gep(builder.bitcast(records, ir.IntType(LANES).as_pointer()), [at])
            flags = builder.bitcast(
                builder.load(word, align=1), ir.VectorType(ir.IntType(1), LANES)
            )
            code.store(own, builder.uitofp(flags, VECTOR), count)
            return
        at = builder.add(builder.mul(slot, INT(width)), as_value(start))
        record = builder.gep(builder.bitcast(records, _ELEMENTS[kind].as_pointer()), [at])
        if is_fetch:
            pointer = builder.bitcast(record, ir.VectorType(_ELEMENTS[kind], count).as_pointer())
            held = builder.load(pointer, align=1)
            convert = {"int32": builder.sitofp, "uint8": builder.uitofp}.get(kind)
            emit_store(builder, own, convert(held, floats) if convert else held)
        else:
            emit_store(builder, record, emit_load(builder, own, floats))

    records, first = code.blocks[block], code.address(array, {})
    with cgutils.for_range(builder, INT(rows)) as row:
        place = builder.gep(builder.bitcast(code.blocks[slots], WORD32.as_pointer()), [row.index])
        slot = builder.sext(builder.load(place), INT)
        code.each_vector(width, body)
