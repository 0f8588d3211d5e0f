"""How an observation is stored: as it is, or eight booleans to a byte."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.jit import Bytes, Floats, Ints, Struct, compiled, inline
from replay_study.jit.arrays import copy_bytes
from replay_study.jit.lanes import pad


class Encoding(Struct):
    count: int
    """Elements in an observation."""
    size: int
    """Bytes in a stored one."""
    is_packed: bool

    def __init__(self, example: NDArray[Any]) -> None:
        self.shape, self.dtype = example.shape, example.dtype
        is_packed = example.dtype == bool
        size = pad(example.size) // 8 if is_packed else example.nbytes
        super().__init__(count=example.size, size=size, is_packed=is_packed)

    @compiled
    def pack(self, stored: Bytes, observation: Bytes) -> None:
        whole = self.count // 8
        for byte in range(whole):
            bits = 0
            for bit in range(8):
                bits |= observation[8 * byte + bit] << bit
            stored[byte] = bits
        if self.count % 8:
            stored[whole] = 0
        for bit in range(self.count % 8):
            stored[whole] |= observation[8 * whole + bit] << bit

    def read(self, stored: Bytes, slots: Ints) -> Floats:
        """A batch for a torch module."""
        rows = stored.reshape(-1, self.size)[slots]
        if self.is_packed:
            rows = np.unpackbits(rows, axis=1, count=self.count, bitorder="little")
        return rows.view(self.dtype).reshape(-1, *self.shape).astype(np.float32, copy=False)


@inline
def encode(encoding: Encoding, stored: Bytes, observation: Bytes) -> None:
    if encoding.is_packed:
        encoding.pack(stored, observation)
    else:
        copy_bytes(stored, observation, encoding.size)
