"""A vector of 16 float32 lanes for compiled code, with `+ - * /` and a few functions.

LLVM maps it to whatever registers the CPU has. The lane count is the same everywhere, so sums
are taken in the same order, and give the same bits, on every CPU that has fused multiply-add.
Numbers are broadcast to all lanes wherever a vector is expected.
"""

import operator
from collections.abc import Callable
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
_TINY = VECTOR([1e-30] * LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def emit_load(builder: Any, address: Any, vector: Any = VECTOR) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)


def emit_shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(picks))(list(picks)))


def emit_broadcast(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ZERO, number, _INDEX(0))
    return emit_shuffle(builder, first, first, [0] * LANES)


def emit_fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, rounded once where the CPU can."""
    return _emit_call(builder, "fmuladd", left, right, addend)


def emit_gate(builder: Any, activation: Any, value: Any) -> Any:
    """`value` where `activation` is positive, else 0: the backward pass of a ReLU."""
    return builder.select(builder.fcmp_ordered(">", activation, ZERO), value, ZERO)


def _emit_call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, vectors)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widen(value: Any, kind: Any) -> Any:
            if kind == _lanes:
                return value
            return emit_broadcast(builder, context.cast(builder, value, kind, types.float32))

        return emit(builder, *map(widen, values, signature.args))

    return lower


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """`array[index : index + 16]`"""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit_load(builder, builder.gep(values[0], [values[1]]))

    return _lanes(array, types.int64), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index : index + 16] = value`"""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        emit_store(builder, builder.gep(values[0], [values[1]]), values[2])

    return types.void(array, types.int64, _lanes), emit


@intrinsic
def broadcast(_typing: Any, number: Any) -> Any:
    return _lanes(number), _lanewise(lambda _builder, vector: vector)


@intrinsic
def fma(_typing: Any, left: Any, right: Any, addend: Any) -> Any:
    return _lanes(left, right, addend), _lanewise(emit_fma)


@intrinsic
def gate(_typing: Any, activation: Any, value: Any) -> Any:
    return _lanes(activation, value), _lanewise(emit_gate)


@intrinsic
def sqrt(_typing: Any, value: Any) -> Any:
    return _lanes(value), _lanewise(lambda builder, vector: _emit_call(builder, "sqrt", vector))


@intrinsic
def flush(_typing: Any, value: Any) -> Any:
    """0 in lanes below 1e-30. What decays for ever must not turn denormal, which is very slow."""

    def emit(builder: Any, vector: Any) -> Any:
        is_tiny = builder.fcmp_ordered("<", _emit_call(builder, "fabs", vector), _TINY)
        return builder.select(is_tiny, ZERO, vector)

    return _lanes(value), _lanewise(emit)


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    """The sum of the lanes, taken by halves."""

    def emit(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low = emit_shuffle(builder, vector, vector, range(half))
            high = emit_shuffle(builder, vector, vector, range(half, 2 * half))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _INDEX(0))

    return types.float32(value), _lanewise(emit)


def _define_operator(function: Any, emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    type_callable(function)(lambda _context: typer)
    for operands in (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes):
        lower_builtin(function, *operands)(_lanewise(emit))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
