"""Gymnasium's CartPole-v1, to the bit."""

import math
from typing import ClassVar, Literal

import numpy as np

from replay_study.config.schema import NotNegative, Positive, Real, RunConfig
from replay_study.jit import Doubles, Floats, compiled
from replay_study.messages.errors import ContractError
from replay_study.training.environments import Environment, Physics
from replay_study.training.randomness import Random

_CART_MASS = 1.0


class CartPole(Environment):
    """Push left or right, at +1 a step, until the pole falls or the cart leaves the track."""

    gravity: float = 9.8
    masscart: float = _CART_MASS
    masspole: float = 0.1
    total_mass: float
    length: float = 0.5
    """Half the pole's."""
    polemass_length: float
    force_mag: float = 10.0
    tau: float = 0.02
    """Seconds in a step."""
    theta_threshold_radians: float = 12 * 2 * math.pi / 360
    x_threshold: float = 2.4
    is_semi_implicit: bool

    state: Doubles
    """The cart's position and speed, then the pole's angle and spin."""
    seen: Floats
    registered_limit = 500
    gymnasium_id = "CartPole-v1"
    physics: ClassVar[Physics] = {
        "gravity": Real,
        "masscart": Positive,
        "masspole": NotNegative,
        "total_mass": Positive,
        "length": Positive,
        "polemass_length": NotNegative,
        "force_mag": Real,
        "tau": Positive,
        "theta_threshold_radians": Positive,
        "x_threshold": Positive,
        "kinematics_integrator": Literal["euler", "semi-implicit", "semi-implicit euler"],
    }

    def __init__(self, _config: RunConfig, random: Random) -> None:
        super().__init__(random, shape=(4,), actions=2, state=np.zeros(4))
        self.seen = self.observation.view(np.float32)
        self.derive_physics()

    @compiled
    def reset(self) -> None:
        for i in range(4):
            self.state[i] = self.seen[i] = -0.05 + 0.1 * self.random.uniform()

    @compiled
    def step(self, action: int) -> float:
        state, mass, moment = self.state, self.total_mass, self.polemass_length
        speed, spin = state[1], state[3]
        cos, sin = math.cos(state[2]), math.sin(state[2])
        force = self.force_mag if action == 1 else -self.force_mag
        thrust = (force + moment * (spin * spin) * sin) / mass
        inertia = self.length * (4.0 / 3.0 - self.masspole * (cos * cos) / mass)
        spin_rate = (self.gravity * sin - cos * thrust) / inertia
        speed_rate = thrust - moment * spin_rate * cos / mass
        if self.is_semi_implicit:
            speed, spin = speed + self.tau * speed_rate, spin + self.tau * spin_rate
        for i, rate in enumerate((speed, speed_rate, spin, spin_rate)):
            state[i] = self.seen[i] = state[i] + self.tau * rate
        has_fallen = abs(state[2]) > self.theta_threshold_radians
        self.terminated = has_fallen or abs(state[0]) > self.x_threshold
        return 1.0

    @property
    def kinematics_integrator(self) -> str:
        return "semi-implicit euler" if self.is_semi_implicit else "euler"

    @kinematics_integrator.setter
    def kinematics_integrator(self, name: str) -> None:
        self.is_semi_implicit = name != "euler"

    def derive_physics(self) -> None:
        self.total_mass = self.masspole + self.masscart
        self.polemass_length = self.masspole * self.length
        edges = np.array([2 * self.x_threshold, np.inf, 2 * self.theta_threshold_radians, np.inf])
        self.observation_bounds = -edges, edges

    def refuse_idle_physics(self) -> None:
        is_counted = math.isclose(self.total_mass, self.masspole + self.masscart, rel_tol=1e-6)
        if self.masscart != _CART_MASS and not is_counted:
            raise ContractError(
                "masscart acts only through total_mass, as in Gymnasium; "
                "set total_mass to masspole + masscart"
            )
