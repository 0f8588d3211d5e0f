"""Gymnasium's CartPole-v1, to the bit."""

import math

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Doubles, Floats, compiled
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random

GRAVITY, PUSH, TICK = 9.8, 10.0, 0.02
POLE_MASS, HALF_LENGTH = 0.1, 0.5
MASS = POLE_MASS + 1.0
POLE_MOMENT = POLE_MASS * HALF_LENGTH
TRACK_END, FALLEN = 2.4, 12 * 2 * math.pi / 360
_EDGES = np.array([2 * TRACK_END, np.inf, 2 * FALLEN, np.inf])


class CartPole(Environment):
    """Push left or right, at +1 a step, until the pole falls or the cart leaves the track."""

    state: Doubles
    seen: Floats
    registered_limit = 500
    observation_bounds = -_EDGES, _EDGES

    def __init__(self, _config: RunConfig, random: Random) -> None:
        super().__init__(random, shape=(4,), actions=2, state=np.zeros(4))
        self.seen = self.observation.view(np.float32)

    @compiled
    def reset(self) -> None:
        for i in range(4):
            self.state[i] = self.seen[i] = -0.05 + 0.1 * self.random.uniform()

    @compiled
    def step(self, action: int) -> float:
        state = self.state
        speed, spin = state[1], state[3]
        cos, sin = math.cos(state[2]), math.sin(state[2])
        thrust = ((PUSH if action == 1 else -PUSH) + POLE_MOMENT * (spin * spin) * sin) / MASS
        inertia = HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * (cos * cos) / MASS)
        spin_rate = (GRAVITY * sin - cos * thrust) / inertia
        speed_rate = thrust - POLE_MOMENT * spin_rate * cos / MASS
        for i, rate in enumerate((speed, speed_rate, spin, spin_rate)):
            state[i] = self.seen[i] = state[i] + TICK * rate
        self.terminated = abs(state[0]) > TRACK_END or abs(state[2]) > FALLEN
        return 1.0
