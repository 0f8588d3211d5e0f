"""The layers of any module, found by watching it run: its stages and its features."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from replay_study.networks.description import Stage, Weights

_ACTIVATIONS = {"relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "tanh"}
WEIGHTED = {"linear", "conv1d", "conv2d", "conv3d"}


def name_of(function: Any) -> str:
    """`relu` for the function, the method and their in-place forms, and `shape` for a property."""
    if function.__name__ == "__get__":
        return str(function.__self__.__name__)
    return str(function.__name__).strip("_")


class Step(NamedTuple):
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
        outputs = self.results[0]
        return self.name in _ACTIVATIONS and outputs.dim() > 1 and len(outputs) == rows


def watch(module: nn.Module, observations: Tensor, notice: Callable[[Step], None]) -> None:
    with torch.no_grad(), _Watcher(module, observations, notice):
        module(observations)


class _Watcher(TorchFunctionMode):
    def __init__(self, module: nn.Module, data: Tensor, notice: Callable[[Step], None]) -> None:
        self._notice, self._data, self._kept = notice, {id(data)}, list[Tensor]()
        self._behind = {id(it): {name: it} for name, it in module.named_parameters()}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def redo(stand_in: Callable[[Tensor], Tensor]) -> Any:
            own, options = tree_map_only(Tensor, stand_in, (args, kwargs or {}))
            return (Tensor.reshape if name_of(func) == "view" else func)(*own, **options)

        result, arguments = func(*args, **(kwargs or {})), tree_leaves((args, kwargs))
        self._kept += (results := [it for it in tree_leaves(result) if isinstance(it, Tensor)])
        parameters = {k: v for it in arguments for k, v in self._behind.get(id(it), {}).items()}
        if (inputs := [it for it in arguments if id(it) in self._data]) and results:
            self._data.update(map(id, results))
            self._notice(Step(name_of(func), inputs, dict(parameters), arguments, results, redo))
        elif parameters:
            self._behind.update((id(it), parameters) for it in results)
        return result


def by_position(outputs: Tensor) -> NDArray[Any]:
    """By row, position and unit, where units were the second axis."""
    moved = outputs.movedim(1, -1).reshape(len(outputs), -1, outputs.shape[1])
    return moved.float().numpy(force=True).copy()


def watch_features(module: nn.Module, observations: Tensor) -> list[NDArray[Any]]:
    """What leaves each activation. The last entry joins all that lead to no other."""
    found: list[NDArray[Any]] = []
    sources: dict[int, set[int]] = {}
    followed: set[int] = set()

    def notice(step: Step) -> None:
        behind = {place for it in step.inputs for place in sources.get(id(it), ())}
        if step.is_activation(len(observations)):
            followed.update(behind)
            behind = {len(found)}
            found.append(by_position(step.results[0]))
        sources.update((id(it), behind) for it in step.results)

    watch(module, observations, notice)
    last = [each for place, each in enumerate(found) if place not in followed]
    if len({each.shape[1] for each in last}) != 1:
        return found
    return [*(found[place] for place in sorted(followed)), np.concatenate(last, 2)]


def watch_stages(module: nn.Module, shape: tuple[int, ...]) -> list[Stage]:
    """Its linear and convolutional layers in the order of use, each with what follows it.

    Those that read one tensor in a row, as a dueling head's do, are one stage.
    """
    unseen, stages = dict(module.named_parameters()), [Stage([], [])]
    read: list[Tensor | None] = [None]

    def notice(step: Step) -> None:
        own = [name for name in step.parameters if unseen.pop(name, None) is not None]
        if step.name in WEIGHTED and own:
            if step.inputs[0] is not read[-1]:
                stages.append(Stage([], []))
                read.append(step.inputs[0])
            if (weight := step.parameters[own[0]]) is step.arguments[1]:
                stages[-1].weights.append(Weights(own[0], (*own, None)[1], tuple(weight.shape)))
        stages[-1].names.extend(own)

    watch(module.eval(), torch.zeros(2, *shape), notice)
    stages[0].names.extend(unseen)
    return [stage for stage in stages if stage.names]
