"""Write an observation of a Gymnasium space into an array, or refuse one that does not fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from replay_study.messages.errors import ContractError
from replay_study.messages.wording import glimpse

Writer = Callable[[Any], None]


def layout(space: spaces.Space[Any]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """An array keeps its shape, and bytes stay bytes. All else is flattened to float32."""
    if isinstance(space, spaces.MultiBinary):
        return space.shape, np.dtype(np.uint8)
    if isinstance(space, spaces.Box):
        return space.shape, np.dtype(space.dtype if space.dtype in (bool, np.uint8) else np.float32)
    if not is_flattenable(space):
        raise ContractError(
            f"its observations, {glimpse(space)}, do not flatten to an array; "
            "add a wrapper that picks one out with env.wrappers"
        )
    return (spaces.flatdim(space),), np.dtype(np.float32)


def is_flattenable(space: spaces.Space[Any]) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # A package's own kind of space.
        return False


def make_writer(space: spaces.Space[Any], destination: NDArray[Any]) -> Writer:
    """Its values are those of `spaces.flatten`. A `Box`'s bounds are not held against anyone."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return _array_writer(space, destination.reshape(space.shape))
    if isinstance(space, spaces.Discrete):
        return _one_hot_writer(space, destination)
    if isinstance(space, spaces.Dict):
        return _parts_writer(space, dict(space.spaces), destination)
    if isinstance(space, spaces.Tuple):
        return _parts_writer(space, dict(enumerate(space.spaces)), destination)

    def write(seen: Any) -> None:
        if isinstance(space, spaces.MultiDiscrete):
            seen = _converted(seen, space)
        if seen not in space:
            raise _misfit(seen, space, "is not in")
        destination[...] = spaces.flatten(space, seen)

    return write


def _array_writer(space: spaces.Space[Any], destination: NDArray[Any]) -> Writer:
    shape, dtype, array = destination.shape, space.dtype, np.ndarray

    def write(seen: Any) -> None:
        is_exact = type(seen) is array and seen.dtype == dtype and seen.shape == shape
        destination[...] = seen if is_exact else _converted(seen, space)

    return write


def _converted(seen: Any, space: spaces.Space[Any]) -> NDArray[Any]:
    """Lists and other dtypes are welcome, as long as nothing is lost."""
    try:
        values = np.asarray(seen)
    except ValueError:
        raise _misfit(seen, space, "is no array of numbers for") from None
    if values.dtype.kind not in "biuf":
        raise _misfit(seen, space, "is no array of numbers for")
    shape = space.shape or ()
    if values.shape != shape and values.squeeze().shape != tuple(n for n in shape if n != 1):
        raise _misfit(seen, space, f"has the shape {values.shape}, unlike")
    if np.dtype(space.dtype).kind == "f":
        return values.reshape(shape)
    with np.errstate(invalid="ignore"):
        whole = values.astype(space.dtype)
    if (whole != values).any():
        raise _misfit(seen, space, f"has values that are not {space.dtype}, unlike")
    return whole.reshape(shape)


def _one_hot_writer(space: spaces.Discrete, destination: NDArray[Any]) -> Writer:
    start, size = int(space.start), int(space.n)

    def write(seen: Any) -> None:
        index = int(seen if isinstance(seen, int | np.integer) else _converted(seen, space)) - start
        if not 0 <= index < size:
            raise _misfit(seen, space, "is not in")
        destination.fill(0)
        destination[index] = 1

    return write


def _parts_writer(
    space: spaces.Space[Any], parts: dict[Any, spaces.Space[Any]], destination: NDArray[Any]
) -> Writer:
    ends = np.cumsum([spaces.flatdim(part) for part in parts.values()])
    writers = list(map(make_writer, parts.values(), np.split(destination, ends[:-1])))

    def write(seen: Any) -> None:
        try:
            values = [seen[key] for key in parts]
        except (LookupError, TypeError):
            raise _misfit(seen, space, "lacks a part of") from None
        for writer, value in zip(writers, values, strict=True):
            writer(value)

    return write


def _misfit(seen: Any, space: spaces.Space[Any], relation: str) -> ContractError:
    return ContractError(f"the observation {glimpse(seen)} {relation} its space, {glimpse(space)}")
