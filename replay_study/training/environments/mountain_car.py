"""Gymnasium's MountainCar-v0, to the bit."""

import math
from typing import ClassVar

import numpy as np

from replay_study.config.schema import Positive, Real, RunConfig
from replay_study.jit import Doubles, Floats, compiled
from replay_study.training.environments import Environment, Physics
from replay_study.training.randomness import Random


class MountainCar(Environment):
    """Push left, coast or push right, at -1 a step, until the car is over the right hill."""

    min_position: float = -1.2
    max_position: float = 0.6
    max_speed: float = 0.07
    goal_position: float = 0.5
    goal_velocity: float = 0.0
    force: float = 0.001
    gravity: float = 0.0025

    state: Doubles
    """The position and the velocity."""
    seen: Floats
    registered_limit = 200
    gymnasium_id = "MountainCar-v0"
    physics: ClassVar[Physics] = {
        "min_position": Real,
        "max_position": Real,
        "max_speed": Positive,
        "goal_position": Real,
        "goal_velocity": Real,
        "force": Real,
        "gravity": Real,
    }

    def __init__(self, _config: RunConfig, random: Random) -> None:
        super().__init__(random, shape=(2,), actions=3, state=np.zeros(2))
        self.seen = self.observation.view(np.float32)
        self.derive_physics()

    @compiled
    def reset(self) -> None:
        self.place(-0.6 + 0.2 * self.random.uniform(), 0.0)

    @compiled
    def step(self, action: int) -> float:
        position, velocity = self.state[0], self.state[1]
        velocity += (action - 1) * self.force - math.cos(3 * position) * self.gravity
        velocity = min(max(velocity, -self.max_speed), self.max_speed)
        position = min(max(position + velocity, self.min_position), self.max_position)
        if position == self.min_position and velocity < 0:
            velocity = 0.0
        self.place(position, velocity)
        self.terminated = position >= self.goal_position and velocity >= self.goal_velocity
        return -1.0

    @compiled
    def place(self, position: float, velocity: float) -> None:
        self.state[0] = self.seen[0] = position
        self.state[1] = self.seen[1] = velocity

    def derive_physics(self) -> None:
        lowest = self.min_position, -self.max_speed
        self.observation_bounds = lowest, (self.max_position, self.max_speed)
