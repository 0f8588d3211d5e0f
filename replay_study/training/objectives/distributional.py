"""C51 and QR-DQN, whose outputs describe each action's distribution of returns."""

import math
from typing import Any

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Constant, Floats, aligned_floats, compiled, inline
from replay_study.jit.activations import exp
from replay_study.jit.lanes import (
    LANES,
    broadcast,
    clip,
    fma,
    highest,
    if_less,
    load,
    pad,
    store,
    total,
)
from replay_study.training.buffer import Buffer
from replay_study.training.learner import Batch, Learner, Query
from replay_study.training.objectives.bootstrap import Bootstrap


class Distributional(Bootstrap):
    """A row's error, for priorities, is its loss."""

    atoms: Constant

    @compiled
    def mean(self, outputs: Floats) -> float:
        """The Q value of one action's outputs."""
        return 0.0

    @compiled
    def loss(self, outputs: Floats, target: Floats, slopes: Floats, weight: float) -> float:
        """Return one row's loss, and write its slopes, times the weight."""
        return 0.0

    @compiled
    def evaluate(self, query: Query, by_target: bool) -> bool:
        if not self.learner.evaluate(query, by_target):
            return False
        for i in range(query.size * self.actions):
            query.values[i] = self.mean(query.outputs[i * self.pitch :])
        return True

    @compiled
    def differentiate(self, batch: Batch, first: int, rows: int) -> None:
        for row in range(first, first + rows):
            at, weight = row * self.pitch, batch.weights[row] / batch.size
            outputs, slopes = batch.outputs[at:], batch.slopes[at:]
            batch.errors[row] = self.loss(outputs, self.targets[at:], slopes, weight)

    @compiled
    def explain(self, batch: Batch) -> None:
        for row in range(batch.size):
            batch.losses[row] = batch.errors[row]
            batch.values[row] = self.mean(batch.outputs[row * self.pitch :])


class C51(Distributional):
    """The outputs are the logits of evenly spaced returns."""

    lowest: float
    spacing: float
    support: Floats
    blank: Floats
    """Added to logits, so that padding has no mass."""
    masses: Floats

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner) -> None:
        atoms, (low, high) = config.agent.atoms or 0, config.agent.support or (0, 0)
        super().__init__(
            config,
            buffer,
            learner,
            atoms=atoms,
            lowest=low,
            spacing=(high - low) / (atoms - 1),
            support=_padded(np.linspace(low, high, atoms), 0),
            blank=_padded(np.zeros(atoms), -1e30),
            masses=aligned_floats(pad(atoms)),
        )

    @compiled
    def mean(self, outputs: Floats) -> float:
        mass, _ = _exponentiate(self, outputs)
        sums = broadcast(0.0)
        for at in range(0, self.pitch, LANES):
            sums = fma(load(self.masses, at), load(self.support, at), sums)
        return float(total(sums) / mass)

    @compiled
    def aim(self, target: Floats, slot: int, following: Floats) -> None:
        share = 1 / _exponentiate(self, following)[0]
        for at in range(0, self.pitch, LANES):
            store(target, at, broadcast(0.0))
        discount, masses, last = self.buffer.discounts[slot], self.masses, self.atoms - 1
        first = (self.buffer.rewards[slot] + (discount - 1.0) * self.lowest) / self.spacing
        for atom in range(self.atoms):
            place = min(max(first + discount * atom, 0.0), last)  # Counted in atoms.
            below = min(int(place), last - 1)
            mass = masses[atom] * share
            upper = mass * np.float32(place - below)
            target[below] += mass - upper
            target[below + 1] += upper

    @compiled
    def loss(self, outputs: Floats, target: Floats, slopes: Floats, weight: float) -> float:
        mass, top = _exponentiate(self, outputs)
        sums = broadcast(0.0)
        for at in range(0, self.pitch, LANES):
            wanted = load(target, at)
            store(slopes, at, weight * (load(self.masses, at) * (1 / mass) - wanted))
            sums = fma(wanted, load(outputs, at) - top, sums)
        return float(math.log(mass) - total(sums))


@inline
def _exponentiate(agent: C51, logits: Floats) -> tuple[Any, Any]:
    """Fill `masses` with `exp(logits - top)`, and return their sum and the top."""
    tops, sums = broadcast(-np.inf), broadcast(0.0)
    for at in range(0, agent.pitch, LANES):
        own = load(logits, at) + load(agent.blank, at)
        tops = if_less(tops, own, own, tops)
    top = highest(tops)
    for at in range(0, agent.pitch, LANES):
        masses = exp(load(logits, at) + load(agent.blank, at) - top)
        store(agent.masses, at, masses)
        sums = sums + masses
    return total(sums), top


class QrDqn(Distributional):
    """The outputs are quantiles."""

    if_low: Floats
    if_high: Floats
    """What a quantile's loss weighs if it is below a target's, and if it is above."""

    def __init__(self, config: RunConfig, buffer: Buffer, learner: Learner) -> None:
        atoms = config.agent.atoms or 0
        levels = (np.arange(atoms) + 0.5) / atoms
        weights = {
            "if_low": _padded(levels / atoms, 0),
            "if_high": _padded((1 - levels) / atoms, 0),
        }
        super().__init__(config, buffer, learner, atoms=atoms, **weights)

    @compiled
    def mean(self, outputs: Floats) -> float:
        sums = broadcast(0.0)
        for at in range(0, self.pitch, LANES):
            sums = sums + load(outputs, at)
        return float(total(sums) / self.atoms)

    @compiled
    def aim(self, target: Floats, slot: int, following: Floats) -> None:
        reward, discount = self.buffer.rewards[slot], self.buffer.discounts[slot]
        for at in range(0, self.pitch, LANES):
            store(target, at, fma(discount, load(following, at), reward))

    @compiled
    def loss(self, outputs: Floats, target: Floats, slopes: Floats, weight: float) -> float:
        losses = broadcast(0.0)
        for at in range(0, self.pitch, LANES):
            own, if_low, if_high = load(outputs, at), load(self.if_low, at), load(self.if_high, at)
            sums = broadcast(0.0)
            for atom in range(self.atoms):
                error = own - target[atom]
                clipped = clip(error, -1.0, 1.0)
                slope = clipped * if_less(error, 0.0, if_low, if_high)
                sums = sums + slope
                losses = fma(slope, fma(-0.5, clipped, error), losses)
            store(slopes, at, weight * sums)
        return float(total(losses))


def _padded(values: Any, padding: float) -> Floats:
    array = aligned_floats(pad(len(values)))
    array[:] = padding
    array[: len(values)] = values
    return array
