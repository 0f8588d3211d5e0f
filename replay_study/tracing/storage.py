"""The graph behind each tensor, found by the memory that it lies in.

A view is read from its strides, so no kind of view needs a rule, and a change in place is seen
through every view. A tensor in memory that nothing given has reached is a constant.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from replay_study.graph.elementary import where
from replay_study.graph.node import Node, Shape, constant, expand, given, straight_through
from replay_study.graph.shapes import permute, place, reshape, strided

_DTYPES = torch.float32, torch.int64, torch.int32, torch.uint8, torch.bool


class UntraceableError(Exception):
    """Its text completes the sentence "The network ..."."""


class _Held(NamedTuple):
    node: Node
    """Its elements, in the order in which they lie."""
    tensor: Tensor
    """Keeps the memory, and so its key, from being used again."""


class Storage:
    """`earlier` are those of other calls, whose tensors this call must not read."""

    def __init__(self, earlier: "Iterable[Storage]") -> None:
        self._held: dict[int, _Held] = {}
        self._earlier = {key for storage in earlier for key in storage._held}

    def is_computed(self, tensor: Tensor) -> bool:
        if _key(tensor) in self._earlier and _key(tensor) not in self._held:
            raise UntraceableError("keeps a tensor from one call to the next, outside a buffer")
        return _key(tensor) in self._held

    def read(self, tensor: Tensor) -> Node:
        """With a gradient only where autograd would pass one now."""
        if not self.is_computed(tensor):
            return _constant(tensor)
        node = self.read_with_history(tensor)
        return node if tensor.requires_grad and torch.is_grad_enabled() else straight_through(node)

    def read_with_history(self, tensor: Tensor) -> Node:
        node, owner = self._held[_key(tensor)]
        if tensor.dtype != owner.dtype:
            raise UntraceableError("reads memory as another dtype")
        return strided(node, *_layout(tensor))

    def write(self, tensor: Tensor, node: Node) -> None:
        """The node may lack the tensor's axes of size 1, or be broadcast to it."""
        if tensor.dtype not in _DTYPES or not tensor.is_cpu or tensor.is_sparse:
            raise UntraceableError(f"computes in {tensor.dtype} on {tensor.device}")
        shape, strides, _ = _layout(tensor)
        node = reshape(node, shape) if node.size == tensor.numel() else expand(node, shape)
        if tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes():
            whole = permute(node, sorted(range(node.rank), key=lambda axis: -strides[axis]))
        else:
            self.adopt(tensor)
            whole = _overwritten(self._held[_key(tensor)].node, tensor, node)
        self._held[_key(tensor)] = _Held(whole, tensor)

    def adopt(self, tensor: Tensor) -> None:
        """Note what a constant's memory holds, before it is changed."""
        if not self.is_computed(tensor):
            whole, base = tensor.new_empty(0).set_(tensor.untyped_storage()), tensor._base
            if base is not None and base.numel() == len(whole):
                whole = whole.view(base.shape)
            self._held[_key(tensor)] = _Held(_constant(whole), tensor)


def _key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _layout(tensor: Tensor) -> tuple[Shape, Shape, int]:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _constant(tensor: Tensor) -> Node:
    if tensor.requires_grad and tensor.is_leaf:
        raise UntraceableError("uses a parameter that is not the network's")
    if not tensor.is_floating_point() and (tensor.long().abs() > 2**24).any():
        raise UntraceableError("uses whole numbers above 2^24")
    return constant(tensor.detach().float().numpy())


def _overwritten(whole: Node, part: Tensor, node: Node) -> Node:
    """The whole, with new values in the part of it that a tensor views."""
    shape, strides, offset = _layout(part)
    window = strided(given("whole", whole.shape), shape, strides, offset)
    merged, is_new = window.sources[0].shape, np.zeros(whole.size, bool)
    np.lib.stride_tricks.as_strided(is_new[offset:], shape, strides)[...] = True
    placed = place(merged, [(node, window.detail)])
    return where(constant(is_new.reshape(merged)), placed, reshape(whole, merged))
