"""A dueling head is linear in its weights, so they are mixed once, in place of every output."""

import numpy as np

from replay_study.jit import Constant, Floats, Struct, aligned_floats, compiled, inline
from replay_study.training.fused.heads import Head


class Mixer(Struct):
    """Raw parameters lie as a head's do, with one more block, which is V's."""

    actions: Constant
    block: Constant
    pitch: Constant
    sums: Floats

    def __init__(self, head: Head) -> None:
        super().__init__(
            actions=head.actions,
            block=head.block,
            pitch=head.pitch,
            sums=aligned_floats(head.block),
        )

    @compiled
    def mix(self, raw: Floats, mixed: Floats) -> None:
        biases = self.actions * self.block
        _mix(self, raw, mixed, self.block)
        _mix(self, raw[biases + self.block :], mixed[biases:], self.pitch)

    @compiled
    def unmix(self, raw: Floats, mixed: Floats) -> None:
        """Move a gradient from the mixed parameters to the raw ones."""
        biases = self.actions * self.block
        _unmix(self, raw, mixed, self.block)
        _unmix(self, raw[biases + self.block :], mixed[biases:], self.pitch)


@inline
def _mix(mixer: Mixer, raw: Floats, mixed: Floats, size: int) -> None:
    shared = np.float32(-1 / mixer.actions)
    sums = _add_up(mixer, raw, size)
    for i in range(size):
        sums[i] = shared * sums[i] + raw[mixer.actions * size + i]
    for first in range(0, mixer.actions * size, size):
        for i in range(size):
            mixed[first + i] = raw[first + i] + sums[i]


@inline
def _unmix(mixer: Mixer, raw: Floats, mixed: Floats, size: int) -> None:
    shared = np.float32(-1 / mixer.actions)
    sums = _add_up(mixer, mixed, size)
    for i in range(size):
        raw[mixer.actions * size + i] = sums[i]
    for first in range(0, mixer.actions * size, size):
        for i in range(size):
            raw[first + i] = mixed[first + i] + shared * sums[i]
            mixed[first + i] = 0


@inline
def _add_up(mixer: Mixer, blocks: Floats, size: int) -> Floats:
    sums = mixer.sums
    for i in range(size):
        sums[i] = blocks[i]
    for first in range(size, mixer.actions * size, size):
        for i in range(size):
            sums[i] += blocks[first + i]
    return sums
