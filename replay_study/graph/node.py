"""The nodes of a graph, and the two kinds that all others use: views and pointwise operations."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

Shape = tuple[int, ...]
Vertex = TypeVar("Vertex")


def _operator(op: str, is_reversed: bool = False) -> Callable[["Node", "Operand"], "Node"]:
    return lambda node, other: apply(op, other, node) if is_reversed else apply(op, node, other)


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A tensor. Equal nodes are one object, so nothing is ever computed twice."""

    op: str
    sources: tuple["Node", ...]
    shape: Shape
    detail: Any
    """What the operation needs beside its sources, such as a name, a `View` or some axes."""
    is_learned: bool
    """A gradient may pass through it to a parameter."""

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)

    def __neg__(self) -> "Node":
        return apply("neg", self)

    def __abs__(self) -> "Node":
        return apply("abs", self)

    def __repr__(self) -> str:
        return f"{self.op}{list(self.shape)}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def number(self) -> float | None:
        """The value of every element, if that is one known number."""
        node = self.sources[0] if self.op == "view" else self
        return float.fromhex(node.detail) if node.op == "number" else None


Operand = Node | float

_NODES: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()


def make(op: str, sources: Iterable[Node], shape: Iterable[int], detail: Hashable = None) -> Node:
    key = op, tuple(sources), tuple(shape), detail
    learning = key[1][1:] if op == "straight" else key[1]
    is_learned = op == "parameter" or any(source.is_learned for source in learning)
    return _NODES.get(key) or _NODES.setdefault(key, Node(*key, is_learned))


def given(name: str, shape: Iterable[int], is_learned: bool = False) -> Node:
    """A tensor that the program is given: data, noise or a network's state."""
    return make("parameter" if is_learned else "input", (), shape, name)


def constant(values: ArrayLike) -> Node:
    """Along an axis on which the values repeat, they are held once."""
    whole = array = np.asarray(values, np.float32)
    for axis in range(array.ndim):
        if (array == array.take([0], axis)).all():
            array = array.take([0], axis)
    if array.size == 1:
        return expand(make("number", (), (), float(array.item()).hex()), whole.shape)
    return expand(make("constant", (), array.shape, array.tobytes()), whole.shape)


def as_node(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else constant(operand)


class View(NamedTuple):
    """Element i of a view is the source's at `offsets`, moved by `i[j]` steps for each axis j."""

    offsets: Shape
    steps: tuple[tuple[int, int], ...]
    """For each axis of the view, the source's axis that it walks along, and how far in a step."""


STILL = 0, 0
"""The step of an axis that repeats one element."""


def view(source: Node, shape: Iterable[int], how: View) -> Node:
    """One operation for transposes, slices, broadcasts, flips, windows and splits of an axis."""
    shape, (offsets, steps) = tuple(shape), how
    if source.op == "view":
        inner: View = source.detail
        moved = list(inner.offsets)
        for offset, (axis, step) in zip(offsets, inner.steps, strict=True):
            if step:
                moved[axis] += offset * step
        steps = tuple((inner.steps[a][0], s * inner.steps[a][1]) if s else STILL for a, s in steps)
        source, offsets = source.sources[0], tuple(moved)
    steps = tuple(it if it[1] and n > 1 else STILL for it, n in zip(steps, shape, strict=True))
    if shape == source.shape and View(offsets, steps) == whole_view(shape):
        return source
    return make("view", [source], shape, View(offsets, steps))


def whole_view(shape: Shape) -> View:
    steps = tuple((axis, 1) if size > 1 else STILL for axis, size in enumerate(shape))
    return View((0,) * len(shape), steps)


def expand(source: Node, shape: Iterable[int]) -> Node:
    """Broadcast it, as NumPy would."""
    shape, (offsets, steps) = tuple(shape), whole_view(source.shape)
    if np.broadcast_shapes(source.shape, shape) != shape:
        raise ValueError(f"cannot broadcast {source.shape} to {shape}")
    return view(source, shape, View(offsets, (STILL,) * (len(shape) - source.rank) + steps))


def unexpanded(node: Node, rank: int) -> Node:
    """With this many axes, and a size of 1 along those on which it only repeats itself."""
    node = expand(node, (1,) * (rank - node.rank) + node.shape)
    if node.op != "view":
        return node
    sizes = (n if step else 1 for n, (_, step) in zip(node.shape, node.detail.steps, strict=True))
    return view(node.sources[0], sizes, node.detail)


_NEUTRAL = {"add": (0, 0), "sub": (None, 0), "mul": (1, 1), "div": (None, 1)}


def apply(op: str, *operands: Operand) -> Node:
    """A pointwise operation. Its sources have its rank, and are broadcast where their size is 1."""
    nodes = list(map(as_node, operands))
    shape = np.broadcast_shapes(*(node.shape for node in nodes))
    for place, neutral in enumerate(_NEUTRAL.get(op, ())):
        if neutral is not None and nodes[place].number == neutral:
            return expand(nodes[1 - place], shape)
    sources = [unexpanded(node, len(shape)) for node in nodes]
    return expand(make(op, sources, np.broadcast_shapes(*(it.shape for it in sources))), shape)


def straight_through(value: Node, *surrogate: Node) -> Node:
    """The value of the first, whose gradient goes to the second, or nowhere."""
    if not any(node.is_learned for node in (value, *surrogate)):
        return value
    return make("straight", [value, *surrogate], value.shape)


def in_order(outputs: Iterable[Vertex]) -> list[Vertex]:
    """All that the outputs depend on, each after its sources."""
    done: dict[Any, None] = {}
    stack: list[Any] = list(outputs)[::-1]
    while stack:
        waiting = [source for source in stack[-1].sources if source not in done]
        if waiting:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return list(done)
