"""Trace what an agent does with its modules: act, reset their noise, and compute a loss."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction

from replay_study.config.schema import RunConfig
from replay_study.graph.lowering import forward_only
from replay_study.graph.node import Node, given
from replay_study.networks.roles import TRANSITION, Networks, Read, loss_of
from replay_study.networks.state import python_draws, python_state
from replay_study.tracing.recorder import Recorder
from replay_study.tracing.storage import Storage, UntraceableError
from replay_study.training.blueprint import Blueprint
from replay_study.training.buffer import PAST_THE_END

ROLES = "online", "target", "first"
_SEED = 0x5EED_0F_7ACE
"""None that a user would set."""
_DTYPES = {"action": torch.int64, "is_real": torch.bool}


class Trace(NamedTuple):
    results: dict[str, Node]
    writes: dict[str, Node]
    """The new value of each buffer that it changes, by a name such as `online 1.running_mean`."""
    noise: list[Node]

    @property
    def outputs(self) -> list[Node]:
        return [*self.results.values(), *self.writes.values()]


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


class Tracer:
    """A trace leaves the modules' tensors, and torch's generator, as they were."""

    def __init__(self, config: RunConfig, blueprint: Blueprint, module: nn.Module) -> None:
        self.networks, self.loss = (
            Networks(module, config, blueprint.actions),
            loss_of(config.agent),
        )
        self._sizes = sorted({config.replay.batch_size, config.largest_batch})
        self._shape, self._storages = blueprint.shape, list[Storage]()

    def acting(self) -> Trace:
        return self._trace(1, lambda read: {"q": self.networks.values(read("observation"))})

    def resetting(self) -> Trace:
        def run(_read: Read) -> dict[str, Tensor]:
            self.networks.reset_noise()
            return {}

        return self._trace(1, run)

    def learning(self, rows: int) -> Trace:
        def run(read: Read) -> dict[str, Tensor]:
            losses, errors, batch = self.networks.apply_loss(self.loss, read)
            _refuse_unseen_gradients(losses, self.networks.online)
            results = {"losses": losses, "errors": errors, "values": batch.taken_values()}
            return {name: tensor for name, tensor in results.items() if tensor is not None}

        return self._trace(rows, run)

    def everything(self) -> list[Trace]:
        return [self.resetting(), *map(self.learning, self._sizes), self.acting()]

    def refuse_python_state(self) -> None:
        """A graph would freeze it. A first call may fill a cache, but must give the same graph."""
        owners, draws = (self.networks.online, self.networks.target, self.loss), python_draws()
        first, state = self.everything(), python_state(*owners)
        second = self.everything()
        if python_draws() != draws:
            raise UntraceableError("draws random numbers outside torch")
        if python_state(*owners) != state:
            raise UntraceableError("changes Python state as it runs")
        if first != second:
            raise UntraceableError("computes something else from one call to the next")

    def _trace(self, rows: int, run: Callable[[Read], dict[str, Tensor]]) -> Trace:
        self._storages.append(storage := Storage(self._storages))
        before = {}
        for name, tensor in self._state().items():
            before[name] = given(name, tensor.shape, tensor.requires_grad)
            storage.write(tensor, before[name])
        recorder, read = Recorder(storage), self._fields(storage, rows)
        with self._undone(), torch.enable_grad():
            torch.default_generator.manual_seed(_SEED)
            tensors = recorder.record(lambda: run(read))
            results = {name: storage.read(tensor) for name, tensor in tensors.items()}
            return Trace(results, self._writes(storage, before), recorder.noise)

    def _writes(self, storage: Storage, before: dict[str, Node]) -> dict[str, Node]:
        state, writes = self._state(), {}
        if state.keys() != before.keys() or any(state[k].shape != before[k].shape for k in state):
            raise UntraceableError("adds or reshapes a parameter or a buffer as it runs")
        for name, node in zip(
            state, forward_only([*map(storage.read, state.values())]), strict=True
        ):
            if node is not before[name] and isinstance(state[name], nn.Parameter):
                raise UntraceableError(f"changes its parameter {name.partition(' ')[2]} as it runs")
            if node is not before[name]:
                writes[name] = node
        return writes

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """A buffer may be changed in place, or bound to another tensor."""
        parts = [part for role in ROLES for part in getattr(self.networks, role).modules()]
        buffers = [(it, *named) for it in parts for named in it.named_buffers(recurse=False)]
        values = [tensor.clone() for *_, tensor in buffers]
        with torch.random.fork_rng([]):
            yield
        for (part, name, tensor), value in zip(buffers, values, strict=True):
            setattr(part, name, tensor.copy_(value))

    def _state(self) -> dict[str, Tensor]:
        tensors = {role: tensors_of(getattr(self.networks, role)) for role in ROLES}
        return {f"{role} {name}": it for role in ROLES for name, it in tensors[role].items()}

    def _fields(self, storage: Storage, rows: int) -> Read:
        """Zeros, each of which stands for the input of its name."""
        shapes = {"progress": [], **{name: [rows] for name in TRANSITION}}
        if length := self.networks.sequence_length:
            shapes |= {f"sequence.{name}": [rows, length] for name in (*TRANSITION, "is_real")}
        fields = {}
        for name, shape in shapes.items():
            shape = [*shape, *self._shape] if name.endswith("observation") else shape
            fields[name] = torch.zeros(shape, dtype=_DTYPES.get(name.removeprefix("sequence.")))
            storage.write(fields[name], given(name, shape))

        def read(name: str) -> Tensor:
            if (filler := PAST_THE_END.get(name.partition(".")[2])) is None:
                return fields[name].clone()
            return torch.where(fields["sequence.is_real"], fields[name], filler)

        return read


def _refuse_unseen_gradients(losses: Tensor, module: nn.Module) -> None:
    """With them, autograd's gradient is not that of the operations that ran."""
    if any(it._backward_hooks or it._post_accumulate_grad_hooks for it in module.parameters()):
        raise UntraceableError("has a hook on a gradient")
    waiting, seen = [losses.grad_fn], set()
    while waiting:
        if isinstance(function := waiting.pop(), BackwardCFunction):
            raise UntraceableError(f"has a backward pass of its own, {type(function).__name__}")
        if function is not None and function not in seen:
            seen.add(function)
            waiting += [following for following, _ in function.next_functions]
