"""Emit loops, and loads and stores of vectors, in LLVM's IR."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from replay_study.codegen.instructions import INSTRUCTIONS
from replay_study.codegen.kernels import Array, Term
from replay_study.graph.node import Shape, in_order
from replay_study.jit.lanes import (
    INTEGERS,
    LANES,
    VECTOR,
    emit_broadcast,
    emit_constant,
    emit_load,
    emit_store,
)
from replay_study.jit.operands import INT

Index = dict[int, Any]
"""The position along each axis that is not at 0: a number, or a value of the IR."""
Count = Any
"""The lanes of a vector that hold elements: a number, or a value of the IR, which may pass 16."""

FLOAT, WORD32 = VECTOR.element, INTEGERS.element


def as_value(number: Any) -> Any:
    return INT(number) if isinstance(number, int) else number


class Vectors:
    """`blocks` has the address of each block's first float."""

    def __init__(self, builder: Any, blocks: Mapping[str | int, Any]) -> None:
        self.builder, self.blocks = builder, blocks

    @contextmanager
    def loops(self, shape: Shape, axes: Iterable[int]) -> Iterator[Index]:
        with ExitStack() as stack:
            yield {
                axis: stack.enter_context(cgutils.for_range(self.builder, INT(shape[axis]))).index
                for axis in axes
                if shape[axis] > 1
            }

    def each_vector(
        self, size: int, body: Callable[[Any, Count], None], width: int = LANES
    ) -> None:
        """Call `body(start, count)` for the whole vectors of an axis, and then for the rest."""
        whole = size - size % width
        if whole == width:
            body(0, width)
        elif whole:
            with cgutils.for_range_slice(self.builder, INT(0), INT(whole), INT(width)) as (
                start,
                _,
            ):
                body(start, width)
        if size > whole:
            body(whole, size - whole)

    def address(self, array: Array, index: Index) -> Any:
        builder, offset, moving = self.builder, array.offset, []
        for axis, position in index.items():
            if isinstance(position, int):
                offset += position * array.strides[axis]
            elif array.strides[axis]:
                moving.append(builder.mul(position, INT(array.strides[axis]), flags=["nsw"]))
        address = self.blocks[array.block]
        for step in [*moving, INT(offset)]:
            address = builder.gep(address, [step], inbounds=True)
        return address

    def load(self, array: Array, index: Index, lane_axis: int | None) -> Any:
        """Lanes past the axis's end hold whatever follows it."""
        address = self.address(array, index)
        if lane_axis is not None and array.strides[lane_axis]:
            return emit_load(self.builder, address)
        return emit_broadcast(self.builder, self.builder.load(address))

    def store(self, address: Any, vector: Any, count: Count) -> None:
        builder = self.builder
        if isinstance(count, int) and count == LANES:
            emit_store(builder, address, vector)
        elif isinstance(count, int) and count == 1:
            builder.store(builder.extract_element(vector, WORD32(0)), address)
        else:
            values = [
                vector,
                builder.bitcast(address, VECTOR.as_pointer()),
                WORD32(4),
                self.mask(count),
            ]
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
            name = f"llvm.masked.store.v{LANES}f32.p0"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    def mask(self, count: Count) -> Any:
        limit = emit_broadcast(self.builder, self.builder.sitofp(as_value(count), FLOAT))
        return self.builder.fcmp_ordered("<", VECTOR(list(range(LANES))), limit)

    def values(
        self, terms: Sequence[Term], index: Index, lane_axis: int | None, product: Any = None
    ) -> list[Any]:
        found: dict[Term, Any] = {}
        for term in in_order(terms):
            if term.array:
                found[term] = self.load(term.array, index, lane_axis)
            elif term.sources:
                found[term] = INSTRUCTIONS[term.op](self.builder, *map(found.get, term.sources))
            else:
                found[term] = product if term.op == "product" else emit_constant(term.number)
        return [found[term] for term in terms]
