"""First weights, as `torch.nn.init` and PyTorch's layers define them, from any random stream."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.networks.description import Parameters, Weights

Uniform = Callable[[tuple[int, ...]], NDArray[np.float64]]
"""Draws an array of this shape from [0, 1)."""


def draw_weights(scheme: str, layers: Iterable[Weights], uniform: Uniform) -> Parameters:
    drawn: Parameters = {}
    for weight, bias, shape in layers:
        units, inputs, *kernel = shape
        fan_in, fan_out = inputs * math.prod(kernel), units * math.prod(kernel)
        if scheme == "orthogonal":
            drawn[weight] = _orthogonal(units, fan_in, uniform).reshape(shape)
        else:
            bound = (6 / (fan_in + fan_out) if scheme == "xavier" else 1 / fan_in) ** 0.5
            drawn[weight] = _within(bound, shape, uniform)
        if bias and scheme == "torch":
            drawn[bias] = _within(fan_in**-0.5, (units,), uniform)
        elif bias:
            drawn[bias] = np.zeros(units)
    return {name: array.astype(np.float32) for name, array in drawn.items()}


def _within(bound: float, shape: tuple[int, ...], uniform: Uniform) -> NDArray[Any]:
    return uniform(shape) * (2 * bound) - bound


def _orthogonal(rows: int, columns: int, uniform: Uniform) -> NDArray[Any]:
    tall = max(rows, columns), min(rows, columns)
    normal = np.sqrt(-2 * np.log1p(-uniform(tall))) * np.cos(2 * np.pi * uniform(tall))
    basis, triangle = np.linalg.qr(normal)
    basis *= np.sign(np.diag(triangle))  # Without this, QR favours some directions.
    return basis if rows >= columns else basis.T
