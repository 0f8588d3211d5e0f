"""A run's network before it is trained: its description, if it has one, and its first weights."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.messages.errors import UsageError
from replay_study.networks.built_in import blank_parameters, describe
from replay_study.networks.description import Description, Parameters, Stage
from replay_study.networks.initial import draw_weights
from replay_study.training.buffer import Rows
from replay_study.training.encoding import Encoding
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random
from replay_study.usercode.generators import seeded_generators

if TYPE_CHECKING:
    from torch import Tensor, nn


class Blueprint:
    """Only a user's own network makes it import torch."""

    def __init__(self, config: RunConfig, env: Environment, random: Random) -> None:
        self.agent, self.actions, self._random = config.agent, env.actions, random
        self.encoding = Encoding(env.observation)
        is_flat = not (self.agent.network or self.agent.conv)
        self.shape = (self.encoding.count,) if is_flat else self.encoding.shape
        """Of an observation, as the network takes it."""
        self._batch_sizes = config.replay.batch_size, config.largest_batch
        self._first_seed = self._next_seed()

    @cached_property
    def _traced(self) -> Description | str:
        if not self.agent.network:
            return describe(self.agent, self.shape, self.actions)
        from replay_study.networks.tracing import trace

        with seeded_generators(0, "tracing"):
            outputs = self.actions, self.agent.atoms or 1
            return trace(self.module(), self.shape, *outputs, self._batch_sizes)

    @property
    def description(self) -> Description | None:
        return None if isinstance(self._traced, str) else self._traced

    @property
    def obstacle(self) -> str | None:
        """Why there is no description."""
        return self._traced if isinstance(self._traced, str) else None

    def require_description(self, setting: str) -> Description:
        if self.description is None:
            raise UsageError(
                f"{setting}: needs a network that can be traced, "
                f"and agent.network={self.agent.network} {self.obstacle}"
            )
        return self.description

    @cached_property
    def stages(self) -> list[Stage]:
        if self.description:
            return self.description.stages
        from replay_study.networks.watching import watch_stages

        with seeded_generators(0, "tracing"):
            return watch_stages(self.module(), self.shape)

    def draw(self) -> Parameters:
        """A newly initialised network, from the stream of weights."""
        if self.agent.network:
            from replay_study.networks.module import state_of

            parameters = state_of(self._build(self._next_seed()))
        else:
            parameters = blank_parameters(self.require_description("agent"))
        if self.agent.init is None:
            self._random.counter += 1  # The seed is spent.
            return parameters
        layers = [weights for stage in self.stages for weights in stage.weights]
        return parameters | draw_weights(self.agent.init, layers, self._uniform)

    def module(self, parameters: Parameters | None = None) -> "nn.Module":
        """A new torch module."""
        return self._build(self._first_seed, parameters)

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
