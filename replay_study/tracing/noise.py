"""Torch's random operations, in terms of `torch.rand` alone, which a graph takes as an input."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Uniform = Callable[[Any], Tensor]


def _normal(uniform: Uniform, shape: Any) -> Tensor:
    """By Box and Muller."""
    return (-2 * (1 - uniform(shape)).log()).sqrt() * (2 * math.pi * uniform(shape)).cos()


def _any_normal(uniform: Uniform, mean: Any, spread: Any = 1.0, shape: Any = None) -> Tensor:
    shapes = [it.shape for it in (mean, spread) if isinstance(it, Tensor)]
    drawn: Tensor = mean + spread * _normal(uniform, shape or torch.broadcast_shapes(*shapes))  # type: ignore[no-untyped-call]
    return drawn


def _whole_numbers(uniform: Uniform, *arguments: Any) -> Tensor:
    *_, low, high, shape = 0, *arguments
    drawn: Tensor = (uniform(shape) * (high - low)).floor().clamp(max=high - low - 1) + low
    return drawn


def _categories(uniform: Uniform, weights: Tensor, count: int, replaces: bool = False) -> Tensor:
    """The winners of a race between exponential clocks."""
    if not replaces:
        return (weights / -uniform(weights.shape).log()).topk(count).indices
    races = weights.unsqueeze(-2).expand(*weights.shape[:-1], count, -1)
    return (races / -uniform(races.shape).log()).argmax(-1)


_DRAWS: dict[str, Any] = {
    "rand": lambda uniform, shape: uniform(shape),
    "rand_like": lambda uniform, x: uniform(x.shape),
    "uniform_": lambda uniform, x, low=0, high=1: low + (high - low) * uniform(x.shape),
    "randn": _normal,
    "randn_like": lambda uniform, x: _normal(uniform, x.shape),
    "normal": _any_normal,
    "normal_": lambda uniform, x, mean=0, spread=1: mean + spread * _normal(uniform, x.shape),
    "bernoulli": lambda uniform, x, p=None: uniform(x.shape) < (x if p is None else p),
    "bernoulli_": lambda uniform, x, p=0.5: uniform(x.shape) < p,
    "exponential_": lambda uniform, x, rate=1: -(1 - uniform(x.shape)).log() / rate,
    "randint": _whole_numbers,
    "randperm": lambda uniform, size: uniform([size]).argsort(),
    "multinomial": _categories,
}
_WHOLE = "randint", "randperm", "multinomial"


class FromUniform(TorchDispatchMode):
    """Give it the draws that a compiled graph made, and torch makes the same."""

    def __init__(self, uniform: Uniform = torch.rand) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._uniform = uniform

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name not in _DRAWS or kwargs.get("generator") not in (None, torch.default_generator):
            return func(*args, **kwargs)
        with torch.no_grad():
            drawn = _DRAWS[name](self._uniform, *args)
            if name.endswith("_") or "out" in kwargs:
                return kwargs.get("out", args[0]).copy_(drawn)
            like = torch.int64 if name in _WHOLE else getattr(args[0], "dtype", torch.float32)
            return drawn.to(kwargs.get("dtype") or like)
