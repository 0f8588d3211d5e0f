"""Rules for joining, padding and indexing. An index that is out of range gives NaN."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from replay_study.graph.elementary import equal, where
from replay_study.graph.node import (
    Node,
    Operand,
    as_node,
    constant,
    expand,
    in_order,
    straight_through,
)
from replay_study.graph.operations import gather, places, scatter, total
from replay_study.graph.shapes import concatenate, flip, narrow, pad, permute, replaced, reshape


class UnsupportedError(Exception):
    """Its text completes "It uses this operation ..."."""


class Mask(tuple[Node]):
    """A boolean tensor that is used as an index."""


def _fault(index: Node, size: int) -> Operand:
    """NaN where torch would raise. It has checked an index that is constant."""
    is_constant = all(node.op not in ("input", "parameter") for node in in_order([index]))
    return 0.0 if is_constant else where((index >= 0) * (index < size), 0, math.nan)


def _cut_to(source: Node, shape: Sequence[int], but: int | None = None) -> Node:
    for axis, size in enumerate(shape):
        source = source if axis == but else narrow(source, axis, 0, size)
    return source


def _take(source: Node, axis: int, index: Node) -> Node:
    return gather(source, axis, index) + _fault(index, source.shape[axis])


def _gather(source: Node, axis: int, index: Node, sparse_grad: bool = False) -> Node:
    return _take(_cut_to(source, index.shape, axis % source.rank), axis, index)


def _along(index: Node, rank: int, axis: int) -> Node:
    return reshape(index, replaced([1] * rank, axis, -1))


def _spread(like: Node, axis: int, index: Node, values: Operand) -> Node:
    """Zeros of this shape, with the values added at their indices."""
    shape = np.broadcast_shapes(index.shape, replaced(like.shape, axis, 1))
    values = expand(as_node(values), shape) + _fault(index, like.shape[axis])
    return scatter(values, axis, index, like.shape[axis])


def _put(target: Node, axis: int, index: Node, values: Operand, adds: bool) -> Node:
    """Where several values meet without adding, the last stays, and each gets the gradient."""
    if adds:
        return target + _spread(target, axis, index, values)
    axis %= index.rank
    size = index.shape[axis]
    own, other = (reshape(index, replaced(index.shape, axis, *it)) for it in ((size, 1), (1, size)))
    is_later = places(other.shape, axis + 1) > places(own.shape, axis)
    is_hidden = reshape(total(equal(own, other) * is_later, [axis + 1]), index.shape)
    staying = where(is_hidden, 0, values)
    values = straight_through(staying, expand(as_node(values), staying.shape))
    return where(_spread(target, axis, index, 1), _spread(target, axis, index, values), target)


def _scatter(
    target: Node, axis: int, index: Node, values: Operand, reduce: str | None = None
) -> Node:
    is_whole = replaced(index.shape, axis, 1) == replaced(target.shape, axis, 1)
    if reduce not in (None, "add") or not is_whole:
        raise UnsupportedError("on part of a tensor, or to multiply")
    values = _cut_to(values, index.shape) if isinstance(values, Node) else values
    return _put(target, axis, index, values, reduce == "add")


def _index_add(target: Node, axis: int, index: Node, values: Node, alpha: float = 1) -> Node:
    return target + _spread(target, axis, _along(index, target.rank, axis), alpha * values)


class _Indexing:
    """`source[indices]`, as one gather from a table whose last axes are those left whole."""

    def __init__(self, source: Node, indices: Sequence[Any]) -> None:
        if any(isinstance(index, Mask) for index in indices):
            raise UnsupportedError("with a mask, so that a shape depends on the data")
        used = {axis: index for axis, index in enumerate(indices) if index is not None}
        whole = [axis for axis in range(source.rank) if axis not in used]
        self.order, self.rest = [*used, *whole], tuple(source.shape[axis] for axis in whole)
        self.shape = np.broadcast_shapes(*(index.shape for index in used.values()))
        self.permuted = permute(source, self.order)
        first = min(used)
        self.before = first if max(used) - first + 1 == len(used) else 0

        rows = source.shape[first]
        counting = constant(np.arange(rows).reshape(-1, *[1] * (len(self.shape) - 1)))
        if not (self.shape and len(used) > 1 and used[first] is counting):
            rows = 1  # Otherwise it is `source[arange(rows), ...]`, and each row has its own table.
        flat: Node = as_node(0)
        for axis, index in list(used.items())[rows > 1 :]:
            size = source.shape[axis]
            index = where(index < 0, index + size, index)
            flat = flat * size + index if flat.number != 0 else index
            flat = flat + (_fault(index, size) if len(used) > 1 + (rows > 1) else 0)
        self.table = reshape(self.permuted, (rows, -1, *self.rest))
        self.index = reshape(expand(flat, self.shape), (rows, -1, *[1] * len(self.rest)))

    def axes_of_result(self) -> list[int]:
        """Torch leaves adjacent indexed axes in their place."""
        axes, count = list(range(len(self.shape) + len(self.rest))), len(self.shape)
        return [*axes[count : count + self.before], *axes[:count], *axes[count + self.before :]]


def _index(source: Node, indices: Sequence[Any]) -> Node:
    plan = _Indexing(source, indices)
    taken = reshape(_take(plan.table, 1, plan.index), (*plan.shape, *plan.rest))
    return permute(taken, plan.axes_of_result())


def _index_put(target: Node, indices: Sequence[Any], values: Node, adds: bool = False) -> Node:
    if len(indices) == 1 and isinstance(indices[0], Mask) and values.size == 1:
        mask = reshape(indices[0][0], (*indices[0][0].shape, *[1] * target.rank)[: target.rank])
        return where(mask, target + values if adds else values, target)
    plan = _Indexing(target, indices)
    axes, shape = plan.axes_of_result(), (*plan.shape, *plan.rest)
    values = permute(expand(values, [shape[axis] for axis in axes]), np.argsort(axes).tolist())
    values = reshape(values, (*plan.index.shape[:2], *plan.rest))
    table = _put(plan.table, 1, plan.index, values, adds)
    return permute(reshape(table, plan.permuted.shape), np.argsort(plan.order).tolist())


def _embedding(
    table: Node, index: Node, padding: int = -1, by_count: bool = False, sparse: bool = False
) -> Node:
    if padding >= 0 or by_count or sparse:
        raise UnsupportedError("with options for its gradient")
    return _take(table, 0, reshape(index, (-1, 1)))


def _constant_pad(source: Node, margins: Sequence[int], value: float = 0) -> Node:
    margins = [*margins, *[0] * (2 * source.rank - len(margins))]
    before, after = margins[-2::-2], margins[::-2]
    for axis, (first, last) in enumerate(zip(before, after, strict=True)):
        length = source.shape[axis] + min(first, 0) + min(last, 0)
        source = narrow(source, axis, max(-first, 0), length)
    return padded(source, [max(n, 0) for n in before], [max(n, 0) for n in after], value)


def padded(source: Node, before: Sequence[int], after: Sequence[int], value: float) -> Node:
    zeros = pad(source, before, after)
    if value == 0 or zeros is source:
        return zeros
    inside = np.pad(np.ones(source.shape, bool), list(zip(before, after, strict=True)))
    return where(constant(inside), zeros, value)


def _flip(source: Node, axes: Sequence[int]) -> Node:
    for axis in axes:
        source = flip(source, axis)
    return source


def _roll(source: Node, shifts: Sequence[int], axes: Sequence[int] = ()) -> Node:
    source = source if axes else reshape(source, [-1])
    for shift, axis in zip(shifts, axes or [0], strict=True):
        if moved := shift % source.shape[axis]:
            left = source.shape[axis] - moved
            parts = narrow(source, axis, left, moved), narrow(source, axis, 0, left)
            source = concatenate(parts, axis)
    return source


def _repeat(source: Node, counts: Sequence[int]) -> Node:
    sizes = [1] * (len(counts) - source.rank) + list(source.shape)
    apart = reshape(source, (n for size in sizes for n in (1, size)))
    return expand(apart, (n for pair in zip(counts, sizes, strict=True) for n in pair))


def _stack(parts: Sequence[Node], axis: int = 0) -> Node:
    axis %= parts[0].rank + 1
    shape = *parts[0].shape[:axis], 1, *parts[0].shape[axis:]
    return concatenate([reshape(part, shape) for part in parts], axis)


def _triangle(source: Node, diagonal: int, is_lower: bool) -> Node:
    above = places(source.shape, -1) - places(source.shape, -2) - diagonal
    return where(above <= 0 if is_lower else above >= 0, source, 0)


def _class_loss(
    scores: Node, labels: Node, weights: Node | None, reduction: int, ignored: int
) -> Node:
    if scores.rank != 2:
        raise UnsupportedError("on other than rows x classes")
    is_ignored = equal(labels := reshape(labels, (-1, 1)), ignored)
    labels = where(is_ignored, 0, labels)
    shares = where(is_ignored, 0, _take(reshape(weights, (1, -1)), 1, labels) if weights else 1)
    losses = -shares * _take(scores, 1, labels)
    if reduction == 0:
        return losses
    return total(losses, [0]) / (total(shares, [0]) if reduction == 1 else 1)


def _bucket(values: Node, edges: Node, out_int32: bool = False, right: bool = False) -> Node:
    """How many edges lie below each value."""
    values = reshape(values, (*values.shape, 1))
    edges = reshape(edges, (*edges.shape[:-1], 1, -1)) if edges.rank > 1 else edges
    return total(straight_through(edges <= values if right else edges < values), [-1])


RULES: dict[str, Callable[..., Any]] = {
    "cat": lambda parts, axis=0: concatenate([part for part in parts if part], axis),
    "stack": _stack,
    "repeat": _repeat,
    "flip": _flip,
    "roll": _roll,
    "constant_pad_nd": _constant_pad,
    "tril": lambda x, diagonal=0: _triangle(x, diagonal, True),
    "triu": lambda x, diagonal=0: _triangle(x, diagonal, False),
    "gather": _gather,
    "index_select": lambda x, axis, index: _take(x, axis, _along(index, x.rank, axis)),
    "index": _index,
    "embedding": _embedding,
    "scatter": _scatter,
    "scatter_add": partial(_scatter, reduce="add"),
    "index_add": _index_add,
    "index_put": _index_put,
    "bucketize": _bucket,
    "searchsorted": lambda edges, values, **options: _bucket(values, edges, **options),
    "nll_loss_forward": _class_loss,
}
