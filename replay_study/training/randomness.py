"""Random streams. Each purpose has its own, derived from the seed alone, so seeds are paired."""

import hashlib
from typing import Any

import numpy as np

from replay_study.jit import Doubles, Floats, Ints, Struct, compiled, inline

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


class Random(Struct):
    """SplitMix64, whose state is a counter: a whole batch can be drawn at once."""

    counter: int

    def __init__(self, seed: int, purpose: str) -> None:
        digest = hashlib.sha256(f"{seed} {purpose}".encode()).digest()
        super().__init__(counter=int.from_bytes(digest[:8], "little", signed=True))

    @compiled
    def uniform(self) -> float:
        """In [0, 1)."""
        return float(_bits(_take(self, 1), 0) >> np.uint64(11)) * 2.0**-53

    @compiled
    def below(self, bound: int) -> int:
        """A whole number from 0 to `bound` - 1, for a bound of up to 2^31."""
        return int(_scale(_bits(_take(self, 1), 0), bound))

    @compiled
    def fill_below(self, out: Ints, count: int, bound: int) -> None:
        first = _take(self, count)
        for i in range(count):
            out[i] = _scale(_bits(first, i), bound)

    @compiled
    def fill_uniform(self, out: Doubles, count: int) -> None:
        for i in range(count):
            out[i] = self.uniform()

    @compiled
    def fill_floats(self, out: Floats, count: int) -> None:
        """In (0, 1), two from each draw. The count is even."""
        half, step = count // 2, np.float32(2.0**-23)
        first, later = _take(self, half), out[half:]
        for i in range(half):
            bits = _bits(first, i)
            out[i] = (np.float32(np.int32(bits >> np.uint64(41))) + np.float32(0.5)) * step
            later[i] = (np.float32(np.int32(bits & np.uint64(2**23 - 1))) + np.float32(0.5)) * step


@inline
def _take(random: Random, count: int) -> int:
    first = random.counter
    random.counter = first + count
    return first


@inline
def _bits(first: int, offset: int) -> Any:
    bits = np.uint64(first + offset) * _GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def _scale(bits: Any, bound: int) -> Any:
    """The high half of the 128-bit product, so that even a large buffer is sampled evenly."""
    half, size = np.uint64(32), np.uint64(np.uint32(bound))
    carry = (np.uint64(np.uint32(bits)) * size) >> half
    return np.int64(((bits >> half) * size + carry) >> half)
