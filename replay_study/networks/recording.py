"""Follow a module's operations as it runs, and stop at the first that a description cannot hold.

Beside each tensor goes one of indices, which says whose element each entry is. An operation that
only moves entries about is done to both, so there is no rule for each kind of view.
"""

import math
import sys
import traceback
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from replay_study.networks.description import (
    Convolution,
    Indices,
    Layer,
    Linear,
    Norm,
    Pair,
    Part,
    Weights,
)
from replay_study.networks.watching import name_of

Steps = tuple[str | float, ...]

_STEPS: dict[str, Steps] = {"relu": ("relu",), "tanh": ("tanh",), "neg": (-1.0,)}
_QUESTIONS = {"size", "shape", "dim", "ndim", "len", "numel", "dtype", "device", "is_contiguous"}
_COPIES = {"float", "to", "type", "type_as", "contiguous", "clone", "cpu"}
_MOVES = {
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "view_as", "reshape_as"),
    *("permute", "transpose", "swapaxes", "movedim", "moveaxis", "T", "t"),
    *("getitem", "narrow", "chunk", "split"),
}
_SUMS = {"add", "radd", "iadd", "sub", "rsub", "isub", "mean", "sum"}
_REPEATS = {"expand", "expand_as", "repeat"}
_FACTORS = {"mul", "rmul", "imul", "div", "truediv", "itruediv"}


class UntraceableError(Exception):
    """Its text completes the sentence "The network ..."."""


@dataclass(eq=False)
class Node:
    """A layer, and what it read. The observation has neither."""

    size: int
    layer: Layer | None = None
    below: "Value | None" = None
    probe: Tensor | None = None
    """Zeros that are added to a linear layer's output, to find how the network's depends on it."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor: the elements of one node, or else a sum over those of several."""

    nodes: tuple[Node, ...]
    elements: Tensor | None
    """Numbered through the whole batch. None for a sum."""
    steps: Steps = ()
    """The activations and constant factors since the node."""
    held: tuple[Tensor, int] | None = field(default=None, repr=False)
    """The tensor and its version, which rises when any view of it is changed in place."""


