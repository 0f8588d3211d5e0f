"""The contract of a replay rule. Each module here holds one, named after it."""

from abc import abstractmethod
from typing import Any

from replay_study.config.schema import RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.buffer import Buffer
from replay_study.training.choices import find_class, refuse_unknown_fields
from replay_study.training.learner import Batch
from replay_study.training.randomness import Random


class ReplayRule(Struct):
    """Chooses which transitions are replayed.

    Override methods in plain Python, or mark them `@compiled` for speed. Keyword arguments from
    `replay.kwargs` become attributes, and those annotated on the class are seen by compiled code.
    """

    buffer: Buffer
    random: Random

    def __init__(self, _config: RunConfig, buffer: Buffer, random: Random, **fields: Any) -> None:
        refuse_unknown_fields(self, fields)
        super().__init__(buffer=buffer, random=random, **fields)

    @compiled
    def added(self, slot: int) -> None:
        """A new transition has replaced what was in `slot`."""

    @compiled
    @abstractmethod
    def sample(self, batch: Batch, progress: float) -> None:
        """Fill `batch.size` slots, and weights if not 1. `progress` is the budget's used share."""

    @compiled
    def replayed(self, batch: Batch) -> None:
        """The batch has been learned from, and holds its TD errors."""


def make_replay_rule(config: RunConfig, buffer: Buffer, random: Random) -> ReplayRule:
    rule: ReplayRule = find_class(__name__, config.replay.name)(
        config, buffer, random, **config.replay.kwargs
    )
    rule.refuse_unset_fields()
    return rule
