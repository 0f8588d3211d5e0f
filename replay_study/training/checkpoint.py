"""A run between two steps, as a pickle and the blocks of memory that its arrays share.

Plain pickling would give each array and tensor memory of its own, and cannot make a `Struct`.
With those two mended, any part of a run is saved with no code of its own, a user's included.
"""

import ctypes
import io
import pickle
import sys
from bisect import bisect_right
from contextlib import ExitStack
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from replay_study.jit import Struct
from replay_study.training.train import Training
from replay_study.usercode.generators import generator_states, restore_generators

Block = NDArray[np.uint8]
_ALIGNMENT = 64
"""Kept, since vector code may need it, and libraries choose the order of a sum by it."""


class Snapshot(NamedTuple):
    objects: bytes
    blocks: dict[int, Block]
    """By the address at which each was when the run was saved."""


def take_snapshot(training: Training) -> Snapshot:
    """Raises if a part cannot be saved. The blocks are the run's own memory, not a copy."""
    parts = {name: part for name, part in vars(training).items() if name not in vars(ExitStack())}
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump((parts, generator_states()))
    return Snapshot(file.getvalue(), _blocks(pickler.spans))


def resume(training: Training, snapshot: Snapshot) -> None:
    """Make a new `Training` the saved one. It keeps what it set up for the process."""
    parts, generators = _Unpickler(snapshot).load()
    vars(training).update(parts)
    training.callback(training.loop.env.close)
    restore_generators(generators)


def empty_block(address: int, size: int) -> Block:
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    return memory[(address - memory.ctypes.data) % _ALIGNMENT :][:size]


class _Span(NamedTuple):
    start: int
    end: int
    owner: Any
    """Keeps the memory alive."""


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.spans: list[_Span] = []

    def persistent_id(self, obj: Any) -> tuple[int, int] | None:
        if type(obj) is not _Span:
            return None
        self.spans.append(obj)
        return obj.start, obj.end

    def reducer_override(self, obj: Any) -> Any:
        torch, gymnasium = sys.modules.get("torch"), sys.modules.get("gymnasium")
        if isinstance(obj, Struct):
            return _reduce_struct(obj)
        if type(obj) is np.ndarray and obj.size and not obj.dtype.hasobject:
            # All of its base, since compiled code may use the padding around a view.
            span = _Span(*byte_bounds(obj.base if type(obj.base) is np.ndarray else obj), obj)
            return np.ndarray, (
                obj.shape,
                obj.dtype,
                span,
                obj.ctypes.data - span.start,
                obj.strides,
            )
        if torch and type(obj) is torch.Tensor and obj.is_cpu and obj.numel():
            storage = obj.untyped_storage()
            span = _Span(storage.data_ptr(), storage.data_ptr() + storage.nbytes(), obj)
            layout = obj.shape, obj.stride(), obj.storage_offset()
            return _tensor, (span, obj.dtype, layout, obj.requires_grad)
        if torch and isinstance(obj, torch.nn.Parameter) and obj.grad is not None:
            return *obj.__reduce_ex__(self.proto)[:2], {"grad": obj.grad}, None, None, _set_all
        if type(obj) is ExitStack:  # The new run has entered the same contexts.
            return ExitStack, ()
        if gymnasium and isinstance(obj, gymnasium.Env) and not _pickles_whole(obj):
            return object.__new__, (type(obj),), vars(obj), None, None, _update_attributes
        return super().reducer_override(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(io.BytesIO(snapshot.objects))
        self._blocks, self._addresses = snapshot.blocks, sorted(snapshot.blocks)

    def persistent_load(self, pid: tuple[int, int]) -> Block:
        address = self._addresses[bisect_right(self._addresses, pid[0]) - 1]
        return self._blocks[address][pid[0] - address : pid[1] - address]


def _blocks(spans: list[_Span]) -> dict[int, Block]:
    """Spans that overlap become one block."""
    merged: list[list[int]] = []
    for start, end in sorted(span[:2] for span in spans):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    blocks = {}
    for start, end in merged:
        memory: Any = (ctypes.c_uint8 * (end - start)).from_address(start)
        memory.owners = spans
        blocks[start] = np.frombuffer(memory, np.uint8)
    return blocks


def _reduce_struct(struct: Struct) -> tuple[Any, ...]:
    cls = type(struct)
    constants = {name: getattr(struct, name) for name in cls.constant_names}
    own = vars(struct).keys() - vars(Struct()).keys()
    scalars = (name for name in cls.members if isinstance(getattr(struct, name, None), int | float))
    fields = {name: getattr(struct, name) for name in (*own, *scalars) if name not in constants}
    return _blank_struct, (cls, constants), fields, None, None, _set_all


def _blank_struct(cls: type[Struct], constants: dict[str, int]) -> Struct:
    struct = cls.__new__(cls)
    Struct.__init__(struct, **constants)
    return struct


def _set_all(target: Any, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        setattr(target, name, value)


def _tensor(memory: Block, dtype: Any, layout: tuple[Any, ...], requires_grad: bool) -> Any:
    import torch

    tensor = torch.frombuffer(memory, dtype=dtype).as_strided(*layout)
    return tensor.detach().requires_grad_(requires_grad)


def _pickles_whole(env: Any) -> bool:
    """Box2D's, MuJoCo's and Atari's games pickle their arguments only, and would start afresh."""
    state = env.__reduce_ex__(pickle.HIGHEST_PROTOCOL)[2:3]
    return bool(state and isinstance(state[0], dict) and state[0].keys() >= vars(env).keys())


def _update_attributes(target: Any, attributes: dict[str, Any]) -> None:
    vars(target).update(attributes)
