"""Everything that touches Numba's internals: compiled classes and vector arithmetic."""

from replay_study.jit.arrays import Bytes, Doubles, Floats, Ints, Longs, aligned_floats
from replay_study.jit.compiler import inline
from replay_study.jit.struct import Constant, Struct, compiled

__all__ = [
    "Bytes",
    "Constant",
    "Doubles",
    "Floats",
    "Ints",
    "Longs",
    "Struct",
    "aligned_floats",
    "compiled",
    "inline",
]
