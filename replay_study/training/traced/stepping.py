"""Compile an optimizer's step, with its learning rate and each of its counters as a tensor."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from replay_study.codegen.kernels import Array, Slots, dense
from replay_study.codegen.program import Program, compile_graph
from replay_study.codegen.schedule import Output
from replay_study.config.schema import OptimizerConfig
from replay_study.graph.elementary import where
from replay_study.graph.node import Node, given
from replay_study.jit.lanes import LANES
from replay_study.networks.optimizers import descend, make_optimizer
from replay_study.networks.state import python_draws, python_state
from replay_study.networks.watching import name_of
from replay_study.tracing.recorder import Recorder
from replay_study.tracing.storage import Storage, UntraceableError
from replay_study.training.traced.layout import Layout


class Stepper:
    """One of torch's optimizers, on its own copy of a module's parameters."""

    def __init__(
        self, config: OptimizerConfig, layout: Layout, parameters: Mapping[str, Tensor]
    ) -> None:
        self.config, self.layout = config, layout
        own = {
            name: torch.nn.Parameter(it.detach().clone(), it.requires_grad)
            for name, it in parameters.items()
        }
        self.learned = {name: own[name] for name in layout.learned}
        self.optimizer = make_optimizer(config, own.values())

    def step(self, rate: float | Tensor) -> None:
        descend(self.optimizer, rate, self.config.weight_decay)

    def state(self) -> dict[str, Tensor]:
        """Each tensor and number that it holds for a parameter."""
        return {name: _as_tensor(holder[key]) for name, holder, key in self._entries()}

    def compile(self) -> tuple[Program, Layout]:
        """Its step, and the layout of its state. It takes a few steps on made-up gradients."""
        self._step_at_random()
        state_layout, draws, storages = Layout(self.state(), ()), python_draws(), list[Storage]()
        first, second = ((self._trace(storages), self._python_state()) for _ in range(2))
        if first != second or draws != python_draws():
            raise UntraceableError("changes Python state as it runs")

        inputs: dict[str, Array | Slots] = {"rate": dense("rate", 0, ())}
        inputs |= {name: state_layout.array("moments", name) for name in state_layout.shapes}
        for block in ("online", "gradient"):
            inputs |= {f"{block} {name}": self.layout.array(block, name) for name in self.learned}
        outputs = [Output(node, inputs[name]) for name, node in first[0].items()]
        if not self._agrees(program := compile_graph(outputs, inputs), state_layout):
            raise UntraceableError("gives other numbers when it is compiled")
        return program, state_layout

    def _entries(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        for name, parameter in self.learned.items():
            holder = self.optimizer.state.get(parameter, {})
            for key, value in holder.items():
                if isinstance(value, Tensor | int | float):
                    yield f"{key} of {name}", holder, key

    def _step_at_random(self) -> dict[str, Tensor]:
        gradients = {name: torch.randn_like(each) for name, each in self.learned.items()}
        for name, parameter in self.learned.items():
            parameter.grad = gradients[name].clone()
        self.step(self.config.lr)
        return gradients

    def _trace(self, earlier: list[Storage]) -> dict[str, Node]:
        """The new value of each parameter, and of each entry of the state."""
        earlier.append(storage := Storage(earlier))
        for _, holder, key in self._entries():
            holder[key] = _as_tensor(holder[key])
        before, rate = self.state(), torch.tensor(self.config.lr)
        weights = {f"online {name}": each for name, each in self.learned.items()}
        gradients: dict[str, Any] = {f"gradient {k}": each.grad for k, each in self.learned.items()}
        for name, tensor in {"rate": rate, **weights, **gradients, **before}.items():
            storage.write(tensor, given(name, tensor.shape))

        def step() -> None:
            with _NumbersStayTensors():
                self.step(rate)

        (recorder := Recorder(storage)).record(step)
        if recorder.noise or self.state().keys() != before.keys():
            raise UntraceableError("draws noise, or adds to its state")
        state = {name: storage.read(each) for name, each in self.state().items()}
        # As in the built-in optimizers, what decays for ever must not turn denormal.
        nodes = {name: where(abs(node) < 1e-30, 0, node) for name, node in state.items()}
        return nodes | {name: storage.read(each) for name, each in weights.items()}

    def _python_state(self) -> str:
        """All that it holds, but for the tensors that a trace follows."""
        attributes = vars(self.optimizer) | {"state": None, "param_groups": None}
        groups = [group | {"params": None, "lr": None} for group in self.optimizer.param_groups]
        entries = (value for own in self.optimizer.state.values() for value in own.values())
        others = [value for value in entries if not isinstance(value, Tensor)]
        return python_state(type(self.optimizer), attributes, groups, others)

    def _agrees(self, program: Program, state_layout: Layout) -> bool:
        online, gradient, expected = (self.layout.new_vector() for _ in range(3))
        self.layout.fill(online, self.learned)
        state_layout.fill(moments := state_layout.new_vector(), self.state())
        start, rate = online.copy(), np.full(LANES, self.config.lr, np.float32)
        call = program.bind(
            {"online": online, "gradient": gradient, "moments": moments, "rate": rate}
        )
        for _ in range(2):
            self.layout.fill(gradient, self._step_at_random())
            call()
        self.layout.fill(expected, self.learned)
        gap, moved, size = map(np.linalg.norm, (online - expected, expected - start, start))
        return bool(gap <= 1e-3 * moved + 1e-6 * size)


class _NumbersStayTensors(TorchFunctionMode):
    """Optimizers read their counters with `item`, and hand the results back as scale factors."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = name_of(func), dict(kwargs or {})
        if name == "item":
            return args[0].clone().reshape(())
        for key in ("alpha", "value"):
            if isinstance(kwargs.get(key), Tensor) and name in ("add", "sub", "addcmul", "addcdiv"):
                args = (args[0], args[1] * kwargs.pop(key), *args[2:])
        return func(*args, **kwargs)


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(float(value))
