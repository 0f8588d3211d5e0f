"""Operations that only move elements about."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

from replay_study.graph.node import STILL, Node, Shape, View, make, view, whole_view


def dense_strides(shape: Sequence[int]) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def replaced(shape: Sequence[int], axis: int, *sizes: int) -> Shape:
    """The shape with these sizes in place of one axis."""
    axis %= len(shape)
    return *shape[:axis], *sizes, *shape[axis + 1 :]


def strided(source: Node, shape: Shape, strides: Sequence[int], offset: int) -> Node:
    """As `torch.as_strided` of a contiguous source. Axes are merged only if a step crosses them."""
    sizes = [size for size in source.shape if size > 1] or [1]
    while True:
        own = dense_strides(sizes)
        offsets = [offset // stride % size for stride, size in zip(own, sizes, strict=True)]
        steps, reach = [], list(offsets)
        for size, stride in zip(shape, strides, strict=True):
            axis = next(axis for axis, unit in enumerate(own) if stride % unit == 0)
            steps.append((axis, stride // own[axis]))
            reach[axis] += (size - 1) * steps[-1][1]
        crossed = next((axis for axis in range(1, len(sizes)) if reach[axis] >= sizes[axis]), 0)
        if not crossed:
            return view(_merged(source, tuple(sizes)), shape, View(tuple(offsets), tuple(steps)))
        sizes[crossed - 1 : crossed + 1] = [sizes[crossed - 1] * sizes[crossed]]


def reshape(source: Node, shape: Iterable[int]) -> Node:
    shape = tuple(shape)
    if -1 in shape:
        shape = replaced(shape, shape.index(-1), source.size // -math.prod(shape))
    if shape == source.shape:
        return source
    return strided(source, shape, dense_strides(shape), 0)


def _merged(source: Node, shape: Shape) -> Node:
    """The same elements in the same order, where each new axis is some of the old ones."""
    long_axes = [axis for axis, size in enumerate(source.shape) if size > 1]
    if len(long_axes) == len(shape) or not long_axes:
        steps = tuple((axis, 1) for axis in long_axes) or (STILL,)
        return view(source, shape, View((0,) * source.rank, steps))
    if source.number is not None:
        return view(source, shape, View((0,) * source.rank, (STILL,) * len(shape)))
    if source.op == "merge" or (source.op == "view" and _is_reshape(source)):
        return reshape(source.sources[0], shape)
    return make("merge", [source], shape)


def _is_reshape(node: Node) -> bool:
    (source,), theirs = node.sources, dense_strides(node.sources[0].shape)
    axes = zip(node.shape, dense_strides(node.shape), node.detail.steps, strict=True)
    return node.size == source.size and all(
        size == 1 or step * theirs[axis] == stride for size, stride, (axis, step) in axes
    )


def permute(source: Node, order: Sequence[int]) -> Node:
    steps = tuple((axis % source.rank, 1) for axis in order)
    return view(source, (source.shape[axis] for axis in order), View((0,) * source.rank, steps))


def move_axis(source: Node, axis: int, to: int) -> Node:
    order = list(range(source.rank))
    order.insert(to % source.rank, order.pop(axis))
    return permute(source, order)


def transpose(source: Node) -> Node:
    """Swap the last two axes."""
    return move_axis(source, -1, -2)


def narrow(source: Node, axis: int, start: int, length: int, step: int = 1) -> Node:
    axis %= source.rank
    offsets, steps = whole_view(source.shape)
    how = View(replaced(offsets, axis, start), (*steps[:axis], (axis, step), *steps[axis + 1 :]))
    return view(source, replaced(source.shape, axis, length), how)


def flip(source: Node, axis: int) -> Node:
    return narrow(source, axis, source.shape[axis] - 1, source.shape[axis], -1)


def place(shape: Iterable[int], parts: Iterable[tuple[Node, View]]) -> Node:
    """Zeros, with each part added to a view of them. It is the gradient of those views."""
    sources, views = zip(*parts, strict=True)
    return make("place", sources, shape, views)


def pad(source: Node, before: Sequence[int], after: Sequence[int]) -> Node:
    """With so many zeros along each axis."""
    shape = tuple(map(sum, zip(before, source.shape, after, strict=True)))
    how = whole_view(source.shape)._replace(offsets=tuple(before))
    return source if shape == source.shape else place(shape, [(source, how)])


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    *starts, length = accumulate((part.shape[axis] for part in parts), initial=0)
    views = [
        View(replaced((0,) * part.rank, axis, start), whole_view(part.shape).steps)
        for part, start in zip(parts, starts, strict=True)
    ]
    shape = replaced(parts[0].shape, axis, length)
    return parts[0] if len(parts) == 1 else place(shape, zip(parts, views, strict=True))


def windows(source: Node, size: Shape, stride: Shape, dilation: Shape) -> Node:
    """Slide over the last axes, which become those of the positions and then those of a window."""
    first = source.rank - len(size)
    lengths = zip(source.shape[first:], size, stride, dilation, strict=True)
    grid = [(length - gap * (n - 1) - 1) // step + 1 for length, n, step, gap in lengths]
    offsets, steps = whole_view(source.shape)
    steps = (*steps[:first], *enumerate(stride, first), *enumerate(dilation, first))
    return view(source, (*source.shape[:first], *grid, *size), View(offsets, steps))
