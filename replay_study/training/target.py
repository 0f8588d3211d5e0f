"""When the target network follows the online one, and how far."""

from replay_study.config.schema import TargetConfig
from replay_study.jit import Struct, compiled
from replay_study.training.objectives import Objective

STEP, UPDATE, EPISODE, BURST = range(4)
_TRIGGERS = {"step": STEP, "update": UPDATE, "episode": EPISODE}


class TargetRule(Struct):
    """Every `period` units, move by `rate`: a hard copy has rate 1, and a soft rule period 1.

    The burst rule counts steps, but copies after each update of a step that is due.
    """

    objective: Objective
    trigger: int
    period: int
    rate: float
    refreshes: int

    def __init__(self, config: TargetConfig, objective: Objective) -> None:
        super().__init__(
            objective=objective,
            trigger=BURST if config.name == "burst" else _TRIGGERS[config.unit],
            period=config.period or 1,
            rate=config.rate or 1.0,
        )

    @compiled
    def after_update(self, step: int, updates: int) -> None:
        if self.trigger == UPDATE:
            self.refresh_if_due(updates)
        elif self.trigger == BURST:
            self.refresh_if_due(step)

    @compiled
    def after_step(self, step: int) -> None:
        if self.trigger == STEP:
            self.refresh_if_due(step)

    @compiled
    def after_episode(self, episodes: int) -> None:
        if self.trigger == EPISODE:
            self.refresh_if_due(episodes)

    @compiled
    def refresh_if_due(self, count: int) -> None:
        if count % self.period == 0:
            self.move(self.rate)
            self.refreshes += 1

    @compiled
    def move(self, rate: float) -> None:
        """The only way that the target network changes, so nothing stale is ever kept."""
        self.objective.learner.move_target(rate)
        self.objective.epoch += 1
