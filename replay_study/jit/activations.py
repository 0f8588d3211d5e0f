"""Activations, their slopes and `exp`, on vectors. They call no library, so no CPU rounds apart."""

import math
from collections.abc import Sequence
from typing import Any

from numba.extending import intrinsic

from replay_study.graph.elementary import TANH_ABOVE, TANH_BELOW
from replay_study.jit.lanes import (
    INTEGERS,
    LANES,
    VECTOR,
    ZERO,
    Lanes,
    emit_clip,
    emit_constant,
    emit_fma,
    emit_if_less,
    lanewise,
)

IDENTITY, RELU, TANH = range(3)
ACTIVATIONS = {None: IDENTITY, "relu": RELU, "tanh": TANH}

_LEAST_EXPONENT = -30.0


def emit_activate(builder: Any, kind: int, value: Any) -> Any:
    """NaN stays NaN."""
    if kind == RELU:
        return emit_if_less(builder, value, ZERO, ZERO, value)
    if kind == TANH:
        value = emit_clip(builder, value, emit_constant(-9.0), emit_constant(9.0))
        square = builder.fmul(value, value)
        above = builder.fmul(value, _emit_polynomial(builder, TANH_ABOVE, square))
        return builder.fdiv(above, _emit_polynomial(builder, TANH_BELOW, square))
    return value


def emit_through(builder: Any, kind: int, output: Any, slope: Any) -> Any:
    """The slope before an activation, given its output and the slope after it."""
    if kind == RELU:
        return emit_if_less(builder, ZERO, output, slope, ZERO)
    if kind == TANH:
        steepness = emit_fma(builder, builder.fneg(output), output, emit_constant(1.0))
        return builder.fmul(slope, steepness)
    return slope


@intrinsic(prefer_literal=True)
def activate(_typing: Any, kind: Any, value: Any) -> Any:
    def emit(builder: Any, _kind: Any, vector: Any) -> Any:
        return emit_activate(builder, kind.literal_value, vector)

    return Lanes(kind, value), lanewise(emit)


@intrinsic(prefer_literal=True)
def through(_typing: Any, kind: Any, output: Any, slope: Any) -> Any:
    def emit(builder: Any, _kind: Any, *vectors: Any) -> Any:
        return emit_through(builder, kind.literal_value, *vectors)

    return Lanes(kind, output, slope), lanewise(emit)


@intrinsic
def exp(_typing: Any, value: Any) -> Any:
    """For a softmax, so at most 0. Below -30 it is 0, lest a slope's square turn denormal."""

    def emit(builder: Any, vector: Any) -> Any:
        # exp(x) = 2^n exp(x - n log 2). Adding `shift` rounds to n, and leaves 2^n's exponent.
        shift = emit_constant(1.5 * 2**23 + 127)
        shifted = emit_fma(builder, vector, emit_constant(1 / math.log(2)), shift)
        rest = emit_fma(builder, builder.fsub(shifted, shift), emit_constant(-math.log(2)), vector)
        power = builder.shl(builder.bitcast(shifted, INTEGERS), INTEGERS([23] * LANES))
        series = _emit_polynomial(builder, [1 / math.factorial(i) for i in range(7)], rest)
        result = builder.fmul(series, builder.bitcast(power, VECTOR))
        return emit_if_less(builder, vector, emit_constant(_LEAST_EXPONENT), ZERO, result)

    return Lanes(value), lanewise(emit)


def _emit_polynomial(builder: Any, coefficients: Sequence[float], x: Any) -> Any:
    value = emit_constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = emit_fma(builder, value, x, emit_constant(coefficient))
    return value
