"""What a run's budget is too short for."""

import math
from collections.abc import Iterator

from replay_study.config.schema import LogConfig, RunConfig


def never_due(config: RunConfig, log: LogConfig) -> Iterator[str]:
    """A clause for each thing that a config asks for, and that comes only after its budget."""
    steps, replay = config.most_steps, config.replay
    trained_steps = steps - steps % replay.train_every - (replay.start or 0)
    updates = math.floor(config.tau * trained_steps + 1e-9)
    if steps <= (replay.start or 0):
        yield "no update will be made within the budget, since replay.start is not below it"
    elif updates < 1:
        yield "no update will be made within the budget, at this tau and replay.train_every"
    agent, target = config.agent, config.target
    periods = {
        "agent.reset.period": (agent.reset.period, agent.reset.unit),
        "agent.redo.period": (agent.redo.period, agent.redo.unit),
        "agent.intervention_period": (agent.intervention_period, agent.intervention_unit),
        "target.period": (target.period if updates > 0 else None, target.unit),
        "log.diagnostics_every": (log.diagnostics_every, "step"),
        "log.evaluate_every": (log.evaluate_every, "step"),
    }
    most = {"step": steps, "update": updates, "episode": config.episodes or steps}
    for key, (period, unit) in periods.items():
        if period and period > most[unit]:
            yield f"{key} never comes due, since it is longer than the budget"
