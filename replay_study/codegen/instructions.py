"""The pointwise operations that the CPU does itself, on vectors of 16 floats."""

import struct
from collections.abc import Callable
from typing import Any

from replay_study.jit.lanes import (
    INTEGERS,
    LANES,
    VECTOR,
    ZERO,
    emit_call,
    emit_constant,
    emit_fma,
)

_ROOT_OF_A_HALF = struct.unpack("i", struct.pack("f", 0.5**0.5))[0]
_MANTISSA_BITS = INTEGERS([23] * LANES)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(sign, a, b), emit_constant(1), ZERO
    )


def _extreme(sign: str) -> Callable[..., Any]:
    """NaN wins, as in torch."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        winner = builder.select(builder.fcmp_ordered(sign, left, right), left, right)
        return builder.select(builder.fcmp_unordered("uno", left, left), left, winner)

    return emit


def _intrinsic(name: str) -> Callable[..., Any]:
    return lambda builder, vector: emit_call(builder, name, vector)


def _two_to(builder: Any, whole: Any) -> Any:
    """The sum leaves the biased exponent in the lowest bits."""
    bits = builder.bitcast(builder.fadd(whole, emit_constant(1.5 * 2**23 + 127)), INTEGERS)
    return builder.bitcast(builder.shl(bits, _MANTISSA_BITS), VECTOR)


def _twos(builder: Any, vector: Any) -> Any:
    """The power of two that leaves a mantissa between √½ and √2."""
    bits = builder.sub(builder.bitcast(vector, INTEGERS), INTEGERS([_ROOT_OF_A_HALF] * LANES))
    return builder.ashr(bits, _MANTISSA_BITS)


def _mantissa(builder: Any, vector: Any) -> Any:
    exponent = builder.shl(_twos(builder, vector), _MANTISSA_BITS)
    return builder.bitcast(builder.sub(builder.bitcast(vector, INTEGERS), exponent), VECTOR)


INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    "add": lambda builder, a, b: builder.fadd(a, b),
    "sub": lambda builder, a, b: builder.fsub(a, b),
    "mul": lambda builder, a, b: builder.fmul(a, b),
    "div": lambda builder, a, b: builder.fdiv(a, b),
    "neg": lambda builder, x: builder.fneg(x),
    "fma": emit_fma,
    "abs": _intrinsic("fabs"),
    "sqrt": _intrinsic("sqrt"),
    "floor": _intrinsic("floor"),
    "round": _intrinsic("rint"),
    "lt": _comparison("<"),
    "le": _comparison("<="),
    "eq": _comparison("=="),
    "where": lambda builder, c, a, b: builder.select(builder.fcmp_unordered("!=", c, ZERO), a, b),
    "maximum": _extreme(">"),
    "minimum": _extreme("<"),
    "two_to": _two_to,
    "exponent": lambda builder, x: builder.sitofp(_twos(builder, x), VECTOR),
    "mantissa": _mantissa,
}
