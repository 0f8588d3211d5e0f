"""Gymnasium's MountainCar-v0, to the bit."""

import math

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.jit import Floats, compiled
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random

LEFT_WALL, RIGHT_WALL, GOAL = -1.2, 0.6, 0.5
TOP_SPEED, ENGINE, GRAVITY = 0.07, 0.001, 0.0025


class MountainCar(Environment):
    """Push left, coast or push right, at -1 a step, until the car is over the right hill."""

    position: float
    velocity: float
    seen: Floats
    registered_limit = 200
    observation_bounds = (LEFT_WALL, -TOP_SPEED), (RIGHT_WALL, TOP_SPEED)

    def __init__(self, _config: RunConfig, random: Random) -> None:
        super().__init__(random, shape=(2,), actions=3)
        self.seen = self.observation.view(np.float32)

    @compiled
    def reset(self) -> None:
        self.place(-0.6 + 0.2 * self.random.uniform(), 0.0)

    @compiled
    def step(self, action: int) -> float:
        push = (action - 1) * ENGINE - math.cos(3 * self.position) * GRAVITY
        velocity = min(max(self.velocity + push, -TOP_SPEED), TOP_SPEED)
        position = min(max(self.position + velocity, LEFT_WALL), RIGHT_WALL)
        if position == LEFT_WALL and velocity < 0:
            velocity = 0.0
        self.place(position, velocity)
        self.terminated = position >= GOAL and velocity >= 0
        return -1.0

    @compiled
    def place(self, position: float, velocity: float) -> None:
        self.position = self.seen[0] = position
        self.velocity = self.seen[1] = velocity
