"""Find the nodes in which each row of a batch is computed alone, and change how many there are."""

import math
from collections.abc import Collection, Sequence

from replay_study.graph.node import Node, in_order
from replay_study.graph.operations import REDUCTIONS, rebuilt, rewrite
from replay_study.graph.shapes import replaced

MIXED = -1


class Rows:
    """`axes` has the axis of the rows, or `MIXED`, for each node that depends on the batch.

    A row may be several places long on that axis, as after `flatten(0, 1)`.
    """

    def __init__(self, outputs: Sequence[Node], count: int, inputs: Collection[str]) -> None:
        self.count, self.axes = count, dict[Node, int]()
        for node in in_order(outputs):
            if node.op == "input" and node.detail in inputs:
                self.axes[node] = 0 if count > 1 else MIXED
            elif found := [self.axes[it] for it in node.sources if it in self.axes]:
                self.axes[node] = MIXED if MIXED in found else self._axis_of(node, found[0])

    def resized(self, outputs: Sequence[Node], count: int) -> list[Node]:
        """The same computation for another count of rows. None of it may be mixed."""

        def rule(node: Node, sources: list[Node]) -> Node | None:
            if (axis := self.axes.get(node)) is None:
                return None
            size = node.shape[axis] // self.count * count
            return rebuilt(node, sources, replaced(node.shape, axis, size))

        return rewrite(outputs, rule)

    def _axis_of(self, node: Node, axis: int) -> int:
        """Given that of its first source that has rows."""
        first, last = node.sources[0], node.sources[-1]
        aligned = node.sources
        if node.op == "view":
            return self._through_view(node, axis)
        if node.op == "merge":
            starts = [math.prod(node.shape[:own]) for own in range(node.rank)]
            before = math.prod(first.shape[:axis])
            return starts.index(before) if before in starts else MIXED
        if node.op == "place":
            return self._through_place(node)
        if node.op in REDUCTIONS and axis in node.detail:
            return MIXED
        if node.op in ("gather", "scatter") and axis == node.detail:
            return axis if node.op == "gather" and first not in self.axes else MIXED
        if node.op == "product" and axis >= node.rank - 2:
            other = last if axis == node.rank - 2 else first
            return MIXED if other in self.axes else axis
        agree = (
            self.axes.get(it) == axis if it in self.axes else it.shape[axis] == 1 for it in aligned
        )
        return axis if all(agree) else MIXED

    def _through_view(self, node: Node, axis: int) -> int:
        offsets, steps = node.detail
        along = {own: step for own, (of, step) in enumerate(steps) if of == axis and step}
        if not along or min(along.values()) < 0:
            return MIXED
        outer = max(along, key=along.__getitem__)
        stride = along.pop(outer)
        reach = offsets[axis] + sum((node.shape[own] - 1) * step for own, step in along.items())
        is_whole = node.shape[outer] * stride == node.sources[0].shape[axis]
        return (
            outer if is_whole and reach < stride and node.shape[outer] % self.count == 0 else MIXED
        )

    def _through_place(self, node: Node) -> int:
        found = set()
        for source, how in zip(node.sources, node.detail, strict=True):
            if source not in self.axes:
                return MIXED
            axis, step = how.steps[self.axes[source]]
            is_whole = step == 1 and source.shape[self.axes[source]] == node.shape[axis]
            found.add(axis if is_whole else MIXED)
        return found.pop() if len(found) == 1 else MIXED
