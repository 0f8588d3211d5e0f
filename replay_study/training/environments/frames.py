"""Show stacked frames to `agent.conv` as the channels of one image."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import FrameStackObservation
from numpy.typing import NDArray

from replay_study.messages.errors import ContractError


def count_time_axes(layers: Sequence[gymnasium.Env[Any, Any]]) -> int:
    """How many of an observation's first axes count frames. The outermost layer comes first."""
    axes = 0
    for inner, outer in pairwise(reversed(layers)):
        before, after = inner.observation_space.shape, outer.observation_space.shape
        if isinstance(outer, FrameStackObservation):
            axes += 1
        elif axes and after != before:
            if before and after and len(after) > 2 and after[0] == before[0]:
                raise ContractError(
                    f"agent.conv cannot tell where {type(outer).__name__} leaves the frames; "
                    "put FrameStackObservation after it"
                )
            axes = 0  # That wrapper has laid the image out itself.
    return axes


def image_shape(shape: tuple[int, ...], time_axes: int) -> tuple[int, ...]:
    """Height, width and channels, for a stack of grey or colour frames."""
    frames, frame = shape[:time_axes], shape[time_axes:]
    if len(frame) not in (2, 3):
        raise ContractError(f"agent.conv needs frames that are images, not of shape {frame}")
    return *frame[:2], math.prod(frames + frame[2:])


def as_stack(image: NDArray[Any], shape: tuple[int, ...], time_axes: int) -> NDArray[Any]:
    """A view of an image in the stack's shape. The oldest frame has the first channels."""
    frames, frame = shape[:time_axes], shape[time_axes:]
    split = image.reshape(*frame[:2], *frames, *frame[2:])
    return np.moveaxis(split, range(2, 2 + time_axes), range(time_axes))
