"""Any of torch's optimizers, or a user's, on the fused learner's vectors."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import nn

from replay_study.config.schema import OptimizerConfig
from replay_study.jit import Floats, Longs, aligned_floats, compiled
from replay_study.jit.lanes import LANES, broadcast, store
from replay_study.jit.native import run
from replay_study.networks.optimizers import moments_of
from replay_study.tracing.storage import UntraceableError
from replay_study.training.fused.optimizers import Optimizer
from replay_study.training.learner import are_finite
from replay_study.training.traced.layout import Layout
from replay_study.training.traced.stepping import Stepper
from replay_study.usercode.generators import seeded_generators


class _EitherWay(Optimizer):
    is_compiled: bool
    call: Longs
    rate: Floats

    @compiled
    def step(self, parameters: Floats, gradient: Floats, learning_rate: float) -> bool:
        if self.is_compiled:
            self.rate[0] = learning_rate
            run(self.call)
        else:
            self.step_in_python(learning_rate)
        for at in range(0, self.size, LANES):
            store(gradient, at, broadcast(0.0))
        return are_finite(parameters, self.size)

    @compiled
    def step_in_python(self, learning_rate: float) -> None: ...


class TorchOptimizer(_EitherWay):
    """Its first step runs in Python, and makes its state. The rest are compiled, if they can be."""

    def __init__(
        self,
        config: OptimizerConfig,
        layout: Layout,
        module: nn.Module,
        vectors: Mapping[str, Floats],
    ) -> None:
        super().__init__(config, layout.size, [], rate=aligned_floats(LANES))
        self._layout, self._online, self._gradient = layout, vectors["online"], vectors["gradient"]
        self._make_stepper = partial(Stepper, config, layout, dict(module.named_parameters()))
        self.obstacle: str | None = None
        """Why its step stays in Python."""
        try:
            with seeded_generators(0, "optimizer"):
                program, self._state_layout = self._make_stepper().compile()
        except UntraceableError as obstacle:
            self.obstacle = str(obstacle)
        else:
            self._state = self._state_layout.new_vector()
            self.call = program.bind({**vectors, "rate": self.rate, "moments": self._state})

    def restart(self) -> None:
        self.stepper, self.is_compiled = self._make_stepper(), False

    def moments_of(self, name: str) -> list[Any]:
        """As arrays that may be changed."""
        stepper = self.stepper
        moments = moments_of(stepper.optimizer, stepper.learned[name])
        if not self.is_compiled:
            return [each.numpy() for each in moments]
        keys = {id(tensor): key for key, tensor in stepper.state().items()}
        return [self._state_layout.view(self._state, keys[id(each)]) for each in moments]

    def step_in_python(self, learning_rate: float) -> None:
        layout, stepper = self._layout, self.stepper
        layout.copy_into(stepper.learned, self._online)
        for name, parameter in stepper.learned.items():
            parameter.grad = torch.from_numpy(layout.view(self._gradient, name).copy())
        stepper.step(learning_rate)
        layout.fill(self._online, stepper.learned)
        if not self.obstacle:
            self._state_layout.fill(self._state, stepper.state())
            self.is_compiled = True
