"""Gymnasium's Acrobot-v1: two links of unit mass and length, with the textbook's dynamics."""

import math

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Doubles, Floats, compiled, inline
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random

GRAVITY, TICK = 9.8, 0.2
TOP_SPINS = 4 * math.pi, 9 * math.pi
_EDGES = np.array([1, 1, 1, 1, *TOP_SPINS])


class Acrobot(Environment):
    """Twist the elbow, at -1 a step, until the tip is a link's length above the shoulder."""

    state: Doubles
    """The shoulder's and the elbow's angle, then their spins."""
    trial: Doubles
    slopes: Doubles
    seen: Floats
    registered_limit = 500
    observation_bounds = -_EDGES, _EDGES

    def __init__(self, _config: RunConfig, random: Random) -> None:
        super().__init__(
            random, shape=(6,), actions=3, state=np.zeros(4), trial=np.zeros(4), slopes=np.zeros(4)
        )
        self.seen = self.observation.view(np.float32)

    @compiled
    def reset(self) -> None:
        for i in range(4):
            self.state[i] = np.float32(-0.1 + 0.2 * self.random.uniform())
        self.observe()

    @compiled
    def step(self, action: int) -> float:
        state, trial, slopes = self.state, self.trial, self.slopes
        for i in range(4):
            trial[i], slopes[i] = state[i], 0.0
        # Fourth-order Runge-Kutta: each stage's weight, and how far ahead the next one looks.
        for weight, reach in (1.0, TICK / 2), (2.0, TICK / 2), (2.0, TICK), (1.0, 0.0):
            for i, rate in enumerate(_rates(trial, action - 1.0)):
                slopes[i] += weight * rate
                trial[i] = state[i] + reach * rate
        for joint in range(2):
            state[joint] = _wrap(state[joint] + TICK / 6.0 * slopes[joint])
            spin = state[2 + joint] + TICK / 6.0 * slopes[2 + joint]
            state[2 + joint] = min(max(spin, -TOP_SPINS[joint]), TOP_SPINS[joint])
        self.observe()
        self.terminated = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1.0
        return 0.0 if self.terminated else -1.0

    @compiled
    def observe(self) -> None:
        for joint in range(2):
            self.seen[2 * joint] = math.cos(self.state[joint])
            self.seen[2 * joint + 1] = math.sin(self.state[joint])
            self.seen[4 + joint] = self.state[2 + joint]


@inline
def _rates(state: Doubles, torque: float) -> tuple[float, float, float, float]:
    shoulder, elbow, shoulder_spin, elbow_spin = state[0], state[1], state[2], state[3]
    cos, sin = math.cos(elbow), math.sin(elbow)
    inertia = 0.25 + (1.25 + cos) + 1.0 + 1.0
    coupling = (0.25 + 0.5 * cos) + 1.0
    on_elbow = 0.5 * GRAVITY * math.cos(shoulder + elbow - math.pi / 2)
    on_shoulder = (
        -0.5 * (elbow_spin * elbow_spin) * sin
        - elbow_spin * shoulder_spin * sin
        + 1.5 * GRAVITY * math.cos(shoulder - math.pi / 2)
        + on_elbow
    )
    outward = 0.5 * (shoulder_spin * shoulder_spin) * sin
    elbow_rate = (torque + coupling / inertia * on_shoulder - outward - on_elbow) / (
        1.25 - coupling * coupling / inertia
    )
    return shoulder_spin, elbow_spin, -(coupling * elbow_rate + on_shoulder) / inertia, elbow_rate


@inline
def _wrap(angle: float) -> float:
    while angle > math.pi:
        angle -= 2 * math.pi
    while angle < -math.pi:
        angle += 2 * math.pi
    return angle
