"""PyTorch's Adam, RMSprop and SGD, over one flat vector of parameters."""

import math
from typing import Any

from replay_study.config.schema import OptimizerConfig
from replay_study.jit import Constant, Floats, Struct, aligned_floats, compiled, inline
from replay_study.jit.lanes import LANES, broadcast, flush, fma, if_less, load, sqrt, store, total


class Optimizer(Struct):
    size: int
    decays: Constant
    weight_decay: float

    def __init__(
        self, config: OptimizerConfig, size: int, moments: list[str], **fields: Any
    ) -> None:
        arrays = {name: aligned_floats(size) for name in moments}
        decay = config.weight_decay
        super().__init__(size=size, decays=decay > 0, weight_decay=decay, **arrays, **fields)
        self.moments = list(arrays.values())

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        """Descend, and zero the gradient. False if a parameter is no longer finite."""
        return False


class Adam(Optimizer):
    is_amsgrad: Constant
    beta1: float
    beta2: float
    eps: float
    beta1_power: float
    beta2_power: float
    means: Floats
    squares: Floats
    highest_squares: Floats

    def __init__(self, config: OptimizerConfig, size: int) -> None:
        super().__init__(
            config,
            size,
            moments=["means", "squares"] + ["highest_squares"] * config.amsgrad,
            is_amsgrad=config.amsgrad,
            beta1=config.beta1,
            beta2=config.beta2,
            eps=config.eps,
            beta1_power=1.0,
            beta2_power=1.0,
        )

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        means, squares, highest = self.means, self.squares, self.highest_squares
        beta1, beta2, decay = self.beta1, self.beta2, learning_rate * self.weight_decay
        self.beta1_power = max(self.beta1_power * beta1, 1e-30)  # Never denormal.
        self.beta2_power = max(self.beta2_power * beta2, 1e-30)
        # Both bias corrections are folded into the rate and eps, which saves a division.
        correction = math.sqrt(1 - self.beta2_power)
        rate, eps = learning_rate * correction / (1 - self.beta1_power), self.eps * correction
        faults = broadcast(0.0)
        for at in range(0, self.size, LANES):
            slope = _take(gradient, at)
            mean = _accumulate(means, at, beta1, (1 - beta1) * slope)
            square = _accumulate(squares, at, beta2, (1 - beta2) * slope * slope)
            if self.is_amsgrad:
                square = if_less(square, load(highest, at), load(highest, at), square)
                store(highest, at, square)
            direction = mean / (sqrt(square) + eps)
            faults = _descend(self, parameters, at, decay, rate, direction, faults)
        return bool(total(faults) == 0)


class Rmsprop(Optimizer):
    alpha: float
    eps: float
    squares: Floats

    def __init__(self, config: OptimizerConfig, size: int) -> None:
        super().__init__(config, size, ["squares"], alpha=config.alpha, eps=config.eps)

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        squares, alpha, eps = self.squares, self.alpha, self.eps
        faults, decay = broadcast(0.0), learning_rate * self.weight_decay
        for at in range(0, self.size, LANES):
            slope = _take(gradient, at)
            square = _accumulate(squares, at, alpha, (1 - alpha) * slope * slope)
            direction = slope / (sqrt(square) + eps)
            faults = _descend(self, parameters, at, decay, learning_rate, direction, faults)
        return bool(total(faults) == 0)


class Sgd(Optimizer):
    momentum: float
    velocities: Floats

    def __init__(self, config: OptimizerConfig, size: int) -> None:
        super().__init__(config, size, ["velocities"], momentum=config.momentum)

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        velocities, momentum = self.velocities, self.momentum
        faults, decay = broadcast(0.0), learning_rate * self.weight_decay
        for at in range(0, self.size, LANES):
            velocity = _accumulate(velocities, at, momentum, _take(gradient, at))
            faults = _descend(self, parameters, at, decay, learning_rate, velocity, faults)
        return bool(total(faults) == 0)


OPTIMIZERS: dict[str, Any] = {"adam": Adam, "rmsprop": Rmsprop, "sgd": Sgd}


@inline
def _take(gradient: Floats, at: int) -> Any:
    slope = load(gradient, at)
    store(gradient, at, broadcast(0.0))
    return slope


@inline
def _accumulate(sums: Floats, at: int, decay: float, addend: Any) -> Any:
    value = flush(fma(decay, load(sums, at), addend))
    store(sums, at, value)
    return value


@inline
def _descend(
    optimizer: Optimizer,
    parameters: Floats,
    at: int,
    decay: float,
    rate: float,
    direction: Any,
    faults: Any,
) -> Any:
    """Returns `faults`, which stays zero until a parameter is not finite: 0 * inf is NaN."""
    value = load(parameters, at)
    if optimizer.decays:
        value = flush(fma(-decay, value, value))
    value = fma(-rate, direction, value)
    store(parameters, at, value)
    return fma(0.0, value, faults)
