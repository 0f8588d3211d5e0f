"""Rules for what works along an axis: sums, extremes, softmaxes, running totals and sorting."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from replay_study.graph.elementary import equal, where
from replay_study.graph.node import Node, straight_through
from replay_study.graph.operations import first_place, gather, mean, places, reduce, scan, total
from replay_study.graph.pointwise import call
from replay_study.graph.shapes import move_axis, narrow, replaced, reshape

Axes = int | Sequence[int] | None


def _axes(source: Node, axes: Axes) -> Sequence[int]:
    return [axes] if isinstance(axes, int) else axes or range(source.rank)


def _over_axes(function: Callable[[Node, Sequence[int]], Node]) -> Callable[..., Node]:
    """The recorder drops the reduced axes, if torch has."""
    return lambda x, axes=None, keepdim=False: function(x, _axes(x, axes))


def variance(source: Node, axes: Sequence[int], correction: float = 0) -> Node:
    gaps = source - straight_through(mean(source, axes))  # The mean's gradient is 0.
    squares = total(gaps * gaps, axes)
    return squares / (source.size / squares.size - correction)


def _variance(
    x: Node, axes: Axes = None, correction: float | None = None, keepdim: bool = False
) -> Node:
    return variance(x, _axes(x, axes), 1 if correction is None else correction)


def _root(squares: Node) -> Node:
    """Its gradient at 0 is 0, as that of torch's norms is."""
    return where(squares, call("sqrt", where(squares, squares, 1)), 0)


def _norm(x: Node, order: float = 2, axes: Axes = None, keepdim: bool = False) -> Node:
    if math.isinf(order):
        return reduce("max" if order > 0 else "min", abs(x), _axes(x, axes))
    if order == 0:
        return total(call("ne", x, 0), _axes(x, axes))
    powers = total(x * x if order == 2 else call("pow", abs(x), order), _axes(x, axes))
    return _root(powers) if order == 2 else call("pow", powers, 1 / order)


def extreme(op: str, source: Node, axis: int, keepdim: bool = False) -> list[Node]:
    """With its first place, which alone takes the gradient."""
    value = reduce(op, straight_through(source), [axis])
    index = first_place(source, value, axis)
    return [straight_through(value, gather(source, axis, index)), index]


def _place_of(op: str, source: Node, axis: int | None = None, keepdim: bool = False) -> Node:
    return extreme(op, reshape(source, [-1]) if axis is None else source, axis or 0)[1]


def _top(source: Node, axes: Sequence[int]) -> Node:
    """What may be taken from logits, so that their exponentials cannot overflow."""
    return reduce("max", straight_through(source), axes)


def softmax(logits: Node, axis: int, _half: bool = False) -> Node:
    masses = call("exp", logits - _top(logits, [axis]))
    return masses * (1 / total(masses, [axis]))


def _log_softmax(logits: Node, axis: int, _half: bool = False) -> Node:
    lowered = logits - _top(logits, [axis])
    return lowered - call("log", total(call("exp", lowered), [axis]))


def _log_sum_exp(logits: Node, axes: Sequence[int]) -> Node:
    top = where(call("isinf", top := _top(logits, axes)), 0, top)
    return call("log", total(call("exp", logits - top), axes)) + top


def _product(source: Node, axis: int | None = None, keepdim: bool = False) -> Node:
    source, axis = (reshape(source, [-1]), 0) if axis is None else (source, axis)
    return narrow(scan(operator.mul, source, axis), axis, source.shape[axis] - 1, 1)


def _running_extreme(sign: int, source: Node, axis: int) -> list[Node]:
    best = scan(partial(call, "maximum"), straight_through(sign * source), axis)
    records = where(equal(sign * source, best), places(source.shape, axis), 0)
    index = scan(partial(call, "maximum"), records, axis)
    return [gather(source, axis, index), index]


def _sort(
    source: Node, axis: int = -1, descending: bool = False, stable: bool = True
) -> list[Node]:
    """An element's rank is the count of those that go before it. Ties keep their order."""
    keys = straight_through(move_axis(-source if descending else source, axis, -1))
    own, other = (reshape(keys, (*keys.shape[:-1], *pair)) for pair in ((-1, 1), (1, -1)))
    rows, columns = places(own.shape, -2), places(other.shape, -1)
    ranks = total(where(columns < rows, other <= own, other < own), [-1])
    index = reshape(total(where(equal(ranks, columns), rows, 0), [-2]), keys.shape)
    index = move_axis(index, -1, axis)
    return [gather(source, axis, index), index]


def _top_k(
    source: Node, k: int, axis: int = -1, largest: bool = True, _sorted: bool = True
) -> list[Node]:
    return [narrow(node, axis, 0, k) for node in _sort(source, axis, largest)]


def _median(source: Node, axis: int, keepdim: bool = False) -> list[Node]:
    return [narrow(node, axis, (source.shape[axis] - 1) // 2, 1) for node in _sort(source, axis)]


def _distances(left: Node, right: Node, order: float, _mode: int | None) -> Node:
    rows = reshape(left, replaced(left.shape, -1, 1, left.shape[-1]))
    return _norm(rows - reshape(right, replaced(right.shape, -2, 1, right.shape[-2])), order, -1)


RULES: dict[str, Callable[..., Any]] = {
    "sum": _over_axes(total),
    "mean": _over_axes(mean),
    **dict.fromkeys(["max", "amax"], _over_axes(partial(reduce, "max"))),
    **dict.fromkeys(["min", "amin"], _over_axes(partial(reduce, "min"))),
    "any": _over_axes(lambda x, axes: reduce("max", call("ne", x, 0), axes)),
    "all": _over_axes(lambda x, axes: reduce("min", call("ne", x, 0), axes)),
    "logsumexp": _over_axes(_log_sum_exp),
    "prod": _product,
    "var": _variance,
    "std": lambda *arguments, **options: _root(_variance(*arguments, **options)),
    "var_mean": lambda x, axes=None, **options: [
        _variance(x, axes, **options),
        mean(x, _axes(x, axes)),
    ],
    "std_mean": lambda x, axes=None, **options: [
        _root(_variance(x, axes, **options)),
        mean(x, _axes(x, axes)),
    ],
    "linalg_vector_norm": _norm,
    "norm": _norm,
    "max.dim": partial(extreme, "max"),
    "min.dim": partial(extreme, "min"),
    "argmax": partial(_place_of, "max"),
    "argmin": partial(_place_of, "min"),
    "_softmax": softmax,
    "_safe_softmax": softmax,
    "_log_softmax": _log_softmax,
    "cumsum": partial(scan, operator.add),
    "cumprod": partial(scan, operator.mul),
    "logcumsumexp": partial(scan, partial(call, "logaddexp")),
    "cummax": partial(_running_extreme, 1),
    "cummin": partial(_running_extreme, -1),
    "sort": lambda x, *arguments, dim=-1, **options: _sort(x, *(arguments or [dim]), **options),
    "topk": _top_k,
    "median.dim": _median,
    "_cdist_forward": _distances,
}
