"""Reduce a graph to what the code generator knows, once its gradient has been taken."""

from collections.abc import Sequence

from replay_study.graph.elementary import where
from replay_study.graph.node import Node, expand
from replay_study.graph.operations import rewrite
from replay_study.graph.pointwise import POINTWISE
from replay_study.graph.shapes import narrow

_FEW_CHOICES = 8
"""Up to so many, reading them all is faster than following an index."""


def forward_only(outputs: Sequence[Node]) -> list[Node]:
    """Without the nodes that only steer a gradient."""
    return rewrite(outputs, lambda node, sources: sources[0] if node.op == "straight" else None)


def lower(outputs: Sequence[Node]) -> list[Node]:
    """Its pointwise operations are then all the CPU's own."""
    return rewrite(forward_only(outputs), _lowered)


def _lowered(node: Node, sources: list[Node]) -> Node | None:
    if node.op in POINTWISE and (value := POINTWISE[node.op].value):
        return expand(value(*sources), node.shape)
    if node.op == "gather" and (count := sources[0].shape[node.detail]) <= _FEW_CHOICES:
        chosen, *others = (narrow(sources[0], node.detail, i, 1) for i in range(count))
        for place, other in enumerate(others, 1):
            chosen = where(sources[1] >= place, other, chosen)
        return expand(chosen, node.shape)
    return None
