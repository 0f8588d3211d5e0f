"""The first-in, first-out store of transitions, and n-step returns."""

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Bytes, Floats, Ints, Longs, Struct, compiled
from replay_study.jit.arrays import prefetch
from replay_study.training.encoding import Encoding, encode

CACHED_SLOTS = 16_384
"""About as many as stay in a core's own caches."""
PAST_THE_END = {"reward": 0.0, "discount": 1.0}
"""In a sequence. Its other fields repeat the last real step, so a return needs no mask."""


class Rows(Struct):
    """The stored observations in the first `size` of `slots`."""

    observations: Bytes
    slots: Ints
    size: int


class Buffer(Struct):
    """A slot's target is `reward + discount * value(next_observation)`.

    A transition can be sampled at once. It spans one step at first, and grows with each step of
    its episode until it spans `n_step`.
    """

    capacity: int
    filled: int
    newest: int
    encoding: Encoding
    observations: Bytes
    next_observations: Bytes
    actions: Ints
    rewards: Floats
    discounts: Floats
    valued_in: Longs
    """The target network's epoch in which each slot was last valued; 0 once it has changed."""
    gamma: float
    n_step: int
    growing: int
    sequence_length: int
    ends_episode: Bytes

    def __init__(self, config: RunConfig, encoding: Encoding) -> None:
        capacity = config.most_transitions
        super().__init__(
            capacity=capacity,
            newest=-1,
            encoding=encoding,
            observations=np.zeros(capacity * encoding.size, np.uint8),
            next_observations=np.zeros(capacity * encoding.size, np.uint8),
            actions=np.zeros(capacity, np.int32),
            rewards=np.zeros(capacity, np.float32),
            discounts=np.zeros(capacity, np.float32),
            valued_in=np.zeros(capacity, np.int64),
            gamma=config.agent.gamma,
            n_step=min(config.agent.n_step, capacity),
            sequence_length=config.replay.sequence_length or 0,
            ends_episode=np.zeros(capacity if config.replay.sequence_length else 0, np.uint8),
        )

    @compiled
    def begin(self, observation: Bytes, action: int) -> None:
        """Put a new transition in the oldest slot. `complete` must follow."""
        slot = self.newest = 0 if self.newest + 1 == self.capacity else self.newest + 1
        self.filled = max(self.filled, slot + 1)
        encode(self.encoding, self.observations[slot * self.encoding.size :], observation)
        self.actions[slot] = action
        self.rewards[slot] = 0.0
        self.discounts[slot] = 1.0
        self.growing = min(self.growing + 1, self.n_step)

    @compiled
    def complete(self, reward: float, observation: Bytes, terminal: bool, last: bool) -> None:
        slot, size = self.newest, self.encoding.size
        for _ in range(self.growing):
            self.rewards[slot] += self.discounts[slot] * reward
            self.discounts[slot] *= 0.0 if terminal else self.gamma
            encode(self.encoding, self.next_observations[slot * size :], observation)
            self.valued_in[slot] = 0
            slot = (slot if slot > 0 else self.capacity) - 1
        if last:
            self.growing = 0
        if self.sequence_length:
            self.ends_episode[self.newest] = last
            for age in range(min(self.sequence_length, self.filled)):  # Their sequences have grown.
                self.valued_in[(self.newest - age) % self.capacity] = 0

    @compiled
    def follow(self, slots: Ints, count: int, steps: Ints, is_real: Floats) -> None:
        """Fill in the slots of each row's sequence, and whether each is a step of it."""
        length, ends, newest, last = (
            self.sequence_length,
            self.ends_episode,
            self.newest,
            self.capacity - 1,
        )
        for row in range(count):
            slot, goes_on = slots[row], True
            for at in range(row * length, (row + 1) * length):
                steps[at], is_real[at] = slot, goes_on
                goes_on = (slot != newest) & (ends[slot] == 0)
                slot = (slot + 1 if slot < last else 0) if goes_on else slot

    def sequences(self, slots: Ints) -> tuple[Ints, Floats]:
        """As `follow`, with each result by row and step."""
        shape = len(slots), self.sequence_length
        self.follow(
            slots,
            len(slots),
            steps := np.empty(shape, np.int32),
            is_real := np.empty(shape, np.float32),
        )
        return steps, is_real

    @compiled
    def fetch(self, slots: Ints, count: int) -> None:
        """Check the slots of a batch, and ask memory for all of them at once."""
        are_held = True
        for row in range(count):  # Nothing else stands between a user's rule and memory.
            are_held &= (slots[row] >= 0) & (slots[row] < self.filled)
        if not are_held:
            raise IndexError("the replay rule chose a slot that holds no transition")
        for row in range(count if self.filled > CACHED_SLOTS else 0):
            slot = slots[row]
            prefetch(self.valued_in, slot)
            prefetch(self.next_observations, slot * self.encoding.size)
            prefetch(self.rewards, slot)
            prefetch(self.discounts, slot)
            prefetch(self.observations, slot * self.encoding.size)
            prefetch(self.actions, slot)

    def spread(self, most: int) -> Rows:
        """Evenly spaced observations."""
        size = min(most, self.filled)
        slots = (np.arange(size) * self.filled // size).astype(np.int32)
        return Rows(observations=self.observations, slots=slots, size=size)
