"""How much of a product this CPU can hold in its registers."""

import platform
from typing import NamedTuple

from replay_study.jit.compiler import cpu_features
from replay_study.jit.lanes import (
    LANES,
)


class Blocking(NamedTuple):
    register: int
    """Floats in a register."""
    tiles: dict[int, int]
    """For each height of tile, the most panels that will not spill."""


def blocking() -> Blocking:
    features = cpu_features()
    if "avx512f" in features:
        return Blocking(16, {8: 3, 4: 4, 2: 8, 1: 8})
    if "avx" in features:
        return Blocking(8, {4: 1, 2: 2, 1: 4})
    if platform.machine().lower() in ("aarch64", "arm64"):  # LLVM may list no features there.
        return Blocking(4, {4: 1, 2: 2, 1: 4})
    return Blocking(4, {2: 1, 1: 2})


def tiles_for(rows: int | None) -> dict[int, int]:
    """A constant count of rows leaves one short tile, where any count needs one of each height."""
    tiles = blocking().tiles
    if rows is None:
        return tiles
    heights = [height for height in (max(tiles), rows % max(tiles)) if 0 < height <= rows]
    return {height: tiles[min(each for each in tiles if each >= height)] for height in heights}


def full_row() -> int:
    """The fewest columns at which a single row keeps the CPU busy, so that `Marked` pays."""
    return LANES * blocking().tiles[1]
