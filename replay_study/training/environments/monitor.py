"""The score of an episode: the sum of the environment's own rewards."""

from typing import Any, cast

from replay_study.config.schema import RunConfig
from replay_study.jit import Struct, compiled
from replay_study.training.environments import Environment, checked_reset


class Monitor(Struct):
    """Starts episodes and scores them. Without wrappers, the agent's reward is the score's."""

    env: Environment
    needs_reset: bool = True
    score: float

    @compiled
    def reset(self) -> None:
        checked_reset(self.env)
        self.needs_reset, self.score = False, 0.0

    @compiled
    def count(self, reward: float, is_last: bool, is_cut: bool) -> bool:
        """Count a step of the agent's, and say whether the episode in `score` has ended.

        `is_last` is the end of an episode as the agent sees it, and `is_cut` is the episode cap.
        """
        self.score += reward
        self.needs_reset = is_last
        return is_last


def make_monitor(config: RunConfig, env: Environment) -> Monitor:
    if not config.env.wrappers:
        return Monitor(env=env)
    from replay_study.training.environments.own_reward import MonitorUnderWrappers

    return MonitorUnderWrappers(cast(Any, env))
