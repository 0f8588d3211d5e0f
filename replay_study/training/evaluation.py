"""Greedy evaluation, on a copy of the environment and with random streams of its own."""

from replay_study.config.schema import RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.environments import Environment, checked_reset, checked_step
from replay_study.training.environments.lifetime import Understudy
from replay_study.training.learner import Learner
from replay_study.training.policy import Greedy


class Evaluation(Struct):
    env: Environment
    greedy: Greedy
    episode_cap: int

    def __init__(self, config: RunConfig, seed: int, learner: Learner) -> None:
        self._understudy = Understudy(config, seed)
        env = self._understudy.env
        super().__init__(
            env=env, greedy=Greedy(learner, env), episode_cap=config.env.max_episode_steps
        )

    def mean_return(self, trained_on: Environment, episodes: int, diverged: bool) -> float:
        """Over the same start states every time."""
        self.greedy.diverged = diverged
        with self._understudy.playing(trained_on):
            return sum(self.play() for _ in range(episodes)) / episodes

    def close(self) -> None:
        self._understudy.close()

    @compiled
    def play(self) -> float:
        checked_reset(self.env)
        total = 0.0
        for _ in range(self.episode_cap):
            total += checked_step(self.env, self.greedy.action())
            if self.env.terminated or self.env.truncated:
                break
        return total
