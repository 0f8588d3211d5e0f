"""A plain built-in network as data: its layers, their shapes, and the names of their parameters.

A layer's output is `positions` x `units` elements, numbered position by position. A layer says
which elements of the one below it reads, so that flattening, slicing and permuting need no layer.
Names and shapes of parameters are those of the torch module's `state_dict`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

Activation = Literal["relu", "tanh"] | None
Indices = Sequence[int]
Pair = tuple[int, int]
Parameters = dict[str, NDArray[Any]]
"""A network's state, with the names and shapes of a torch `state_dict`."""


class Weights(NamedTuple):
    """The parameters of one torch layer. The first axis of `shape` is its units."""

    weight: str
    bias: str | None
    shape: tuple[int, ...]


class Part(NamedTuple):
    """One `nn.Linear`: its weight's row i makes unit `rows[i]`, and column j reads `columns[j]`."""

    weights: Weights
    rows: Indices
    columns: Indices


@dataclass(frozen=True, kw_only=True)
class Layer:
    units: int
    positions: int = 1
    activation: Activation = None

    @property
    def size(self) -> int:
        return self.positions * self.units

    @property
    def weights(self) -> list[Weights]:
        return []

    @property
    def names(self) -> list[str]:
        return [name for own in self.weights for name in (own.weight, own.bias) if name]


@dataclass(frozen=True, kw_only=True)
class Linear(Layer):
    """It has several parts where streams run side by side, as in a dueling network."""

    parts: tuple[Part, ...]

    @property
    def weights(self) -> list[Weights]:
        return [part.weights for part in self.parts]


@dataclass(frozen=True, kw_only=True)
class Convolution(Layer):
    """Its units are its filters, and its positions are `grid`, row by row."""

    filters: Weights
    image: tuple[int, int, int]
    """The channels, height and width of what it reads."""
    sources: Indices
    """The element behind each cell of the image."""
    grid: Pair

    @property
    def weights(self) -> list[Weights]:
        return [self.filters]


@dataclass(frozen=True, kw_only=True)
class Norm(Layer):
    """Layer norm, over each position's units or over all elements."""

    scale: str | None
    shift: str | None
    shape: tuple[int, ...]
    sources: Indices
    """The element to which each entry of the scale applies, in the first position if not all."""
    eps: float = 1e-5

    @property
    def names(self) -> list[str]:
        return [name for name in (self.scale, self.shift) if name]


@dataclass(frozen=True, kw_only=True)
class Head(Linear):
    """Its units are `atoms` for each action, which are A, and then V's if it has them."""

    actions: int
    atoms: int
    is_dueling: bool = False


class Stage(NamedTuple):
    """What users call a layer: weights, with the norm that follows them."""

    weights: list[Weights]
    names: list[str]


class HiddenLayer(NamedTuple):
    """The units of one activation. In its tables, an array broadcasts to the named parameter."""

    outputs: NDArray[Any]
    """Rows x positions x units."""
    incoming: Parameters
    """The unit that each entry of a parameter makes."""
    outgoing: Parameters
    """The unit that each entry of a parameter reads, or -1."""


@dataclass(frozen=True)
class Description:
    shape: tuple[int, ...]
    """Of an observation."""
    body: tuple[Layer, ...]
    head: Head

    @property
    def stages(self) -> list[Stage]:
        stages: list[Stage] = []
        for layer in (*self.body, self.head):
            if layer.weights or (layer.names and not stages):
                stages.append(Stage(layer.weights, []))
            if stages:
                stages[-1].names.extend(layer.names)
        return stages

    def shapes(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Each parameter's name and shape."""
        for layer in (*self.body, self.head):
            if isinstance(layer, Norm):
                yield from ((name, layer.shape) for name in layer.names)
            for weight, bias, shape in layer.weights:
                yield weight, shape
                yield from [(bias, shape[:1])] if bias else []

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes())