class Recorder(TorchFunctionMode):
    def __init__(self, module: nn.Module, observations: Tensor) -> None:
        self.unused = {id(parameter): name for name, parameter in module.named_parameters()}
        self.obstacle: str | None = None
        self._parameters, self._rows = set(self.unused), len(observations)
        self._has_grad = torch.is_grad_enabled()
        self._values: dict[int, Value] = {}
        self._begin(observations, Node(observations[0].numel()))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), kwargs or {}
        if name in _QUESTIONS:
            return func(*args, **kwargs)
        if torch.is_grad_enabled() != self._has_grad:
            self.refuse("turns gradients on or off")
        with torch.enable_grad():
            if name in ("linear", "conv2d", "layer_norm"):
                return getattr(self, f"_{name}")(func(*args, **kwargs), *args, **kwargs)
            return self._follow(name, func, args, kwargs)

    def refuse(self, reason: str) -> NoReturn:
        self.obstacle = self.obstacle or reason  # In case the module catches the exception.
        raise UntraceableError(reason)

    def value_of(self, tensor: Any, use: str) -> Value:
        value = self._values.get(id(tensor))
        if value is None or value.held is None:
            layer = _running_layer()  # Batch norm, say, begins by counting its batches.
            self.refuse(f"uses {layer or f'{use} on a tensor that is not from the observation'}")
        if value.held[0]._version != value.held[1]:
            self.refuse("changes a tensor in place through another view of it")
        return value

    def _follow(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        is_idle = name.startswith("dropout") and kwargs.get("p") == 0
        is_known = name in {*_STEPS, *_COPIES, *_MOVES, *_SUMS, *_REPEATS, *_FACTORS}
        if not (is_idle or is_known) or not args or not tensors:
            branches = name in ("bool", "item", "int", "tolist")
            self.refuse("branches on its data" if branches else f"uses {name}")
        takes_shape = name.endswith("_as") or name == "to"
        value, *others = (
            self.value_of(each, name) for each in tensors[: 1 if takes_shape else None]
        )
        if name in _SUMS | _REPEATS:
            if name not in {"mean", "sum", *_REPEATS} and not others:
                self.refuse("adds a constant")
            if any(isinstance(step, str) for each in (value, *others) for step in each.steps):
                self.refuse(f"uses {name} on a hidden layer")
            nodes = dict.fromkeys(node for each in (value, *others) for node in each.nodes)
            return self._keep(func(*args, **kwargs), Value(tuple(nodes), None))
        if others:
            self.refuse(f"uses {name} on two tensors")

        result = func(*args, **kwargs)
        if name in _MOVES and value.elements is not None:
            move = Tensor.reshape if name == "view" else func
            moved = move(value.elements, *args[1:], **kwargs)
            for part, elements in zip(tree_leaves(result), tree_leaves(moved), strict=True):
                self._keep(part, replace(value, elements=elements))
            return result
        if name in _FACTORS:
            if len(args) != 2 or kwargs or args[0] is not tensors[0]:
                self.refuse(f"uses {name} with more than a constant")
            step: Steps = (float(args[1] if "mul" in name else 1 / args[1]),)
        else:
            step = _STEPS.get(name, ())
        for part in tree_leaves(result):
            self._keep(part, replace(value, steps=(*value.steps, *step)))
        return result

    def _linear(self, result: Tensor, input: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
        below, columns = self._read(input, "a linear layer", dimensions=2)
        part = Part(self._weights(weight, bias), range(len(weight)), columns)
        probe = torch.zeros_like(result, requires_grad=True)
        node = Node(len(weight), Linear(units=len(weight), parts=(part,)), below, probe)
        return self._begin(result + probe, node)

    def _conv2d(
        self,
        result: Tensor,
        input: Tensor,
        weight: Tensor,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        below, sources = self._read(input, "a convolution", dimensions=4)
        if groups != 1:
            self.refuse("uses a convolution in groups")
        if isinstance(padding, str):
            spans = zip(_pair(dilation), weight.shape[2:], strict=True)
            padding = [gap * (size - 1) // 2 * (padding == "same") for gap, size in spans]
        _, channels, height, width = input.shape
        layer = Convolution(
            units=len(weight),
            positions=result[0, 0].numel(),
            filters=self._weights(weight, bias),
            image=(channels, height, width),
            sources=sources,
            grid=_pair(result.shape[2:]),
            stride=_pair(stride),
            padding=_pair(padding),
            dilation=_pair(dilation),
        )
        node = Node(layer.size, layer, below)
        elements = torch.arange(result.numel()).reshape(len(result), *layer.grid, layer.units)
        return self._keep(result, Value((node,), elements.movedim(-1, 1)))

    def _layer_norm(
        self,
        result: Tensor,
        input: Tensor,
        normalized_shape: Any,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
        *_: Any,
    ) -> Tensor:
        below, elements = self._read(input, "layer norm")
        (node,), count = below.nodes, math.prod(normalized_shape)
        units, positions = node.size, 1
        if node.layer:
            units, positions = node.layer.units, node.layer.positions
        groups = torch.tensor(elements).reshape(-1, count)
        is_whole = len(elements) == node.size and count in (units, node.size)
        is_aligned = (groups % count == groups[0] % count) & (
            groups // count == groups[:, :1] // count
        )
        if not (is_whole and is_aligned.all()):
            self.refuse("uses layer norm over something other than a layer or its channels")
        layer = Norm(
            units=units,
            positions=positions,
            scale=self._claim(weight),
            shift=self._claim(bias),
            shape=tuple(normalized_shape),
            sources=tuple((groups[0] % count).tolist()),
            eps=eps,
        )
        return self._keep(result, Value((Node(node.size, layer, below),), below.elements))

    def _read(self, tensor: Tensor, use: str, dimensions: int = 0) -> tuple[Value, Indices]:
        """The value that a layer reads, and its elements in any one row."""
        value = self.value_of(tensor, use)
        if value.elements is None:
            self.refuse(f"adds tensors before {use}")
        if len(tensor) != self._rows or tensor.dim() != (dimensions or tensor.dim()):
            self.refuse(f"gives {use} something other than one input for each observation")
        size = value.nodes[0].size
        rows = value.elements.reshape(self._rows, -1) - size * torch.arange(self._rows)[:, None]
        elements = tuple(rows[0].tolist())
        if (rows != rows[0]).any() or len({*elements}) < len(elements) or max(elements) >= size:
            self.refuse("mixes the rows of a batch")
        return value, elements

    def _weights(self, weight: Tensor, bias: Tensor | None) -> Weights:
        return Weights(str(self._claim(weight)), self._claim(bias), tuple(weight.shape))

    def _claim(self, parameter: Tensor | None) -> str | None:
        if parameter is None:
            return None
        if id(parameter) not in self._parameters:
            self.refuse("has a layer whose weights are not parameters")
        if id(parameter) not in self.unused:
            self.refuse("shares weights between layers")
        if not parameter.requires_grad:
            self.refuse(f"has frozen {self.unused[id(parameter)]}")
        return self.unused.pop(id(parameter))

    def _begin(self, tensor: Tensor, node: Node) -> Tensor:
        return self._keep(tensor, Value((node,), torch.arange(tensor.numel()).view(tensor.shape)))

    def _keep(self, tensor: Any, value: Value) -> Tensor:
        if not (isinstance(tensor, Tensor) and tensor.dtype == torch.float32 and tensor.is_cpu):
            self.refuse("leaves float32 or the CPU")
        self._values[id(tensor)] = replace(value, held=(tensor, tensor._version))
        return tensor


def _running_layer() -> str | None:
    """The class of the innermost module that is running, if it is one of torch's own."""
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
    kind = type(next((owner for owner in owners if isinstance(owner, nn.Module)), None))
    is_torchs = kind.__module__.startswith("torch.nn.")
    return kind.__name__ if is_torchs and kind not in (nn.Linear, nn.Conv2d) else None


def _pair(value: Any) -> Pair:
    values = [value] if isinstance(value, int) else list(value)
    return values[0], values[-1]
