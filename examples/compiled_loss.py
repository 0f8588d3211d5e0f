"""Your own loss at full speed: squared error that may bootstrap from a lower estimate."""

from replay_study.jit import compiled
from replay_study.training.objectives import CompiledLoss, Transition


class Cautious(CompiledLoss):
    caution: float

    @compiled
    def loss(self, row: Transition) -> float:
        following = self.highest(row.next_target_q())
        target = row.reward + row.discount * (following - self.caution * abs(following))
        error = row.q[row.action] - target
        row.slopes[row.action] = 2 * error
        return error**2
