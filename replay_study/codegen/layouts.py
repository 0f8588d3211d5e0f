"""How an array's layout passes through the nodes that only move elements about."""

import numpy as np

from replay_study.codegen.kernels import Array, dense
from replay_study.graph.node import Node, Shape
from replay_study.graph.shapes import dense_strides


def innermost_parts(merged: Shape, source: Shape) -> list[int]:
    """For each merged axis, the last of the source's axes that make it up."""
    units = {step: axis for axis, step in enumerate(dense_strides(source)) if source[axis] > 1}
    return [units[step] for step in dense_strides(merged)]


def split(array: Array, merged: Shape, source: Shape) -> Array:
    """The same memory, by the axes that were merged."""
    units, strides = dense_strides(merged), []
    for size, step in zip(source, dense_strides(source), strict=True):
        axis = next(axis for axis, unit in enumerate(units) if unit <= step)
        strides.append(array.strides[axis] * (step // units[axis]) if size > 1 else 0)
    return array._replace(strides=tuple(strides))


def origin(node: Node, array: Array) -> tuple[Node, Array]:
    """The first node that could be computed straight into this one's array, and its layout."""
    while node.op in ("view", "merge") and node.size == (source := node.sources[0]).size:
        if node.op == "merge":
            earlier = split(array, node.shape, source.shape)
        else:
            moves = zip(node.detail.steps, array.strides, strict=True)
            strides = {axis: stride for (axis, step), stride in moves if step == 1}
            earlier = array._replace(strides=tuple(strides.get(i, 0) for i in range(source.rank)))
            if earlier.viewed(node.detail) != array:
                break
        node, array = source, earlier
    return node, array


def is_tiled(place: Node) -> bool:
    """Whether its parts cover each element once."""
    if sum(source.size for source in place.sources) != place.size:
        return False
    covered = np.zeros(place.size, bool)
    for source, how in zip(place.sources, place.detail, strict=True):
        _, offset, strides = dense(0, 0, place.shape).viewed(how)
        np.lib.stride_tricks.as_strided(covered[offset:], source.shape, strides)[...] = True
    return bool(covered.all())
