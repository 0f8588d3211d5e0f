"""What can be learned of any module by watching it run, even if it has no description."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from replay_study.networks.description import Stage, Weights

_ACTIVATIONS = {"relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "tanh"}
_WEIGHTED = {"linear", "conv1d", "conv2d", "conv3d"}


def name_of(function: Any) -> str:
    """`relu` for the function, the method and their in-place forms, and `shape` for a property."""
    if function.__name__ == "__get__":
        return str(function.__self__.__name__)
    return str(function.__name__).strip("_")


class _Watcher(TorchFunctionMode):
    def __init__(self, notice: Callable[[str, list[Any], Any], None]) -> None:
        self._notice = notice

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self._notice(name_of(func), [*args, *(kwargs or {}).values()], result)
        return result


def watch_features(module: nn.Module, observations: Tensor) -> list[NDArray[Any]]:
    """What leaves each activation, by row, position and unit. Units are the second axis.

    The last entry joins all the activations that lead to no other, as two streams' do.
    """
    found: list[NDArray[Any]] = []
    sources: dict[int, tuple[Tensor, set[int]]] = {}
    followed: set[int] = set()

    def notice(name: str, arguments: list[Any], result: Any) -> None:
        known = (sources[id(it)] for it in tree_leaves(arguments) if id(it) in sources)
        behind = {place for _, places in known for place in places}
        if name in _ACTIVATIONS and result.dim() > 1 and len(result) == len(observations):
            by_position = result.movedim(1, -1).reshape(len(result), -1, result.shape[1])
            followed.update(behind)
            behind = {len(found)}
            found.append(by_position.float().numpy(force=True).copy())
        sources.update((id(it), (it, behind)) for it in tree_leaves(result) if torch.is_tensor(it))

    with torch.no_grad(), _Watcher(notice):
        module(observations)
    last = [each for place, each in enumerate(found) if place not in followed]
    if len({each.shape[1] for each in last}) != 1:
        return found
    return [*(found[place] for place in sorted(followed)), np.concatenate(last, 2)]


def watch_stages(module: nn.Module, shape: tuple[int, ...]) -> list[Stage]:
    """Its linear and convolutional layers in the order of use, each with what follows it."""
    unseen = {id(parameter): name for name, parameter in module.named_parameters()}
    stages = [Stage([], [])]

    def notice(name: str, arguments: list[Any], result: Any) -> None:
        if not isinstance(result, Tensor | tuple) or isinstance(result, torch.Size):
            return
        flat = (each for it in arguments for each in (it if isinstance(it, list) else [it]))
        own = {unseen.pop(id(each)): each for each in flat if id(each) in unseen}
        if name in _WEIGHTED and own and (first := next(iter(own.values()))) is arguments[1]:
            weight, bias, *_ = *own, None
            stages.append(Stage([Weights(str(weight), bias, tuple(first.shape))], []))
        stages[-1].names.extend(own)

    with torch.no_grad(), _Watcher(notice):
        module.eval()(torch.zeros(2, *shape))
    stages[0].names.extend(unseen.values())
    return [stage for stage in stages if stage.names]
