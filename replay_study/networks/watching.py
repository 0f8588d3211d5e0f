"""The layers of any module, found by watching it run: its stages, features and hidden units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from replay_study.messages.errors import ContractError
from replay_study.networks.description import HiddenLayer, Stage, Weights

_ACTIVATIONS = {"relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "tanh"}
_WEIGHTED = {"linear", "conv1d", "conv2d", "conv3d"}
_MOVES = {
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "getitem", "narrow"),
    *("permute", "transpose", "swapaxes", "movedim", "moveaxis", "chunk", "split", "cat"),
}


def name_of(function: Any) -> str:
    """`relu` for the function, the method and their in-place forms, and `shape` for a property."""
    if function.__name__ == "__get__":
        return str(function.__self__.__name__)
    return str(function.__name__).strip("_")


class _Step(NamedTuple):
    """An operation on what came from the observations."""

    name: str
    inputs: list[Tensor]
    parameters: dict[str, Tensor]
    """Those that its other arguments are, or were computed from."""
    arguments: list[Any]
    results: list[Tensor]
    redo: Callable[[Callable[[Tensor], Tensor]], Any]
    """Runs it again, with a stand-in for each tensor."""

    def is_activation(self, rows: int) -> bool:
        return (
            self.name in _ACTIVATIONS and self.results[0].dim() > 1 and len(self.results[0]) == rows
        )


class _Watcher(TorchFunctionMode):
    def __init__(
        self, module: nn.Module, observations: Tensor, notice: Callable[[_Step], None]
    ) -> None:
        self._notice, self._data, self._kept = notice, {id(observations)}, list[Tensor]()
        self._behind = {id(it): {name: it} for name, it in module.named_parameters()}
        with torch.no_grad(), self:
            module(observations)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def redo(stand_in: Callable[[Tensor], Tensor]) -> Any:
            own, options = tree_map_only(Tensor, stand_in, (args, kwargs or {}))
            return (Tensor.reshape if name_of(func) == "view" else func)(*own, **options)

        result, arguments = func(*args, **(kwargs or {})), tree_leaves((args, kwargs))
        self._kept += (results := [it for it in tree_leaves(result) if isinstance(it, Tensor)])
        parameters = {k: v for it in arguments for k, v in self._behind.get(id(it), {}).items()}
        if (inputs := [it for it in arguments if id(it) in self._data]) and results:
            self._data.update(map(id, results))
            self._notice(_Step(name_of(func), inputs, dict(parameters), arguments, results, redo))
        elif parameters:
            self._behind.update((id(it), parameters) for it in results)
        return result


def _by_position(outputs: Tensor) -> NDArray[Any]:
    """By row, position and unit, where units were the second axis."""
    moved = outputs.movedim(1, -1).reshape(len(outputs), -1, outputs.shape[1])
    return moved.float().numpy(force=True).copy()


def watch_features(module: nn.Module, observations: Tensor) -> list[NDArray[Any]]:
    """What leaves each activation. The last entry joins all that lead to no other."""
    found: list[NDArray[Any]] = []
    sources: dict[int, set[int]] = {}
    followed: set[int] = set()

    def notice(step: _Step) -> None:
        behind = {place for it in step.inputs for place in sources.get(id(it), ())}
        if step.is_activation(len(observations)):
            followed.update(behind)
            behind = {len(found)}
            found.append(_by_position(step.results[0]))
        sources.update((id(it), behind) for it in step.results)

    _Watcher(module, observations, notice)
    last = [each for place, each in enumerate(found) if place not in followed]
    if len({each.shape[1] for each in last}) != 1:
        return found
    return [*(found[place] for place in sorted(followed)), np.concatenate(last, 2)]


def watch_stages(module: nn.Module, shape: tuple[int, ...]) -> list[Stage]:
    """Its linear and convolutional layers in the order of use, each with what follows it.

    Those that give the outputs side by side, as a dueling head's do, are one stage.
    """
    unseen, stages = dict(module.named_parameters()), [Stage([], [])]
    read: list[Tensor | None] = [None]

    def notice(step: _Step) -> None:
        own = [name for name in step.parameters if unseen.pop(name, None) is not None]
        if step.name in _WEIGHTED and own:
            if step.inputs[0] is not read[-1]:
                stages.append(Stage([], []))
                read.append(step.inputs[0])
            if (weight := step.parameters[own[0]]) is step.arguments[1]:
                stages[-1].weights.append(Weights(own[0], (*own, None)[1], tuple(weight.shape)))
        stages[-1].names.extend(own)

    _Watcher(module.eval(), torch.zeros(2, *shape), notice)
    stages[0].names.extend(unseen)
    return [stage for stage in stages if stage.names]


def watch_hidden_layers(module: nn.Module, observations: Tensor) -> list[HiddenLayer]:
    """Each activation's units, with the parameters that make and that read each of them."""
    layers: list[HiddenLayer] = []
    starts = [0]
    makers: dict[int, dict[str, Tensor]] = {}
    owners: dict[int, Tensor] = {}
    """For a tensor, the unit behind each element, numbered through all layers, or -1."""

    def begin_layer(step: _Step) -> None:
        (outputs,), made = step.results, makers.get(id(step.inputs[0]), {})
        units = torch.arange(outputs.shape[1])
        if not made or any(len(it) != len(units) for it in made.values()):
            raise ContractError(
                f"the network has units before a {step.name} that no one layer makes"
            )
        incoming = {
            name: units.view(-1, *[1] * (it.dim() - 1)).numpy() for name, it in made.items()
        }
        layers.append(HiddenLayer(_by_position(outputs), incoming, {}))
        owners[id(outputs)] = (
            (starts[-1] + units).view(-1, *[1] * (outputs.dim() - 2)).expand_as(outputs)
        )
        starts.append(starts[-1] + len(units))

    def connect(step: _Step, read: Tensor) -> None:
        read = (
            read[0]
            if read.dim() == 2
            else read[0].flatten(1)[:, :1].view(-1, *[1] * (read.dim() - 2))
        )
        for layer, start, end in zip(layers, starts, starts[1:], strict=False):
            own = torch.where((read >= start) & (read < end), read - start, -1).numpy()
            weights = (n for n, it in step.parameters.items() if it.shape[1:2] == read.shape[:1])
            layer.outgoing.update(dict.fromkeys(weights, own) if own.max() >= 0 else {})

    def notice(step: _Step) -> None:
        first, result = step.inputs[0], step.results[0]
        is_owned = any(id(it) in owners for it in step.inputs)
        if step.name in _WEIGHTED:
            makers[id(result)] = step.parameters
            if is_owned:
                connect(step, owners[id(first)])
        elif step.is_activation(len(observations)):
            begin_layer(step)
        elif is_owned and step.name in _MOVES:
            moved = step.redo(lambda it: owners.get(id(it), torch.full(it.shape, -1)))
            owners.update(zip(map(id, step.results), tree_leaves(moved), strict=True))
        elif is_owned and (len(step.inputs) > 1 or result.shape[:2] != first.shape[:2]):
            raise ContractError(f"the network mixes its hidden units by {step.name}")
        elif is_owned:  # Dropout, pooling, a norm or the like leaves each unit in its place.
            by_unit = owners[id(first)].reshape(*first.shape[:2], -1)[..., 0]
            owners[id(result)] = by_unit.view(*by_unit.shape, *[1] * (result.dim() - 2)).expand_as(
                result
            )
        elif len(step.inputs) == 1:
            makers[id(result)] = makers.get(id(first), {}) | step.parameters

    _Watcher(module, observations, notice)
    return layers
