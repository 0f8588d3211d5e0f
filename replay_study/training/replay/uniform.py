"""Uniform replay."""

from replay_study.jit import compiled
from replay_study.training.learner import Batch
from replay_study.training.replay import ReplayRule


class Uniform(ReplayRule):
    """Every stored transition is equally likely, with replacement."""

    @compiled
    def sample(self, batch: Batch, progress: float) -> None:
        self.random.fill_below(batch.slots, batch.size, self.buffer.filled)
