"""Reductions, products, and indexing by computed values."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from replay_study.graph.node import (
    Node,
    Shape,
    apply,
    constant,
    expand,
    in_order,
    make,
    straight_through,
    unexpanded,
    view,
)
from replay_study.graph.shapes import concatenate, narrow, replaced, reshape

REDUCTIONS = "sum", "max", "min"


def reduce(op: str, source: Node, axes: Iterable[int]) -> Node:
    """The axes stay, with a size of 1."""
    axes = sorted({axis % source.rank for axis in axes}) if source.rank else []
    shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    result = varied = unexpanded(source, source.rank)
    if long_axes := tuple(axis for axis in axes if varied.shape[axis] > 1):
        result = make(op, [varied], map(min, shape, varied.shape), long_axes)
    repeats = math.prod(source.shape[axis] // varied.shape[axis] for axis in axes)
    return expand(result * repeats if op == "sum" else result, shape)


def total(source: Node, axes: Iterable[int]) -> Node:
    return reduce("sum", source, axes)


def mean(source: Node, axes: Iterable[int]) -> Node:
    sums = total(source, axes)
    return sums * (sums.size / source.size)


def total_to(source: Node, shape: Shape) -> Node:
    """Undo a broadcast from this shape, which has the same rank."""
    return expand(total(source, (axis for axis, size in enumerate(shape) if size == 1)), shape)


def product(left: Node, right: Node) -> Node:
    """Of matrices in the last two axes. Any axes before those are the same in both."""
    if left.shape[-1] == 1:
        return left * right
    return make("product", [left, right], (*left.shape[:-1], right.shape[-1]))


def places(shape: Sequence[int], axis: int) -> Node:
    """0, 1, 2 and so on along one axis of this shape, with a size of 1 along the others."""
    return constant(np.arange(shape[axis]).reshape(replaced([1] * len(shape), axis, -1)))


def gather(source: Node, axis: int, index: Node) -> Node:
    """As `torch.gather`, but the other axes broadcast. An index is clamped to the axis."""
    axis %= source.rank
    shape = np.broadcast_shapes(replaced(source.shape, axis, 1), index.shape)
    index = unexpanded(straight_through(index), source.rank)
    own = np.broadcast_shapes(replaced(source.shape, axis, 1), index.shape)
    return expand(make("gather", [source, index], own, axis), shape)


def scatter(source: Node, axis: int, index: Node, size: int) -> Node:
    """Zeros of this size along the axis, with each element added at its index."""
    axis %= source.rank
    shape = replaced(source.shape, axis, size)
    if source.shape[axis] == 1:
        return expand(apply("where", apply("eq", places(shape, axis), index), source, 0), shape)
    return make("scatter", [source, unexpanded(straight_through(index), source.rank)], shape, axis)


def first_place(source: Node, value: Node, axis: int) -> Node:
    """Where along an axis the source first equals this value, or else the last place."""
    found = apply("eq", source, value)
    order = apply("where", found, places(source.shape, axis), source.shape[axis] - 1)
    return straight_through(reduce("min", order, [axis]))


def scan(combine: Callable[[Node, Node], Node], source: Node, axis: int) -> Node:
    """A running sum, product or the like, in rounds that each double its reach."""
    size, reach = source.shape[axis], 1
    while reach < size:
        earlier, later = (narrow(source, axis, start, size - reach) for start in (0, reach))
        source = concatenate([narrow(source, axis, 0, reach), combine(earlier, later)], axis)
        reach *= 2
    return source


def rebuilt(node: Node, sources: Sequence[Node], shape: Shape) -> Node:
    """The same operation on other sources. The shape counts only where those do not decide it."""
    match node.op:
        case "view":
            return view(sources[0], shape, node.detail)
        case "merge":
            return reshape(sources[0], shape)
        case "sum" | "max" | "min":
            return reduce(node.op, sources[0], node.detail)
        case "product" | "gather" | "scatter" | "place" | "straight":
            return make(node.op, sources, shape, node.detail)
    return apply(node.op, *sources) if sources else make(node.op, (), shape, node.detail)


def rewrite(outputs: Sequence[Node], rule: Callable[[Node, list[Node]], Node | None]) -> list[Node]:
    """The rule takes each node and its new sources, and gives its replacement or None."""
    new: dict[Node, Node] = {}
    for node in in_order(outputs):
        sources = [new[source] for source in node.sources]
        new[node] = rule(node, sources) or rebuilt(node, sources, node.shape)
    return [new[node] for node in outputs]
