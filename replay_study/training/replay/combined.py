"""Combined replay."""

from replay_study.jit import compiled
from replay_study.training.learner import Batch
from replay_study.training.replay import ReplayRule


class Combined(ReplayRule):
    """The newest transition, and a uniform sample for the rest of the batch."""

    @compiled
    def sample(self, batch: Batch, progress: float) -> None:
        self.random.fill_below(batch.slots, batch.size - 1, self.buffer.filled)
        batch.slots[batch.size - 1] = self.buffer.newest
