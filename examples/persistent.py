"""Your own exploration rule: a random action is kept up for several steps."""

from replay_study.training.exploration import Exploration


class Persistent(Exploration):
    chance: float = 0.02
    longest: int = 50
    held: int
    until: int

    def choose(self, step: int) -> int:
        if step >= self.until and self.random.uniform() < self.chance:
            self.held = self.random.below(self.actions)
            self.until = step + 1 + self.random.below(self.longest)
        return self.held if step < self.until else self.best
