"""PyTorch's Adam, RMSprop and SGD, over one flat vector of parameters."""

import math
from typing import Any

from replay_study.config.schema import OptimizerConfig
from replay_study.jit import Floats, Struct, aligned_floats, compiled, inline
from replay_study.jit.lanes import LANES, broadcast, flush, fma, load, sqrt, store, total


class Optimizer(Struct):
    size: int

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        """Descend, and zero the gradient. False if a parameter is no longer finite."""
        return False


class Adam(Optimizer):
    beta1: float
    beta2: float
    eps: float
    beta1_power: float
    beta2_power: float
    means: Floats
    squares: Floats

    def __init__(self, config: OptimizerConfig, size: int) -> None:
        super().__init__(
            size=size,
            beta1=config.beta1,
            beta2=config.beta2,
            eps=config.eps,
            beta1_power=1.0,
            beta2_power=1.0,
            means=aligned_floats(size),
            squares=aligned_floats(size),
        )

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        means, squares, beta1, beta2 = self.means, self.squares, self.beta1, self.beta2
        self.beta1_power = max(self.beta1_power * beta1, 1e-30)  # Never denormal.
        self.beta2_power = max(self.beta2_power * beta2, 1e-30)
        # Both bias corrections are folded into the rate and eps, which saves a division.
        correction = math.sqrt(1 - self.beta2_power)
        rate, eps = learning_rate * correction / (1 - self.beta1_power), self.eps * correction
        faults = broadcast(0.0)
        for at in range(0, self.size, LANES):
            slope = load(gradient, at)
            mean = _accumulate(means, at, beta1, (1 - beta1) * slope)
            square = _accumulate(squares, at, beta2, (1 - beta2) * slope * slope)
            faults = _descend(parameters, gradient, at, rate, mean / (sqrt(square) + eps), faults)
        return bool(total(faults) == 0)


class Rmsprop(Optimizer):
    alpha: float
    eps: float
    squares: Floats

    def __init__(self, config: OptimizerConfig, size: int) -> None:
        super().__init__(
            size=size, alpha=config.alpha, eps=config.eps, squares=aligned_floats(size)
        )

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        squares, alpha, eps = self.squares, self.alpha, self.eps
        faults = broadcast(0.0)
        for at in range(0, self.size, LANES):
            slope = load(gradient, at)
            square = _accumulate(squares, at, alpha, (1 - alpha) * slope * slope)
            direction = slope / (sqrt(square) + eps)
            faults = _descend(parameters, gradient, at, learning_rate, direction, faults)
        return bool(total(faults) == 0)


class Sgd(Optimizer):
    momentum: float
    velocities: Floats

    def __init__(self, config: OptimizerConfig, size: int) -> None:
        super().__init__(size=size, momentum=config.momentum, velocities=aligned_floats(size))

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        velocities, momentum = self.velocities, self.momentum
        faults = broadcast(0.0)
        for at in range(0, self.size, LANES):
            velocity = _accumulate(velocities, at, momentum, load(gradient, at))
            faults = _descend(parameters, gradient, at, learning_rate, velocity, faults)
        return bool(total(faults) == 0)


OPTIMIZERS = {"adam": Adam, "rmsprop": Rmsprop, "sgd": Sgd}


@inline
def _accumulate(sums: Floats, at: int, decay: float, addend: Any) -> Any:
    value = flush(fma(decay, load(sums, at), addend))
    store(sums, at, value)
    return value


@inline
def _descend(
    parameters: Floats, gradient: Floats, at: int, rate: float, direction: Any, faults: Any
) -> Any:
    """Returns `faults`, which stays zero until a parameter is not finite: 0 * inf is NaN."""
    value = fma(-rate, direction, load(parameters, at))
    store(parameters, at, value)
    store(gradient, at, broadcast(0.0))
    return fma(0.0, value, faults)
