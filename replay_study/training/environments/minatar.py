"""The games of the `minatar` package, with the minimal actions of its `-v1` ids."""

import copyreg
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium import spaces

from replay_study.config.schema import RunConfig
from replay_study.messages.errors import UsageError
from replay_study.training.environments.gymnasium import Adapter
from replay_study.training.randomness import Random


class MinAtar(Adapter):
    registered_limit = 10_000
    """Only Freeway ends by itself, after 2,500 steps, and one can idle in Seaquest for ever."""

    def __init__(self, config: RunConfig, random: Random) -> None:
        options: dict[str, Any] = config.env.kwargs
        super().__init__(config, random, Game(config.env.name.removeprefix("minatar_"), **options))

    def modules(self) -> list[str]:
        return [*super().modules(), "minatar"]


class Game(gymnasium.Env[Any, Any]):
    """Plays as the package's own adapter does, but a reset forgets the action that could stick."""

    def __init__(
        self, name: str, sticky_action_prob: float = 0.1, difficulty_ramping: bool = True
    ) -> None:
        if not 0 <= sticky_action_prob <= 1:
            raise UsageError(f"env.kwargs.sticky_action_prob={sticky_action_prob}: not in [0, 1]")
        self.game = _rules(name)(ramping=difficulty_ramping)
        self.moves, self.stickiness = self.game.minimal_action_set(), sticky_action_prob
        self.action_space = spaces.Discrete(len(self.moves))
        self.observation_space = spaces.Box(0, 1, self.game.state_shape(), bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.game.random.seed(seed)
        self.move = 0
        self.game.reset()
        return self.game.state(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game = self.game
        if game.random.random_sample() >= self.stickiness:
            self.move = self.moves[action]
        reward, is_over = game.act(self.move)
        return game.state(), reward, is_over, False, {}


@cache
def _rules(name: str) -> Any:
    """Loads the game's file alone: the package's `__init__` imports Matplotlib and seaborn."""
    package = find_spec("minatar")
    if package is None:
        raise UsageError(f"env=minatar_{name}: needs `pip install 'replay-study[minatar]'`")
    file = Path(str(package.origin)).parent / "environments" / f"{name}.py"
    spec: Any = spec_from_file_location(name, file)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    copyreg.pickle(module.Env, lambda game: (_blank_game, (name,), vars(game)))
    return module.Env


def _blank_game(name: str) -> Any:
    return object.__new__(_rules(name))
