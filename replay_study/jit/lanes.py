"""A vector of 16 float32 lanes for compiled code, with `+ - * /` and a few functions.

LLVM maps it to whatever registers the CPU has. The lane count is the same everywhere, so sums
are taken in the same order, and give the same bits, on every CPU that has fused multiply-add.
Numbers are broadcast to all lanes wherever a vector is expected.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel.models import PrimitiveModel
from numba.extending import intrinsic, lower_builtin, register_model, type_callable

LANES = 16
VECTOR = ir.VectorType(ir.FloatType(), LANES)
ZERO = VECTOR(None)
_INDEX = ir.IntType(32)
INTEGERS = ir.VectorType(_INDEX, LANES)


class _LanesType(types.Type):
    pass


Lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def pad(count: int) -> int:
    """Rounded up to whole vectors."""
    return -(-count // LANES) * LANES


def emit_load(builder: Any, address: Any, vector: Any = VECTOR) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)


def emit_shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, _mask(tuple(picks)))


@cache
def _mask(picks: tuple[int, ...]) -> Any:
    """Vector constants are slow to make and to print."""
    return ir.VectorType(_INDEX, len(picks))(list(picks))


def emit_broadcast(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ZERO, number, _INDEX(0))
    return emit_shuffle(builder, first, first, [0] * LANES)


def emit_fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, rounded once where the CPU can."""
    return emit_call(builder, "fmuladd", left, right, addend)


def emit_constant(number: float) -> Any:
    return _constant(float(number).hex())


@cache
def _constant(digits: str) -> Any:
    return VECTOR([float.fromhex(digits)] * LANES)


def emit_if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


def emit_clip(builder: Any, value: Any, low: Any, high: Any) -> Any:
    """NaN stays NaN."""
    value = emit_if_less(builder, value, low, low, value)
    return emit_if_less(builder, high, value, high, value)


def emit_call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, vectors)


def lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic's code generator, from a function of the builder and vectors."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widen(value: Any, kind: Any) -> Any:
            if kind == Lanes:
                return value
            return emit_broadcast(builder, context.cast(builder, value, kind, types.float32))

        return emit(builder, *map(widen, values, signature.args))

    return lower


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """`array[index : index + 16]`"""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit_load(builder, builder.gep(values[0], [values[1]]))

    return Lanes(array, types.int64), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index : index + 16] = value`"""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        emit_store(builder, builder.gep(values[0], [values[1]]), values[2])

    return types.void(array, types.int64, Lanes), emit


@intrinsic
def broadcast(_typing: Any, number: Any) -> Any:
    return Lanes(number), lanewise(lambda _builder, vector: vector)


@intrinsic
def fma(_typing: Any, left: Any, right: Any, addend: Any) -> Any:
    return Lanes(left, right, addend), lanewise(emit_fma)


@intrinsic
def if_less(_typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left < right else otherwise`, in each lane."""
    return Lanes(left, right, then, otherwise), lanewise(emit_if_less)


@intrinsic
def clip(_typing: Any, value: Any, low: Any, high: Any) -> Any:
    return Lanes(value, low, high), lanewise(emit_clip)


@intrinsic
def sqrt(_typing: Any, value: Any) -> Any:
    return Lanes(value), lanewise(lambda builder, vector: emit_call(builder, "sqrt", vector))


@intrinsic
def flush(_typing: Any, value: Any) -> Any:
    """0 in lanes below 1e-30. What decays for ever must not turn denormal, which is very slow."""

    def emit(builder: Any, vector: Any) -> Any:
        size = emit_call(builder, "fabs", vector)
        return emit_if_less(builder, size, emit_constant(1e-30), ZERO, vector)

    return Lanes(value), lanewise(emit)


def emit_fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    """Combine the lanes by halves."""
    while half := vector.type.count // 2:
        low = emit_shuffle(builder, vector, vector, range(half))
        high = emit_shuffle(builder, vector, vector, range(half, 2 * half))
        vector = combine(builder, low, high)
    return builder.extract_element(vector, _INDEX(0))


def emit_folds(builder: Any, vectors: list[Any], combine: Callable[..., Any]) -> Any:
    """Lane i is the fold of vector i, at a fraction of the cost of 16 folds."""
    while half := len(vectors) // 2:  # Two vectors' halves are combined into one vector.
        low = [LANES + lane - half if lane & half else lane for lane in range(LANES)]
        halves = low, [lane + half for lane in low]
        vectors = [
            combine(builder, *(emit_shuffle(builder, *pair, picks) for picks in halves))
            for pair in zip(vectors[:half], vectors[half:], strict=True)
        ]
    return vectors[0]


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    return lanewise(lambda builder, vector: emit_fold(builder, vector, combine))


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    """The sum of the lanes, taken by halves."""
    return types.float32(value), _fold(ir.IRBuilder.fadd)


@intrinsic
def highest(_typing: Any, value: Any) -> Any:
    return types.float32(value), _fold(lambda builder, a, b: emit_if_less(builder, a, b, b, a))


@intrinsic
def totals(_typing: Any, array: Any) -> Any:
    """Lane i is the `total` of the array's vector i."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        starts = (builder.gep(values[0], [_INDEX(i * LANES)]) for i in range(LANES))
        return emit_folds(builder, [emit_load(builder, it) for it in starts], ir.IRBuilder.fadd)

    return Lanes(array), emit


@intrinsic
def nonzero_bits(_typing: Any, value: Any) -> Any:
    """Bit i is set unless lane i is zero."""

    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", vector, ZERO), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(value), lanewise(emit)


@intrinsic
def from_bits(_typing: Any, bits: Any) -> Any:
    """Lane i is bit i, as 0 or 1."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        flags = ir.VectorType(ir.IntType(1), LANES)
        chosen = builder.bitcast(builder.trunc(values[0], ir.IntType(LANES)), flags)
        return builder.select(chosen, emit_constant(1.0), ZERO)

    return Lanes(types.int64), emit


@intrinsic
def either(_typing: Any, left: Any, right: Any) -> Any:
    """Their bits, joined by OR: zero only where both are zero."""

    def emit(builder: Any, *vectors: Any) -> Any:
        joined = builder.or_(*(builder.bitcast(vector, INTEGERS) for vector in vectors))
        return builder.bitcast(joined, VECTOR)

    return Lanes(left, right), lanewise(emit)


def _define_operator(function: Any, emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        return Lanes if Lanes in (left, right) else None

    type_callable(function)(lambda _context: typer)
    for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *operands)(lanewise(emit))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
