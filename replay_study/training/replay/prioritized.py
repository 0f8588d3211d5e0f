"""Proportional prioritized replay, on a sum tree."""

import math

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Doubles, Ints, compiled
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch
from replay_study.training.randomness import Random
from replay_study.training.replay import ReplayRule


class Prioritized(ReplayRule):
    """Draws in proportion to `(|TD error| + eps) ** alpha`, independently, with replacement.

    A new transition gets the highest priority seen so far. Importance weights are
    `probability ** -beta`, divided by the batch's largest, and beta reaches 1 with the budget.
    """

    alpha: float
    beta: float
    eps: float
    highest: float
    depth: int
    sums: Doubles
    """Node n is the sum of nodes 2n and 2n + 1, and slot s is the leaf `2 ** depth + s`."""
    nodes: Ints
    masses: Doubles

    def __init__(self, config: RunConfig, buffer: Buffer, random: Random) -> None:
        depth = (buffer.capacity - 1).bit_length()
        super().__init__(
            config,
            buffer,
            random,
            alpha=config.replay.alpha,
            beta=config.replay.beta,
            eps=config.replay.eps,
            highest=1.0,
            depth=depth,
            sums=np.zeros(2 << depth),
            nodes=np.zeros(config.largest_batch, np.int32),
            masses=np.zeros(config.largest_batch),
        )

    @compiled
    def added(self, slot: int) -> None:
        self.nodes[0] = leaf = (1 << self.depth) + slot
        self.sums[leaf] = self.highest
        self.sum_upwards(1)

    @compiled
    def sample(self, batch: Batch, progress: float) -> None:
        sums, nodes, masses, size = self.sums, self.nodes, self.masses, batch.size
        self.random.fill_uniform(masses, size)
        for row in range(size):
            nodes[row] = 1
            masses[row] *= sums[1]
        for _ in range(self.depth):  # A level at a time, so that the rows' waits overlap.
            for row in range(size):
                left, mass = 2 * nodes[row], masses[row]
                # 1 if the mass reaches past the left child. A comparison would become a branch.
                goes_right = 0.5 + math.copysign(0.5, mass - sums[left])
                masses[row] = mass - goes_right * sums[left]
                nodes[row] = left + np.int32(goes_right)

        first_leaf, lowest = 1 << self.depth, np.inf
        for row in range(size):  # Rounding can overshoot into the empty slots.
            batch.slots[row] = min(nodes[row] - first_leaf, self.buffer.filled - 1)
            masses[row] = sums[first_leaf + batch.slots[row]]
            lowest = min(lowest, masses[row])
        beta = np.float32(self.beta + (1 - self.beta) * progress)
        for row in range(size):
            batch.weights[row] = np.float32(lowest / masses[row]) ** beta

    @compiled
    def replayed(self, batch: Batch) -> None:
        for row in range(batch.size):
            priority = float(
                np.float32(abs(batch.errors[row]) + self.eps) ** np.float32(self.alpha)
            )
            self.nodes[row] = leaf = (1 << self.depth) + batch.slots[row]
            self.sums[leaf] = priority
            self.highest = max(self.highest, priority)
        self.sum_upwards(batch.size)

    @compiled
    def sum_upwards(self, count: int) -> None:
        """Mend the sums above the first `count` of `nodes`."""
        sums, nodes = self.sums, self.nodes
        for level in range(1, self.depth + 1):
            width = 1 << (self.depth - level)
            if width <= count:  # Near the root a whole level is less work.
                for node in range(width, 2 * width):
                    sums[node] = sums[2 * node] + sums[2 * node + 1]
            else:
                for row in range(count):
                    node = nodes[row] >> level
                    sums[node] = sums[2 * node] + sums[2 * node + 1]
