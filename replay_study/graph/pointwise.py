"""The table of pointwise operations, by the names and arguments that torch's dispatcher has.

An entry gives the value, in terms of others. Its gradient follows from that, unless the entry
also gives `gradient(g, y, *sources)`: each source's, from the gradient g of the value y.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from replay_study.graph import elementary
from replay_study.graph.elementary import equal, where
from replay_study.graph.node import Node, Operand, apply, as_node


class Pointwise(NamedTuple):
    value: Callable[..., Node] | None
    """None for one that the CPU does itself."""
    gradient: Callable[..., Any] | None = None


def call(op: str, *operands: Any, **options: Any) -> Node:
    value, gradient = POINTWISE[op]
    return (
        value(*operands, **options) if value and not gradient else apply(op, *operands, **options)
    )


def _flat(_g: Node, _y: Node, *sources: Node) -> list[None]:
    return [None] * len(sources)


def _share_ties(g: Node, y: Node, left: Node, right: Node) -> list[Node]:
    g = where(equal(left, right), g * 0.5, g)
    return [where(equal(source, y), g, 0) for source in (left, right)]


def _sign(x: Node) -> Node:
    return (x > 0) - (x < 0)


def _power(base: Operand, exponent: Operand) -> Node:
    x, known = as_node(base), as_node(exponent).number
    if known is not None and known < 0:
        return 1 / _power(x, -known)
    if known in (0, 1, 2, 3, 4):
        return apply("mul", x, _power(x, known - 1)) if known else as_node(1)
    return apply("sqrt", x) if known == 0.5 else apply("any_power", x, exponent)


def _any_power(x: Node, exponent: Node) -> Node:
    size = elementary.exp(exponent * elementary.log(abs(x)))
    rest = call("remainder", exponent, 2)
    sign = where(equal(rest, 0), 1, where(equal(rest, 1), -1, math.nan))
    return where(equal(exponent, 0), 1, where(x < 0, sign * size, size))


def _any_power_gradient(g: Node, y: Node, x: Node, exponent: Node) -> list[Node]:
    of_base = where(equal(exponent, 0), 0, g * exponent * _power(x, exponent - 1))
    return [of_base, where(equal(x, 0), 0, g * y * call("log", x))]


def _clamp(x: Node, low: Operand | None = None, high: Operand | None = None) -> Node:
    x = x if low is None else where(x < low, low, x)
    return x if high is None else where(x > high, high, x)


def _without_nan(
    x: Node, nan: float | None = None, high: float | None = None, low: float | None = None
) -> Node:
    largest = float(np.finfo(np.float32).max)
    x = where(equal(x, x), x, nan or 0)
    x = where(equal(x, math.inf), largest if high is None else high, x)
    return where(equal(x, -math.inf), -largest if low is None else low, x)


def _normal_below(x: Node) -> Node:
    tail = 0.5 * elementary.erfc_of_size(x * 0.5**0.5)
    return where(x < 0, tail, 1 - tail)


def _bell(x: Node) -> Node:
    """The slope of erf."""
    return 2 / math.sqrt(math.pi) * elementary.exp(-(x * x))


def _gelu(x: Node, approximate: str = "none") -> Node:
    if approximate == "tanh":
        return 0.5 * x * (1 + call("tanh", (2 / math.pi) ** 0.5 * (x + 0.044715 * x * x * x)))
    return x * call("special_ndtr", x)


def _elu(x: Node, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Node:
    return scale * where(x > 0, x, alpha * call("expm1", where(x > 0, 0, x * input_scale)))


def _softplus(x: Node, beta: float = 1, threshold: float = 20) -> Node:
    return where(x * beta > threshold, x, call("logaddexp", x * beta, 0) / beta)


def _log_add_exp(left: Node, right: Node) -> Node:
    gap = where(equal(left, right), 0, abs(left - right))
    return call("maximum", left, right) + elementary.log1p(elementary.exp(-gap))


def _hardtanh(x: Node, low: float = -1, high: float = 1) -> Node:
    return where(x <= low, low, where(x >= high, high, x))


def _huber(error: Node, delta: Node) -> Node:
    inner = elementary.clip(error, -delta, delta)
    return inner * apply("fma", inner, -0.5, error)


POINTWISE: dict[str, Pointwise] = {
    # The CPU's own.
    "add": Pointwise(None, lambda g, y, a, b: [g, g]),
    "sub": Pointwise(None, lambda g, y, a, b: [g, -g]),
    "mul": Pointwise(None, lambda g, y, a, b: [g * b, g * a]),
    "div": Pointwise(None, lambda g, y, a, b: [g / b, -(g / b * y)]),
    "fma": Pointwise(None, lambda g, y, a, b, c: [g * b, g * a, g]),
    "neg": Pointwise(None, lambda g, y, x: [-g]),
    "abs": Pointwise(None, lambda g, y, x: [g * _sign(x)]),
    "sqrt": Pointwise(None, lambda g, y, x: [g / (2 * y)]),
    "where": Pointwise(None, lambda g, y, c, a, b: [None, where(c, g, 0), where(c, 0, g)]),
    "maximum": Pointwise(None, _share_ties),
    "minimum": Pointwise(None, _share_ties),
    **dict.fromkeys(["lt", "le", "eq", "floor", "round"], Pointwise(None, _flat)),
    **dict.fromkeys(["two_to", "exponent", "mantissa"], Pointwise(None, _flat)),
    # Comparisons and logic.
    "gt": Pointwise(lambda a, b: a > b),
    "ge": Pointwise(lambda a, b: a >= b),
    "ne": Pointwise(lambda a, b: where(equal(a, b), 0, 1)),
    "isnan": Pointwise(lambda x: call("ne", x, x)),
    "isinf": Pointwise(lambda x: equal(abs(x), math.inf)),
    "logical_not": Pointwise(lambda x: equal(x, 0)),
    "logical_and": Pointwise(lambda a, b: where(a, call("ne", b, 0), 0)),
    "logical_or": Pointwise(lambda a, b: where(a, 1, call("ne", b, 0))),
    "logical_xor": Pointwise(lambda a, b: call("ne", equal(a, 0), equal(b, 0))),
    "masked_fill": Pointwise(lambda x, mask, value: where(mask, value, x)),
    "nan_to_num": Pointwise(_without_nan),
    # Arithmetic.
    "sign": Pointwise(_sign),
    "sgn": Pointwise(_sign),
    "ceil": Pointwise(lambda x: -apply("floor", -x)),
    "trunc": Pointwise(lambda x: _sign(x) * apply("floor", abs(x))),
    "frac": Pointwise(lambda x: x - call("trunc", x)),
    "floor_divide": Pointwise(lambda a, b: apply("floor", a / b)),
    "remainder": Pointwise(lambda a, b: a - b * apply("floor", a / b)),
    "fmod": Pointwise(lambda a, b: a - b * call("trunc", a / b)),
    "reciprocal": Pointwise(lambda x: 1 / x),
    "rsqrt": Pointwise(lambda x: 1 / apply("sqrt", x), lambda g, y, x: [g * (-0.5 * y * y * y)]),
    "pow": Pointwise(_power),
    "any_power": Pointwise(_any_power, _any_power_gradient),
    "lerp": Pointwise(
        lambda a, b, w: where(abs(as_node(w)) < 0.5, a + w * (b - a), b - (1 - w) * (b - a))
    ),
    "addcmul": Pointwise(lambda x, a, b, value=1: x + value * a * b),
    "addcdiv": Pointwise(lambda x, a, b, value=1: x + value * a / b),
    "clamp": Pointwise(_clamp),
    "clamp_min": Pointwise(_clamp),
    "clamp_max": Pointwise(lambda x, high: _clamp(x, None, high)),
    # Elementary functions.
    "exp": Pointwise(elementary.exp, lambda g, y, x: [g * y]),
    "exp2": Pointwise(lambda x: call("exp", x * math.log(2))),
    "expm1": Pointwise(elementary.expm1, lambda g, y, x: [g * (y + 1)]),
    "log": Pointwise(elementary.log, lambda g, y, x: [g / x]),
    "log2": Pointwise(lambda x: call("log", x) / math.log(2)),
    "log10": Pointwise(lambda x: call("log", x) / math.log(10)),
    "log1p": Pointwise(elementary.log1p, lambda g, y, x: [g / (1 + x)]),
    "xlogy": Pointwise(lambda x, y: x * call("log", where(equal(x, 0) * (y <= 0), 1, y))),
    "logaddexp": Pointwise(
        _log_add_exp, lambda g, y, a, b: [g * call("sigmoid", a - b), g * call("sigmoid", b - a)]
    ),
    "sin": Pointwise(lambda x: elementary.sine(x, 0), lambda g, y, x: [g * call("cos", x)]),
    "cos": Pointwise(lambda x: elementary.sine(x, 0.5), lambda g, y, x: [-g * call("sin", x)]),
    "tan": Pointwise(lambda x: call("sin", x) / call("cos", x)),
    "atan": Pointwise(elementary.atan, lambda g, y, x: [g / (1 + x * x)]),
    "sinh": Pointwise(lambda x: 0.5 * (call("expm1", x) - call("expm1", -x))),
    "cosh": Pointwise(lambda x: 0.5 * (call("exp", x) + call("exp", -x))),
    "atanh": Pointwise(lambda x: 0.5 * (call("log1p", x) - call("log1p", -x))),
    "erf": Pointwise(elementary.erf, lambda g, y, x: [g * _bell(x)]),
    "erfc": Pointwise(lambda x: 2 * call("special_ndtr", x * -(2**0.5))),
    "special_ndtr": Pointwise(_normal_below, lambda g, y, x: [g * (8**-0.5 * _bell(x * 0.5**0.5))]),
    # Activations, and the heart of Huber's loss.
    "relu": Pointwise(lambda x: where(x < 0, 0, x), lambda g, y, x: [where(y > 0, g, 0)]),
    "leaky_relu": Pointwise(lambda x, slope=0.01: where(x > 0, x, x * slope)),
    "threshold": Pointwise(lambda x, limit, value: where(x <= limit, value, x)),
    "tanh": Pointwise(elementary.tanh, lambda g, y, x: [g * (1 - y * y)]),
    "sigmoid": Pointwise(lambda x: 1 / (1 + elementary.exp(-x)), lambda g, y, x: [g * y * (1 - y)]),
    "silu": Pointwise(lambda x: x * call("sigmoid", x)),
    "gelu": Pointwise(_gelu),
    "elu": Pointwise(_elu),
    "celu": Pointwise(lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha)),
    "softplus": Pointwise(_softplus),
    "mish": Pointwise(lambda x: x * call("tanh", _softplus(x))),
    "log_sigmoid_forward": Pointwise(lambda x: -call("logaddexp", -x, 0)),
    "hardtanh": Pointwise(_hardtanh),
    "softshrink": Pointwise(lambda x, gap=0.5: x - _clamp(x, -gap, gap)),
    "hardsigmoid": Pointwise(lambda x: _hardtanh(x + 3, 0, 6) / 6),
    "hardswish": Pointwise(lambda x: x * call("hardsigmoid", x)),
    "huber": Pointwise(
        _huber, lambda g, y, x, delta: [g * elementary.clip(x, -delta, delta), None]
    ),
}
