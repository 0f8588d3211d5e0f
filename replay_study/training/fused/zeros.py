"""Find the zeros in a chunk of activations or slopes, so that a product can skip them.

About half of a ReLU layer's outputs are zero. A wide product skips each row's own zeros. A narrow
one must work on several rows at once to keep the CPU busy, and skips what is zero in all of them.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from replay_study.jit import Floats, Longs, Struct, inline
from replay_study.jit.blocking import full_row
from replay_study.jit.lanes import LANES, broadcast, either, load, nonzero_bits
from replay_study.jit.operands import WORD, Marked, Picked, pick

NOTHING, DEAD_UNITS, EACH_ZERO = range(3)
_LIST_LIFE = 16
"""Surveys until a list of live units is made afresh, which drops those that have died."""


def what_to_skip(has_zeros: bool, columns: int) -> int:
    if not has_zeros:
        return NOTHING
    return EACH_ZERO if columns >= full_row() else DEAD_UNITS


class Live(Struct):
    """What a survey found, as the parts of a `Picked` or a `Marked` of the units."""

    found: Longs
    size: int
    listed: Longs
    """The units that are picked, as 16 bits for each vector."""
    age: int

    def __init__(self, width: int) -> None:
        super().__init__(
            found=np.zeros(-(-width // WORD) * WORD, np.int64),
            listed=np.zeros(width // LANES, np.int64),
        )


@inline
def survey(skips: int, live: Live, values: Floats, stride: int, width: int, rows: int) -> None:
    if skips == DEAD_UNITS:
        _list_live_units(live, values, stride, width, rows)
    if skips == EACH_ZERO:
        live.size = _mark_rows(live.found, values, stride, width, rows)


@inline
def picked(live: Live) -> Picked:
    return Picked(live.found, live.size)


@inline
def marked(live: Live) -> Marked:
    return Marked(live.found, live.size)


@inline
def mark(values: Floats, first: int, width: int) -> int:
    """A word with a bit for each value from `first` on that is not zero."""
    word = 0
    for bit in range(0, WORD, LANES):
        if first + bit < width:
            word |= nonzero_bits(load(values, first + bit)) << bit
    return word


@inline
def take_lowest(word: int) -> tuple[Any, int]:
    """The place of the lowest set bit, and the word without it."""
    return trailing_zeros(word), word & (word - 1)


@inline
def _list_live_units(live: Live, values: Floats, stride: int, width: int, rows: int) -> None:
    """The list is kept while it holds them all, so that a product need not wait for it."""
    listed, news = live.listed, 0
    live.age += 1
    if live.age % _LIST_LIFE == 0:
        for vector in range(width // LANES):
            listed[vector] = 0
        live.size = 0
    for vector in range(width // LANES):
        seen = broadcast(0.0)
        for row in range(rows):
            seen = either(seen, load(values, row * stride + vector * LANES))
        news |= nonzero_bits(seen) & ~listed[vector]
        listed[vector] |= nonzero_bits(seen)
    if news:
        found, count = live.found, 0
        for vector in range(width // LANES):
            count += pick(found[count:], vector * LANES, listed[vector] & 255)
            count += pick(found[count:], vector * LANES + 8, listed[vector] >> 8)
        live.size = count


@inline
def _mark_rows(found: Longs, values: Floats, stride: int, width: int, rows: int) -> int:
    for row in range(rows):
        for first in range(0, width, WORD):
            found[first + row] = mark(values[row * stride :], first, width)
    return -(-width // WORD)


@inline
def mark_by_unit(marks: Longs, width: int, rows: int) -> None:
    """Turn each row's marks of its units into each unit's marks of its rows."""
    for first in range(0, width, WORD):
        square = marks[first:]
        for row in range(rows, WORD):
            square[row] = 0
        # Transpose the square of bits, by swapping ever smaller corners.
        _swap_corners(square, 32, 0x00000000FFFFFFFF)
        _swap_corners(square, 16, 0x0000FFFF0000FFFF)
        _swap_corners(square, 8, 0x00FF00FF00FF00FF)
        _swap_corners(square, 4, 0x0F0F0F0F0F0F0F0F)
        _swap_corners(square, 2, 0x3333333333333333)
        _swap_corners(square, 1, 0x5555555555555555)


@inline
def _swap_corners(square: Longs, size: int, low_bits: int) -> None:
    for top in range(0, WORD, 2 * size):
        for row in range(top, top + size):
            difference = (np.int64(np.uint64(square[row]) >> size) ^ square[row + size]) & low_bits
            square[row] ^= difference << size
            square[row + size] ^= difference
