"""Decide which nodes are stored in memory, and which are computed inside the loop of another."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from replay_study.graph.node import Node, in_order
from replay_study.graph.operations import REDUCTIONS
from replay_study.graph.pointwise import POINTWISE

_COMPARISONS = "lt", "le", "eq"
"""Cheaper to repeat than to store."""


def fused_nodes(outputs: Sequence[Node]) -> set[Node]:
    """Those whose every element is wanted once, by one loop. A product may begin such a loop."""
    order, fused, numbers = in_order(outputs), set[Node](), set[Node]()
    for node in order:
        is_arithmetic = node.op in POINTWISE or node.op in ("view", "number")
        if is_arithmetic and numbers.issuperset(node.sources):
            numbers.add(node)

    stored = set(outputs)
    readers: dict[Node, set[Hashable]] = defaultdict(set)
    has_product = set[Hashable]()
    for node in reversed(order):
        loops = readers[node]
        if node in stored:
            loops = {node}
        elif (
            node in numbers
            or node.op == "view"
            or (node.op in POINTWISE and (len(loops) == 1 or node.op in _COMPARISONS))
        ):
            fused.add(node)
        elif node.op == "product" and _can_begin(loops - has_product) and len(loops) == 1:
            fused.add(node)
            has_product |= loops
        else:
            loops = {node}

        for place, source in enumerate(node.sources):
            if node.op == "view":
                readers[source] |= {(node, loop) for loop in loops}
                needs_memory = node in stored or (node.size > source.size and source not in numbers)
            elif node.op in POINTWISE:
                readers[source] |= loops
                needs_memory = source.shape != node.shape and source not in numbers
            else:
                readers[source].add((node, place))
                needs_memory = node.op not in (*REDUCTIONS, "place")
            if needs_memory:
                stored.add(source)
    return fused


def _can_begin(loops: set[Hashable]) -> bool:
    return any(isinstance(loop, Node) and loop.op in POINTWISE for loop in loops)
