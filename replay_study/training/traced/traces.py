"""Trace what an agent does with its modules: act, reset their noise, and compute a loss."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction

from replay_study.graph.lowering import forward_only
from replay_study.graph.node import Node, given
from replay_study.networks.roles import TRANSITION, Loss, Networks
from replay_study.networks.state import python_draws, python_state
from replay_study.tracing.recorder import Recorder, UntraceableError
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


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


class Tracer:
    """A trace leaves the modules' tensors, and torch's generator, as they were."""

    def __init__(self, networks: Networks, loss: Loss, shape: tuple[int, ...]) -> None:
        self.networks, self.loss, self._shape = networks, loss, shape
        self._sequence = networks.sequence_length
        self._recorders: list[Recorder] = []

    def acting(self) -> Trace:
        return self._trace(1, lambda read: {"q": self.networks.values(read("observation"))})

    def resetting(self) -> Trace:
        return self._trace(1, lambda _: self.networks.reset_noise() or {})  # type: ignore[func-returns-value]

    def learning(self, rows: int) -> Trace:
        def run(read: Callable[[str], Tensor]) -> dict[str, Tensor]:
            losses, errors, batch = self.networks.apply_loss(self.loss, read)
            if hidden := _unseen_gradient(losses, self.networks.online):
                self._recorders[-1].refuse(hidden)
            values = batch.taken_values()
            return {"losses": losses, "errors": errors} | (
                {} if values is None else {"values": values}
            )

        return self._trace(rows, run)

    def refuse_python_state(self, rows: int) -> None:
        """A graph would freeze it. A first call may fill a cache, but must give the same graph."""
        owners = self.networks.online, self.networks.target, self.loss
        draws, passes = python_draws(), []
        for _ in range(2):
            passes.append(
                ([self.resetting(), self.learning(rows), self.acting()], python_state(*owners))
            )
        if python_draws() != draws:
            raise UntraceableError("draws random numbers outside torch")
        if passes[0][1] != passes[1][1]:
            raise UntraceableError("changes Python state as it runs")
        if passes[0][0] != passes[1][0]:
            raise UntraceableError("computes something else from one call to the next")

    def _trace(self, rows: int, run: Callable[..., dict[str, Tensor]]) -> Trace:
        recorder, state = Recorder(self._recorders), dict(self._state())
        self._recorders.append(recorder)
        before = {
            name: (it.detach().clone(), given(name, it.shape, it.requires_grad))
            for name, it in state.items()
        }
        for name, tensor in state.items():
            recorder.write(tensor, before[name][1])
        fields = {name: self._field(recorder, name, rows) for name in self._field_names()}
        parts = [part for role in ROLES for part in getattr(self.networks, role).modules()]
        buffers = [(part, *named) for part in parts for named in part.named_buffers(recurse=False)]

        def read(name: str) -> Tensor:
            if (
                past := PAST_THE_END.get(name.removeprefix("sequence."))
            ) is None or "." not in name:
                return fields[name].clone()
            return torch.where(fields["sequence.is_real"], fields[name], past)

        with torch.random.fork_rng([]), torch.enable_grad():
            torch.default_generator.manual_seed(_SEED)
            results = {
                name: recorder.read(it) for name, it in recorder.record(lambda: run(read)).items()
            }
            after = dict(self._state())
            if [(k, it.shape) for k, it in after.items()] != [
                (k, it.shape) for k, it in state.items()
            ]:
                raise UntraceableError("adds or reshapes a parameter or a buffer as it runs")
            nodes = dict(
                zip(after, forward_only([recorder.read(it) for it in after.values()]), strict=True)
            )
        writes = {name: node for name, node in nodes.items() if node is not before[name][1]}
        if changed := [name for name in writes if isinstance(state[name], nn.Parameter)]:
            raise UntraceableError(
                f"changes its parameter {changed[0].partition(' ')[2]} as it runs"
            )
        for part, name, original in buffers:  # It may have been bound to another tensor.
            setattr(part, name, original)
        for name, tensor in state.items():
            tensor.detach().copy_(before[name][0])
        return Trace(results, writes, recorder.noise)

    def _state(self) -> Iterator[tuple[str, Tensor]]:
        for role in ROLES:
            for name, tensor in tensors_of(getattr(self.networks, role)).items():
                yield f"{role} {name}", tensor

    def _field_names(self) -> list[str]:
        in_sequences = [f"sequence.{name}" for name in (*TRANSITION, "is_real") if self._sequence]
        return [*TRANSITION, "progress", *in_sequences]

    def _field(self, recorder: Recorder, name: str, rows: int) -> Tensor:
        field = name.removeprefix("sequence.")
        shape = [] if name == "progress" else [rows] if field == name else [rows, self._sequence]
        shape += self._shape if field.endswith("observation") else ()
        tensor = torch.zeros(shape, dtype=_DTYPES.get(field, torch.float32))
        recorder.write(tensor, given(name, shape))
        return tensor


def _unseen_gradient(losses: Tensor, module: nn.Module) -> str | None:
    """What would make autograd's gradient differ from that of the operations that ran."""
    if any(it._backward_hooks or it._post_accumulate_grad_hooks for it in module.parameters()):
        return "has a hook on a gradient"
    waiting, seen = [losses.grad_fn], set()
    while waiting:
        if isinstance(function := waiting.pop(), BackwardCFunction):
            return f"has a backward pass of its own, {type(function).__name__}"
        if function is not None and function not in seen:
            seen.add(function)
            waiting += [following for following, _ in function.next_functions]
    return None
