"""Where a module's parameters and buffers lie in a flat vector."""

from collections.abc import Collection, Mapping

import numpy as np
from torch import Tensor

from replay_study.codegen.kernels import Array, dense, extent
from replay_study.graph.node import Shape
from replay_study.jit import Floats, aligned_floats
from replay_study.jit.lanes import LANES, pad


class Layout:
    """First what is learned, up to `size`; then other floats, up to `blended`; then counts."""

    def __init__(self, tensors: Mapping[str, Tensor], learned: Collection[str]) -> None:
        self.shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        self.learned = [name for name in tensors if name in learned]
        self._arrays: dict[str, Array] = {}
        others = [name for name in tensors if name not in learned]
        floats = [name for name in others if tensors[name].is_floating_point()]
        self.length = 0
        self.size, self.blended = self._add(self.learned), self._add(floats)
        self._add([name for name in others if name not in floats])

    def _add(self, names: list[str]) -> int:
        for name in names:
            shape = self.shapes[name]
            self._arrays[name] = dense("", self.length, shape, vector_axis(shape), spaced=True)
            self.length += extent(self._arrays[name], shape)
        return self.length

    def array(self, block: str, name: str) -> Array:
        return self._arrays[name]._replace(block=block)

    def new_vector(self) -> Floats:
        return aligned_floats(self.length + LANES)

    def view(self, vector: Floats, name: str) -> Floats:
        _, offset, strides = self._arrays[name]
        steps = [vector.itemsize * stride for stride in strides]
        return np.ndarray(self.shapes[name], np.float32, vector, vector.itemsize * offset, steps)

    def fill(self, vector: Floats, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            self.view(vector, name)[...] = tensor.numpy(force=True)

    def copy_into(self, tensors: Mapping[str, Tensor], vector: Floats) -> None:
        for name, tensor in tensors.items():
            tensor.detach().numpy()[...] = self.view(vector, name)


def vector_axis(shape: Shape) -> int | None:
    """A layer's units, unless they fill too little of their vectors, as a head's do."""
    if len(shape) < 2:
        return None
    return 0 if shape[0] / pad(shape[0]) >= 0.7 * shape[-1] / pad(shape[-1]) else None
