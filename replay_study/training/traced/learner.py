"""The fused learner for a traced module."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import nn

from replay_study.config.schema import RunConfig
from replay_study.jit import Bytes, Floats, Longs, Struct, aligned_floats, compiled
from replay_study.jit.arrays import copy_bytes
from replay_study.jit.lanes import LANES, pad
from replay_study.jit.native import run
from replay_study.networks.description import Parameters
from replay_study.networks.module import copy_module, load_state, state_of
from replay_study.training.blueprint import Blueprint
from replay_study.training.fused.learner import FusedLearner
from replay_study.training.learner import Query, are_finite
from replay_study.training.objectives.base import copy_floats
from replay_study.training.randomness import Random
from replay_study.training.traced.optimizer import TorchOptimizer
from replay_study.training.traced.programs import Compiled, Programs
from replay_study.training.traced.traces import Tracer, tensors_of


class Routine(Struct):
    """A program on its arrays, which draws new noise for each call."""

    call: Longs
    noise: Floats
    draws: int
    random: Random

    def __init__(self, compiled: Compiled, arrays: Mapping[str, Any], random: Random) -> None:
        draws = sum(pad(node.size) for node in compiled.draws)
        noise = aligned_floats(draws + LANES)
        call = compiled.program.bind({**arrays, "noise": noise})
        super().__init__(call=call, noise=noise, draws=draws, random=random)

    @compiled
    def run(self) -> None:
        if self.draws:
            self.random.fill_floats(self.noise, self.draws)
        run(self.call)


class Actor(Struct):
    """Gives the Q values of one stored observation."""

    routine: Routine
    shown: Bytes
    size: int
    q: Floats

    def __init__(self, compiled: Compiled, learner: "TracedLearner", random: Random) -> None:
        size = learner.blueprint.encoding.size
        shown, q = np.zeros(size, np.uint8), aligned_floats(pad(learner.actions))
        own = {"observations": shown, "slots": np.zeros(1, np.int32), "q": q}
        routine = Routine(compiled, learner.vectors | own, random)
        super().__init__(routine=routine, shown=shown, size=size, q=q)

    @compiled
    def values(self, observations: Bytes, slot: int) -> Floats:
        copy_bytes(self.shown, observations[slot * self.size :], self.size)
        self.routine.run()
        return self.q


class TracedLearner(FusedLearner):
    """Its gradient comes from a `TracedObjective`. Its module only carries weights about."""

    actor: Actor

    def __init__(self, config: RunConfig, blueprint: Blueprint) -> None:
        tracer = Tracer(config, blueprint, blueprint.module(blueprint.draw()))
        self.programs = programs = Programs(config, blueprint.encoding, tracer)
        self._module, self.layout = tracer.networks.online, programs.layout
        self.vectors = {
            name: self.layout.new_vector() for name in ("online", "target", "first", "gradient")
        }
        for role in ("online", "target", "first"):
            self.layout.fill(self.vectors[role], tensors_of(self._module))
        super().__init__(
            config,
            blueprint,
            atoms=None,
            size=self.layout.size,
            blended=self.layout.blended,
            length=self.layout.length,
            **{name: self.vectors[name] for name in ("online", "target", "gradient")},
        )
        self.random = Random(blueprint.first_seed, "noise")
        self.actor = Actor(programs.act, self, self.random)
        if config.optimizer.name == "torch":
            self.optimizer = TorchOptimizer(
                config.optimizer, self.layout, self._module, self.vectors
            )
        self.restart_optimizer()

    @compiled
    def evaluate(self, query: Query, by_target: bool) -> bool:
        """Only the online network is ever asked: the loss's graph holds the target's."""
        for row in range(query.size):
            values = self.actor.values(query.observations, query.slots[row])
            copy_floats(query.outputs[row * self.actions :], values, self.actions)
        return are_finite(query.outputs, query.size * self.actions)

    def parameters(self) -> Parameters:
        return state_of(self._current())

    def load(self, parameters: Parameters) -> None:
        load_state(self._current(), parameters)
        self.layout.fill(self.online, tensors_of(self._module))

    def restart_optimizer(self) -> None:
        if self._config.name == "torch":
            self.optimizer.restart()  # type: ignore[attr-defined]
        else:
            super().restart_optimizer()

    def clear_moments(self, name: str, mask: Any) -> None:
        if name not in self.layout.learned:
            return
        if isinstance(self.optimizer, TorchOptimizer):
            arrays = self.optimizer.moments_of(name)
        else:
            arrays = [self.layout.view(each, name) for each in self.optimizer.moments]
        for moments in arrays:
            moments[mask] = 0

    def module(self) -> nn.Module:
        return copy_module(self._current())

    @contextmanager
    def untouched(self) -> Iterator[None]:
        state, draws = self.online[self.size :].copy(), self.random.counter
        try:
            yield
        finally:
            self.online[self.size :], self.random.counter = state, draws

    def _current(self) -> nn.Module:
        self.layout.copy_into(tensors_of(self._module), self.online)
        return self._module
