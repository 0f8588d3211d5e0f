"""Reverse-mode differentiation: a rule for each kind of node."""

from collections.abc import Sequence
from typing import Any

from replay_study.graph.elementary import equal, where
from replay_study.graph.node import Node, View, in_order, view
from replay_study.graph.operations import gather, product, scatter, total, total_to
from replay_study.graph.pointwise import POINTWISE
from replay_study.graph.shapes import permute, place, reshape, transpose


def gradients(output: Node, weights: Node) -> dict[Node, Node]:
    """Of the weighted sum of the output's elements, in each parameter that it depends on."""
    found = {output: weights}
    for node in reversed(in_order([output])):
        if node in found and node.is_learned and node.sources:
            for source, part in zip(node.sources, _passed_back(node, found[node]), strict=True):
                if part is not None and source.is_learned:
                    found[source] = _added(found[source], part) if source in found else part
    return {node: gradient for node, gradient in found.items() if node.op == "parameter"}


def _passed_back(node: Node, g: Node) -> Sequence[Node | None]:
    first, last = node.sources[0], node.sources[-1]
    match node.op:
        case "straight":
            return [None, g][: len(node.sources)]
        case "view":
            return [_through_view(node, g)]
        case "merge":
            return [reshape(g, first.shape)]
        case "place":
            return [
                view(g, it.shape, how) for it, how in zip(node.sources, node.detail, strict=True)
            ]
        case "sum":
            return [total_to(g, first.shape)]
        case "max" | "min":
            ties = equal(first, node)
            return [where(ties, g / total(ties, node.detail), 0)]
        case "product":
            return [product(g, transpose(last)), product(transpose(first), g)]
        case "gather":
            spread = scatter(g, node.detail, last, first.shape[node.detail])
            return [total_to(spread, first.shape), None]
        case "scatter":
            return [total_to(gather(g, node.detail, last), first.shape), None]
    rule: Any = POINTWISE[node.op].gradient
    parts = zip(rule(g, node, *node.sources), node.sources, strict=True)
    return [part and total_to(part, source.shape) for part, source in parts]


def _through_view(node: Node, g: Node) -> Node:
    (source,), (offsets, steps) = node.sources, node.detail
    g = total(g, (axis for axis, (_, step) in enumerate(steps) if step == 0))
    order = sorted(range(g.rank), key=lambda axis: (steps[axis][0], -steps[axis][1]))
    if g.size == source.size and not any(offsets):  # It may only split and permute axes.
        sizes = [g.shape[axis] for axis in order]
        undone = permute(reshape(source, sizes), [order.index(axis) for axis in range(g.rank)])
        if undone is view(source, g.shape, node.detail):
            return reshape(permute(g, order), source.shape)
    return place(source.shape, [(g, View(offsets, steps))])


def _added(left: Node, right: Node) -> Node:
    """The gradients of several slices go into one tensor of zeros."""
    if left.op == right.op == "place":
        parts = zip(left.sources + right.sources, left.detail + right.detail, strict=True)
        return place(left.shape, parts)
    return left + right
