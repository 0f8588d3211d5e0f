"""A run's network before it is trained: its description, if it has one, and its first weights."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.networks.built_in import blank_parameters, describe
from replay_study.networks.description import Parameters, Stage
from replay_study.networks.initial import draw_weights
from replay_study.training.buffer import Rows
from replay_study.training.encoding import Encoding
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random
from replay_study.usercode.generators import seeded_generators

if TYPE_CHECKING:
    from torch import Tensor, nn


class Blueprint:
    """It imports no torch for a plain network."""

    def __init__(self, config: RunConfig, env: Environment, random: Random) -> None:
        self.agent, self.actions, self._random = config.agent, env.actions, random
        self.encoding = Encoding(env.observation)
        is_flat = not (self.agent.network or self.agent.conv)
        self.shape = (self.encoding.count,) if is_flat else self.encoding.shape
        """Of an observation, as the network takes it."""
        self.first_seed = self._next_seed()
        is_plain = self.agent.has_plain_network
        self.description = describe(self.agent, self.shape, self.actions) if is_plain else None

    @cached_property
    def stages(self) -> list[Stage]:
        if self.description:
            return self.description.stages
        from replay_study.networks.watching import watch_stages

        with seeded_generators(0, "tracing"):
            return watch_stages(self.module(), self.shape)

    def draw(self) -> Parameters:
        """A newly initialised network, from the stream of weights."""
        if self.description and not self.agent.network:
            parameters = blank_parameters(self.description)
        else:
            from replay_study.networks.module import state_of

            parameters = state_of(self._build(self._next_seed()))
        layers = (
            [weights for stage in self.stages for weights in stage.weights]
            if self.agent.init
            else []
        )
        if not layers:
            self._random.counter += 1  # The seed is spent.
        return parameters | draw_weights(str(self.agent.init), layers, self._uniform)

    def module(self, parameters: Parameters | None = None) -> "nn.Module":
        """A new torch module."""
        return self._build(self.first_seed, parameters)

    def observations(self, rows: Rows) -> "Tensor":
        """As the network takes them."""
        import torch

        batch = self.encoding.read(rows.observations, rows.slots[: rows.size])
        return torch.from_numpy(batch.reshape(-1, *self.shape))

    def _build(self, seed: int, parameters: Parameters | None = None) -> "nn.Module":
        from replay_study.networks.module import build_module
        from replay_study.networks.seeding import seeded_construction

        with seeded_construction(seed):
            return build_module(self.agent, self.shape, self.actions, parameters)

    def _next_seed(self) -> int:
        """It takes nothing from the stream, so `agent.init` gives any module the same weights."""
        seed = self._random.below(2**31)
        self._random.counter -= 1
        return seed

    def _uniform(self, shape: tuple[int, ...]) -> Any:
        draws = np.empty(shape)
        self._random.fill_uniform(draws, draws.size)
        return draws
