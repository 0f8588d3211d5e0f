"""Any Gymnasium environment with discrete actions, stepped in Python by the compiled loop."""

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from replay_study.config.schema import EnvConfig, RunConfig
from replay_study.messages.errors import ContractError
from replay_study.messages.wording import glimpse
from replay_study.training.environments import Environment
from replay_study.training.environments.frames import as_stack, count_time_axes, image_shape
from replay_study.training.environments.observations import layout, make_writer
from replay_study.training.environments.own_reward import NEW_TASK_ADVICE, Tally, as_number
from replay_study.training.environments.snapshots import load_layers, save_layers
from replay_study.training.randomness import Random
from replay_study.usercode.sources import import_object

Env = gymnasium.Env[Any, Any]


class Adapter(Environment):
    """Puts `env.wrappers` on a Gymnasium environment, and shows it to the loop."""

    def __init__(self, config: RunConfig, random: Random, env: Env) -> None:
        if config.env.wrappers:
            env = _wrapped(env, config.env)
        self.env, self.layers = env, _layers(env)
        _seed_stragglers(self.layers, random.counter % 2**31)

        space, moves = env.observation_space, env.action_space
        if not isinstance(moves, spaces.Discrete):
            raise ContractError(f"DQN needs Discrete actions, not {moves}")
        shape, dtype = layout(space)
        time_axes = count_time_axes(self.layers) if config.agent.conv else 0
        stored_shape = image_shape(shape, time_axes) if time_axes else shape
        super().__init__(random, stored_shape, int(moves.n), dtype)
        self._first_action = int(moves.start)
        shown = as_stack(self.observation, shape, time_axes) if time_axes else self.observation
        self._write = make_writer(space, shown)

    def reset(self) -> None:
        answer = self.env.reset(seed=self.episode_seed())
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise ContractError(f"reset returns {glimpse(answer)}, not (observation, info)")
        self._write(answer[0])
        self.terminated = self.truncated = False

    def step(self, action: int) -> float:
        answer = self.env.step(action + self._first_action)
        try:
            seen, reward, terminated, truncated, _ = answer
            if terminated or truncated:
                self.terminated, self.truncated = terminated, truncated
        except (TypeError, ValueError):
            raise ContractError(
                f"step returns {glimpse(answer)}, "
                "not (observation, reward, terminated, truncated, info)"
            ) from None
        self._write(seen)
        return as_number(reward)

    def snapshot(self) -> Any:
        """What cannot be pickled is left out, so only a reset is sure to follow on from it."""
        return super().snapshot(), save_layers(self.layers)

    def restore(self, snapshot: Any) -> None:
        super().restore(snapshot[0])
        load_layers(self.layers, snapshot[1])

    def freeze_statistics(self) -> None:
        for layer in self.layers:
            if hasattr(layer, "update_running_mean"):
                layer.update_running_mean = False

    def modules(self) -> list[str]:
        return [cls.__module__ for layer in self.layers for cls in type(layer).__mro__]

    def close(self) -> None:
        self.env.close()

    def episode_seed(self) -> int:
        """One for each, so that an episode's start does not depend on what earlier ones drew."""
        return self.random.below(2**31)


class Gymnasium(Adapter):
    def __init__(self, config: RunConfig, random: Random) -> None:
        options: dict[str, Any] = {"disable_env_checker": True, **copy.deepcopy(config.env.kwargs)}
        env = gymnasium.make(
            str(config.env.id), max_episode_steps=config.env.max_episode_steps, **options
        )
        self.registered_limit = env.spec.max_episode_steps if env.spec else None
        super().__init__(config, random, env)


def _wrapped(env: Env, config: EnvConfig) -> Env:
    if env.spec is None and config.max_episode_steps:
        env = gymnasium.wrappers.TimeLimit(env, config.max_episode_steps)  # As `make` does.
    env = tally = Tally(env)
    for wrapper in config.wrappers:
        env = import_object(wrapper.name)(env, **copy.deepcopy(wrapper.kwargs))
        if not isinstance(env, gymnasium.Env):
            raise ContractError(f"{wrapper.name} gives {glimpse(env)}, not an environment")
        if tally not in _layers(env):
            raise ContractError(
                f"{wrapper.name} should give a gymnasium.Wrapper of the environment that it is "
                f"given; {NEW_TASK_ADVICE}"
            )
    return env


def _layers(env: Env) -> list[Env]:
    """From the outermost wrapper in."""
    return [env, *_layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def _seed_stragglers(layers: list[Env], seed: int) -> None:
    """`reset(seed=...)` does not reach the spaces, nor an environment that forgets `super()`."""
    inner, seeds = layers[-1], np.random.default_rng(seed)
    for name in ("observation_space", "action_space"):
        if name not in vars(inner):  # A class's space would be shared with evaluation.
            vars(inner)[name] = copy.deepcopy(getattr(inner, name))
        for layer in layers:
            getattr(layer, name).seed(int(seeds.integers(2**31)))
    if inner._np_random is None:
        inner.np_random = seeds
