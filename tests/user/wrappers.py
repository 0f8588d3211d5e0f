"""Wrappers that change what an agent is paid, and where its episodes seem to end."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Stairs(gymnasium.Env):
    """Its steps pay 1, 2, 3 and so on. A whole episode has six, and so scores 21."""

    observation_space, action_space = spaces.Box(0, 6, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.height += 1
        return np.float32([self.height]), self.height, self.height == 6, False, {}


class Film(Stairs):
    """Each pixel tells its own place, and the step that showed it."""

    def __init__(self, shape):
        self.observation_space = spaces.Box(0, 10_000, tuple(shape))

    def frame(self, step):
        shape = self.observation_space.shape
        return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + 1000 * step

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.frame(0), {}

    def step(self, action):
        _, *rest = super().step(action)
        return self.frame(self.height), *rest


def stacked_film(shape, frames):
    return gymnasium.wrappers.FrameStackObservation(Film(shape), frames)


def paid_double():
    return doubled(Stairs())


gymnasium.register("Stairs-v0", Stairs, max_episode_steps=50)
gymnasium.register("Film-v0", Film, max_episode_steps=50)
gymnasium.register("StackedFilm-v0", stacked_film, max_episode_steps=50)
gymnasium.register("PaidDouble-v0", paid_double, max_episode_steps=50)


def doubled(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)


def cut_at_four(env):
    return gymnasium.wrappers.TimeLimit(env, 4)


def replaced(env):
    return Stairs()


def reshaped(env, axes=None, crop=0):
    def change(seen):
        return np.transpose(seen, axes)[..., crop:] if axes else seen[..., crop:]

    space = spaces.Box(0, 10_000, change(env.observation_space.low).shape)
    return gymnasium.wrappers.TransformObservation(env, change, space)


class Skip(gymnasium.Wrapper):
    """Repeats an action, and pays only the last reward."""

    def __init__(self, env, frames=4, stops=True):
        super().__init__(env)
        self.frames, self.stops = frames, stops

    def step(self, action):
        for _ in range(self.frames):
            answer = self.env.step(action)
            if self.stops and (answer[2] or answer[3]):
                break
        return answer


class HeadStart(gymnasium.Wrapper):
    """Takes a step of its own in each reset."""

    def reset(self, **options):
        self.env.reset(**options)
        return self.env.step(0)[0], {}


class Lives(gymnasium.Wrapper):
    """Ends the agent's episode at every second step, and resets only when the game is over."""

    is_over = True

    def reset(self, **options):
        if self.is_over:
            self.seen, self.is_over = self.env.reset(**options)[0], False
        return self.seen, {}

    def step(self, action):
        self.seen, reward, terminated, truncated, info = self.env.step(action)
        self.is_over = terminated or truncated
        is_lost = self.get_wrapper_attr("_elapsed_steps") % 2 == 0
        return self.seen, reward, terminated or is_lost, truncated, info


class Endless(gymnasium.Wrapper):
    """Hides each end from the agent, and resets at once or in place of the next step."""

    def __init__(self, env, is_late=False):
        super().__init__(env)
        self.is_late, self.is_due = is_late, False

    def reset(self, **options):
        self.is_due = False
        return self.env.reset(**options)

    def step(self, action):
        if self.is_due:
            return self.reset()[0], 0, False, False, {}
        seen, reward, terminated, truncated, info = self.env.step(action)
        self.is_due = terminated or truncated
        if self.is_due and not self.is_late:
            seen = self.reset()[0]
        return seen, reward, False, False, info


def with_physics(env, **attributes):
    for name, value in attributes.items():
        setattr(env.unwrapped, name, value)
    return env
