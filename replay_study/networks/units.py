"""The hidden units of any module, and the parameters that make and that read each of them."""

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from replay_study.messages.errors import ContractError
from replay_study.networks.description import HiddenLayer
from replay_study.networks.watching import WEIGHTED, Step, by_position, watch

_MOVES = {
    *("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "getitem", "narrow"),
    *("permute", "transpose", "swapaxes", "movedim", "moveaxis", "chunk", "split", "cat"),
}


def watch_hidden_layers(module: nn.Module, observations: Tensor) -> list[HiddenLayer]:
    follower = _Follower(len(observations))
    watch(module, observations, follower.notice)
    return follower.layers


class _Follower:
    """Beside a tensor goes one that numbers the unit behind each element, through all layers."""

    def __init__(self, rows: int) -> None:
        self.layers: list[HiddenLayer] = []
        self._rows, self._starts = rows, [0]
        self._makers: dict[int, dict[str, Tensor]] = {}
        self._units: dict[int, Tensor] = {}

    def notice(self, step: Step) -> None:
        first, result = step.inputs[0], step.results[0]
        has_units = any(id(each) in self._units for each in step.inputs)
        if step.name in WEIGHTED:
            self._makers[id(result)] = step.parameters
            if has_units:
                self._connect(step.parameters, self._units[id(first)])
        elif step.is_activation(self._rows):
            self._begin_layer(step)
        elif has_units and step.name in _MOVES:
            moved = step.redo(lambda it: self._units.get(id(it), torch.full(it.shape, -1)))
            self._units.update(zip(map(id, step.results), tree_leaves(moved), strict=True))
        elif has_units and (len(step.inputs) > 1 or result.shape[:2] != first.shape[:2]):
            raise ContractError(f"the network mixes its hidden units by {step.name}")
        elif has_units:  # Dropout, pooling, a norm or the like leaves each unit in its place.
            self._number(result, _by_channel(self._units[id(first)]))
        elif len(step.inputs) == 1:
            self._makers[id(result)] = self._makers.get(id(first), {}) | step.parameters

    def _begin_layer(self, step: Step) -> None:
        (outputs,), makers = step.results, self._makers.get(id(step.inputs[0]), {})
        units = torch.arange(outputs.shape[1])
        if not makers or any(len(each) != len(units) for each in makers.values()):
            raise ContractError(f"the network has a {step.name} of units that no one layer makes")
        incoming = {name: _leading(units, each.dim()).numpy() for name, each in makers.items()}
        self.layers.append(HiddenLayer(by_position(outputs), incoming, {}))
        self._number(outputs, self._starts[-1] + units)
        self._starts.append(self._starts[-1] + len(units))

    def _number(self, tensor: Tensor, units: Tensor) -> None:
        self._units[id(tensor)] = _leading(units, tensor.dim() - 1).expand_as(tensor)

    def _connect(self, parameters: dict[str, Tensor], inputs: Tensor) -> None:
        read = _leading(_by_channel(inputs), inputs.dim() - 1)
        weights = [name for name, each in parameters.items() if each.shape[1:2] == read.shape[:1]]
        for layer, start, end in zip(self.layers, self._starts, self._starts[1:], strict=False):
            if (is_own := (read >= start) & (read < end)).any():
                layer.outgoing.update(
                    dict.fromkeys(weights, torch.where(is_own, read - start, -1).numpy())
                )


def _by_channel(units: Tensor) -> Tensor:
    return units[0].reshape(units.shape[1], -1)[:, 0]


def _leading(vector: Tensor, rank: int) -> Tensor:
    """Along the first of so many axes."""
    return vector.reshape(-1, *[1] * (rank - 1))
