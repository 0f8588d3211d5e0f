"""Elementary functions from plain arithmetic. They call no library, so no CPU rounds apart."""

import math
from collections.abc import Sequence

import numpy as np

from replay_study.graph.node import Node, Operand, apply, as_node

# tanh(x) = x P(x²) / Q(x²): a minimax fit up to 9, where float32's tanh is 1, off by 2e-8 at most.
TANH_ABOVE = 1.0, 0.133839822, 0.00349899831, 2.06612976e-05, 1.34198671e-08
TANH_BELOW = 1.0, 0.467173037, 0.0258902149, 0.000329104195, 7.80474859e-07
# Abramowitz and Stegun, 7.1.26, which is off by 1.5e-7 at most.
_ERFC_SCALE = 0.3275911
_ERFC = 0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429


def where(condition: Operand, then: Operand, otherwise: Operand) -> Node:
    return apply("where", condition, then, otherwise)


def equal(left: Operand, right: Operand) -> Node:
    return apply("eq", left, right)


def clip(x: Node, low: Operand, high: Operand) -> Node:
    """NaN stays NaN."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    value = as_node(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = apply("fma", value, x, coefficient)
    return value


def _less_multiples(x: Node, count: Node, unit: float) -> Node:
    """`x - count * unit`, with more of the unit's digits than a float32 holds."""
    leading = float(np.float32(unit))
    return apply("fma", count, leading - unit, apply("fma", count, -leading, x))


def exp(x: Node) -> Node:
    """`2ⁿ exp(x - n log 2)`. It is 0 where it would be denormal."""
    x = clip(x, -88, 89)
    twos = apply("round", x * (1 / math.log(2)))
    series = [1 / math.factorial(i) for i in range(8)]
    return polynomial(_less_multiples(x, twos, math.log(2)), series) * apply("two_to", twos)


def expm1(x: Node) -> Node:
    series = x * polynomial(x, [1 / math.factorial(i) for i in range(1, 8)])
    return where(abs(x) < 0.35, series, exp(x) - 1)


def log(x: Node) -> Node:
    """`n log 2 + 2 atanh((m - 1) / (m + 1))`, where x is `2ⁿ m`."""
    is_tiny = x < 2.0**-100
    scaled = where(is_tiny, x * 2.0**30, x)
    mantissa, twos = apply("mantissa", scaled), apply("exponent", scaled) - where(is_tiny, 30, 0)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * polynomial(ratio * ratio, [2 / n for n in range(1, 11, 2)])
    finite = where(x < math.inf, apply("fma", twos, math.log(2), series), x)
    return where(x > 0, finite, where(equal(x, 0), -math.inf, math.nan))


def log1p(x: Node) -> Node:
    """The last factor undoes the rounding of `1 + x`."""
    rounded = 1 + x
    return where(equal(rounded, 1), x, log(rounded) * where(x < 1e7, x / (rounded - 1), 1))


def tanh(x: Node) -> Node:
    x = clip(x, -9, 9)
    ratio = x * polynomial(x * x, TANH_ABOVE) / polynomial(x * x, TANH_BELOW)
    return clip(where(abs(x) < 9, ratio, x), -1, 1)


def erfc_of_size(x: Node) -> Node:
    """`erfc(|x|)`"""
    return polynomial(1 / apply("fma", abs(x), _ERFC_SCALE, 1), _ERFC) * exp(-(x * x))


def erf(x: Node) -> Node:
    series = [2 / math.pi**0.5 * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(6)]
    tail = erfc_of_size(x)
    return where(abs(x) < 0.5, x * polynomial(x * x, series), where(x < 0, tail - 1, 1 - tail))


def sine(x: Node, half_turns: float) -> Node:
    """`sin(x + π half_turns)`"""
    turns = apply("round", x * (1 / math.pi) + half_turns)
    rest = _less_multiples(x, turns - half_turns, math.pi)
    series = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]
    value = rest * polynomial(rest * rest, series)
    return where(equal(apply("floor", turns * 0.5) * 2, turns), value, -value)


def atan(x: Node) -> Node:
    """Halving the angle twice brings its tangent within 0.42."""
    x = clip(x, -1e18, 1e18)
    for _ in range(2):
        x = x / (1 + apply("sqrt", apply("fma", x, x, 1)))
    return x * polynomial(x * x, [4 * (-1) ** n / (2 * n + 1) for n in range(9)])
