"""Greedy evaluation, with an environment and a random stream of its own."""

from replay_study.config.schema import RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.environments import Environment, make_environment
from replay_study.training.learner import Learner
from replay_study.training.policy import Greedy
from replay_study.training.randomness import Random


class Evaluation(Struct):
    env: Environment
    greedy: Greedy
    episode_cap: int

    def __init__(self, config: RunConfig, seed: int, learner: Learner) -> None:
        env = make_environment(config, Random(seed, "evaluation"))
        super().__init__(
            env=env, greedy=Greedy(learner, env), episode_cap=config.env.max_episode_steps
        )
        self._first_draw = env.random.counter

    def mean_return(self, episodes: int, diverged: bool) -> float:
        """Over the same start states every time."""
        self.env.random.counter = self._first_draw
        self.greedy.diverged = diverged
        return sum(self.play() for _ in range(episodes)) / episodes

    @compiled
    def play(self) -> float:
        self.env.reset()
        total = 0.0
        for _ in range(self.episode_cap):
            total += self.env.step(self.greedy.action())
            if self.env.terminated or self.env.truncated:
                break
        return total
