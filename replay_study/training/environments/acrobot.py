"""Gymnasium's Acrobot-v1: two links on a fixed shoulder, with a motor at the elbow."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from replay_study.config.schema import NotNegative, Positive, Real, RunConfig
from replay_study.jit import Doubles, Floats, compiled, inline
from replay_study.training.environments import Environment, Physics
from replay_study.training.randomness import Random

GRAVITY = 9.8


class Acrobot(Environment):
    """Twist the elbow, at -1 a step, until the tip is a link's length above the shoulder."""

    dt: float = 0.2
    LINK_LENGTH_1: float = 1.0
    LINK_LENGTH_2 = 1.0
    """Gymnasium only draws it, so it cannot be set."""
    LINK_MASS_1: float = 1.0
    LINK_MASS_2: float = 1.0
    LINK_COM_POS_1: float = 0.5
    LINK_COM_POS_2: float = 0.5
    LINK_MOI: float = 1.0
    MAX_VEL_1: float = 4 * math.pi
    MAX_VEL_2: float = 9 * math.pi
    torque_noise_max: float = 0.0
    torques: Doubles = np.array([-1.0, 0.0, 1.0])
    follows_the_book: bool = True

    state: Doubles
    """The shoulder's and the elbow's angle, then their spins."""
    trial: Doubles
    slopes: Doubles
    seen: Floats
    noise: Random
    registered_limit = 500
    gymnasium_id = "Acrobot-v1"
    physics: ClassVar[Physics] = {
        "dt": Positive,
        "LINK_LENGTH_1": Positive,
        "LINK_MASS_1": NotNegative,
        "LINK_MASS_2": NotNegative,
        "LINK_COM_POS_1": Real,
        "LINK_COM_POS_2": Real,
        "LINK_MOI": Positive,
        "MAX_VEL_1": Positive,
        "MAX_VEL_2": Positive,
        "torque_noise_max": NotNegative,
        "AVAIL_TORQUE": tuple[Real, Real, Real],
        "book_or_nips": Literal["book", "nips"],
    }

    def __init__(self, _config: RunConfig, random: Random) -> None:
        super().__init__(
            random, shape=(6,), actions=3, state=np.zeros(4), trial=np.zeros(4), slopes=np.zeros(4)
        )
        self.seen, self.noise = self.observation.view(np.float32), Random(0, "motor")
        self.derive_physics()

    @compiled
    def reset(self) -> None:
        self.noise.counter = self.random.counter << 24  # So that no later start depends on it.
        for i in range(4):
            self.state[i] = np.float32(-0.1 + 0.2 * self.random.uniform())
        self.observe()

    @compiled
    def step(self, action: int) -> float:
        state, trial, slopes, dt = self.state, self.trial, self.slopes, self.dt
        torque = self.torques[action]
        if self.torque_noise_max > 0:
            torque += self.torque_noise_max * (2 * self.noise.uniform() - 1)
        for i in range(4):
            trial[i], slopes[i] = state[i], 0.0
        # Fourth-order Runge-Kutta: each stage's weight, and how far ahead the next one looks.
        for weight, reach in (1.0, dt / 2), (2.0, dt / 2), (2.0, dt), (1.0, 0.0):
            for i, rate in enumerate(_rates(self, trial, torque)):
                slopes[i] += weight * rate
                trial[i] = state[i] + reach * rate
        for joint, top_spin in enumerate((self.MAX_VEL_1, self.MAX_VEL_2)):
            state[joint] = _wrap(state[joint] + dt / 6.0 * slopes[joint])
            spin = state[2 + joint] + dt / 6.0 * slopes[2 + joint]
            state[2 + joint] = min(max(spin, -top_spin), top_spin)
        self.observe()
        self.terminated = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1.0
        return 0.0 if self.terminated else -1.0

    @compiled
    def observe(self) -> None:
        for joint in range(2):
            self.seen[2 * joint] = math.cos(self.state[joint])
            self.seen[2 * joint + 1] = math.sin(self.state[joint])
            self.seen[4 + joint] = self.state[2 + joint]

    @property
    def AVAIL_TORQUE(self) -> Doubles:
        return self.torques

    @AVAIL_TORQUE.setter
    def AVAIL_TORQUE(self, torques: Sequence[float]) -> None:
        self.torques[:] = torques

    @property
    def book_or_nips(self) -> str:
        return "book" if self.follows_the_book else "nips"

    @book_or_nips.setter
    def book_or_nips(self, source: str) -> None:
        self.follows_the_book = source == "book"

    def derive_physics(self) -> None:
        edges = np.array([1, 1, 1, 1, self.MAX_VEL_1, self.MAX_VEL_2])
        self.observation_bounds = -edges, edges


@inline
def _rates(env: Acrobot, state: Doubles, torque: float) -> tuple[float, float, float, float]:
    """The equations of motion. The upper link hangs from the shoulder, and the lower from it."""
    shoulder, elbow, shoulder_spin, elbow_spin = state[0], state[1], state[2], state[3]
    upper_mass, upper_centre, length = env.LINK_MASS_1, env.LINK_COM_POS_1, env.LINK_LENGTH_1
    mass, centre, moment = env.LINK_MASS_2, env.LINK_COM_POS_2, env.LINK_MOI
    cos, sin, lever = math.cos(elbow), math.sin(elbow), mass * length * centre

    squared_reach = length * length + centre * centre + 2 * length * centre * cos
    inertia = upper_mass * (upper_centre * upper_centre) + mass * squared_reach + moment + moment
    coupling = mass * (centre * centre + length * centre * cos) + moment
    on_elbow = mass * centre * GRAVITY * math.cos(shoulder + elbow - math.pi / 2)
    on_shoulder = (
        -lever * (elbow_spin * elbow_spin) * sin
        - 2 * lever * elbow_spin * shoulder_spin * sin
        + (upper_mass * upper_centre + mass * length) * GRAVITY * math.cos(shoulder - math.pi / 2)
        + on_elbow
    )
    outward = lever * (shoulder_spin * shoulder_spin) * sin if env.follows_the_book else 0.0
    elbow_rate = (torque + coupling / inertia * on_shoulder - outward - on_elbow) / (
        mass * (centre * centre) + moment - coupling * coupling / inertia
    )
    return shoulder_spin, elbow_spin, -(coupling * elbow_rate + on_shoulder) / inertia, elbow_rate


@inline
def _wrap(angle: float) -> float:
    if abs(angle) > 1e4:  # A long `dt` can blow up, and the loops would then never end.
        angle %= 2 * math.pi
    while angle > math.pi:
        angle -= 2 * math.pi
    while angle < -math.pi:
        angle += 2 * math.pi
    return angle
