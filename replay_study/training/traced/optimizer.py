"""Any of torch's optimizers, or a user's, on the fused learner's vectors.

Its first step runs in Python, and makes its state. The rest run as a program if its step can be
traced, with the learning rate and each counter as a tensor.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from replay_study.codegen.kernels import Array, Slots, dense
from replay_study.codegen.program import compile_graph
from replay_study.codegen.schedule import Output
from replay_study.config.schema import OptimizerConfig
from replay_study.graph.elementary import where
from replay_study.graph.node import given
from replay_study.jit import Floats, Longs, aligned_floats, compiled
from replay_study.jit.lanes import LANES, broadcast, store
from replay_study.jit.native import run
from replay_study.networks.optimizers import descend, make_optimizer, moments_of
from replay_study.networks.state import python_draws, python_state
from replay_study.networks.watching import name_of
from replay_study.tracing.recorder import Recorder, UntraceableError
from replay_study.training.fused.optimizers import Optimizer
from replay_study.training.learner import are_finite
from replay_study.training.traced.layout import Layout


class _Stepper(Optimizer):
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


class TorchOptimizer(_Stepper):
    def __init__(
        self,
        config: OptimizerConfig,
        layout: Layout,
        module: nn.Module,
        vectors: Mapping[str, Floats],
    ) -> None:
        super().__init__(config, layout.size, [], rate=aligned_floats(LANES))
        self._config, self._layout, self._vectors = config, layout, dict(vectors)
        self._parameters = {
            name: nn.Parameter(it.detach().clone(), it.requires_grad)
            for name, it in module.named_parameters()
        }
        self._learned = {name: self._parameters[name] for name in layout.learned}
        self.obstacle: str | None = None
        """Why its step stays in Python."""
        try:
            with torch.random.fork_rng([]):
                self._compile()
        except UntraceableError as obstacle:
            self.obstacle = str(obstacle)

    def restart(self) -> None:
        self.torch = make_optimizer(self._config, self._parameters.values())
        self.is_compiled = False

    def moments_of(self, name: str) -> list[Any]:
        moments = moments_of(self.torch, self._parameters[name])
        if not self.is_compiled:
            return [each.numpy() for each in moments]
        own = (key for key, it in self._state().items() if any(it is each for each in moments))
        return [self._state_layout.view(self._moments, key) for key in own]

    def step_in_python(self, learning_rate: float) -> None:
        self._layout.copy_into(self._learned, self._vectors["online"])
        for name, parameter in self._learned.items():
            parameter.grad = torch.from_numpy(
                self._layout.view(self._vectors["gradient"], name).copy()
            )
        descend(self.torch, learning_rate, self._config.weight_decay)
        self._layout.fill(self._vectors["online"], self._learned)
        if not self.obstacle:
            self._state_layout.fill(self._moments, self._state())
            self.is_compiled = True

    def _entries(self) -> Iterator[tuple[str, dict[str, Any], str]]:
        """The name, the holder and the key of each tensor and number in the optimizer's state."""
        for name, parameter in self._learned.items():
            state = self.torch.state.get(parameter, {})
            yield from (
                (f"{key} of {name}", state, key)
                for key, it in state.items()
                if isinstance(it, Tensor | int | float)
            )

    def _state(self) -> dict[str, Tensor]:
        return {name: _as_tensor(state[key]) for name, state, key in self._entries()}

    def _compile(self) -> None:
        """On made-up gradients: one step to make the state, two that are traced, one to compare."""
        torch.default_generator.manual_seed(0)
        self.restart()
        self._random_step()
        self._state_layout = Layout(self._state(), ())
        self._moments = self._state_layout.new_vector()
        draws, recorders = python_draws(), list[Recorder]()
        (first, before), (second, after) = (self._trace(recorders) for _ in range(2))
        if first != second or before != after or draws != python_draws():
            raise UntraceableError("changes Python state as it runs")

        inputs: dict[str, Array | Slots] = {"rate": dense("rate", 0, ())}
        inputs |= {name: self._state_layout.array("moments", name) for name in self._state()}
        for block in ("online", "gradient"):
            inputs |= {f"{block} {name}": self._layout.array(block, name) for name in self._learned}
        program = compile_graph(
            [Output(node, inputs[name]) for name, node in first.items()], inputs
        )
        own = {"rate": self.rate, "moments": self._moments}
        self._compare(program, own)
        self.call = program.bind(self._vectors | own)

    def _random_step(self) -> None:
        for parameter in self._learned.values():
            parameter.grad = torch.randn_like(parameter)
        descend(self.torch, self._config.lr, self._config.weight_decay)

    def _trace(self, recorders: list[Recorder]) -> tuple[dict[str, Any], str]:
        """The new value of each tensor, and a hash of all else that the optimizer holds."""
        recorder, rate = Recorder(recorders), torch.tensor(self._config.lr)
        recorders.append(recorder)
        for _, state, key in self._entries():
            state[key] = _as_tensor(state[key])
        names = self._state().keys()
        weights = {f"online {name}": it for name, it in self._learned.items()}
        gradients: dict[str, Any] = {
            f"gradient {name}": it.grad for name, it in self._learned.items()
        }
        for name, tensor in {"rate": rate, **weights, **gradients, **self._state()}.items():
            recorder.write(tensor, given(name, tensor.shape))

        def step() -> None:
            with _NumbersStayTensors(recorder):
                descend(self.torch, rate, self._config.weight_decay)

        recorder.record(step)
        if recorder.noise or self._state().keys() != names:
            raise UntraceableError("draws noise, or adds to its state")
        state = {name: recorder.read(it) for name, it in self._state().items()}
        # As in the built-in optimizers, what decays for ever must not turn denormal.
        nodes = {name: where(abs(node) < 1e-30, 0, node) for name, node in state.items()}
        nodes |= {name: recorder.read(it.detach()) for name, it in weights.items()}
        groups = [{**group, "params": None, "lr": None} for group in self.torch.param_groups]
        others = [
            {k: v for k, v in it.items() if not isinstance(v, Tensor)}
            for it in self.torch.state.values()
        ]
        attributes = {
            k: v for k, v in vars(self.torch).items() if k not in ("state", "param_groups")
        }
        return nodes, python_state(type(self.torch), groups, others, attributes)

    def _compare(self, program: Any, own: dict[str, Floats]) -> None:
        layout = self._layout
        online, gradient = layout.new_vector(), layout.new_vector()
        layout.fill(online, self._learned)
        self._state_layout.fill(self._moments, self._state())
        start, self.rate[0] = online.copy(), self._config.lr
        call = program.bind({"online": online, "gradient": gradient, **own})
        for _ in range(2):
            self._random_step()
            layout.fill(
                gradient,
                {name: it.grad for name, it in self._learned.items() if it.grad is not None},
            )
            call()
        layout.fill(expected := layout.new_vector(), self._learned)
        rounding = 1e-6 * np.linalg.norm(start)
        if (
            not np.linalg.norm(online - expected)
            <= 1e-3 * np.linalg.norm(expected - start) + rounding
        ):
            raise UntraceableError("gives other numbers when it is compiled")


class _NumbersStayTensors(TorchFunctionMode):
    """Optimizers read their counters with `item`, and hand the results back as scale factors."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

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
