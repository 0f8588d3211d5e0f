"""Your own replay rule: sample from the newest transitions only."""

from replay_study.jit import compiled
from replay_study.training.learner import Batch
from replay_study.training.replay import ReplayRule


class Recent(ReplayRule):
    window: int = 1000

    @compiled
    def sample(self, batch: Batch, progress: float) -> None:
        for row in range(batch.size):
            age = self.random.below(min(self.window, self.buffer.filled))
            batch.slots[row] = (self.buffer.newest - age) % self.buffer.capacity
