"""Play a few steps of whatever a user has put into the agent."""

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.config.validate import replace
from replay_study.messages.errors import UsageError
from replay_study.training.series import DIAGNOSTICS
from replay_study.training.sketch import own_parts
from replay_study.training.train import Training
from replay_study.usercode.blame import blame

_STEPS, _MOST_ROWS, _MOST_UNITS = 3, 256, 16


def rehearse(config: RunConfig, log: LogConfig, is_local: bool) -> None:
    """A part that raises, or gives the wrong thing, is reported at the user's own line."""
    _refuse_clashing_metrics(log)
    parts = own_parts(config) + [f"log.metrics={metric.name}" for metric in log.metrics]
    if not parts:
        return
    brief: dict[str, object] = {
        "steps": 10**6,
        "episodes": None,
        "tau": 1.0,
        "device": config.device if is_local else "cpu",  # A cluster may have what this one lacks.
        "agent.hidden": config.agent.hidden
        and tuple(min(n, _MOST_UNITS) for n in config.agent.hidden),
        "replay.start": 1,
        "replay.train_every": 1,
        "replay.capacity": _STEPS,
        "replay.batch_size": min(config.replay.batch_size, _MOST_ROWS),
        "replay.batch_growth": 1.0,
    }
    if ":" in config.replay.name:  # A user's rule may count on a buffer that has warmed up.
        brief |= {"replay.name": "uniform", "replay.kwargs": {}}
    for key, value in brief.items():
        config = replace(config, key, value)
    logs = LogConfig(diagnostics_every=log.diagnostics_every and _STEPS, metrics=log.metrics)
    with blame(", ".join(parts)), Training(config, 0, logs) as training:
        training.advance(_STEPS)


def _refuse_clashing_metrics(log: LogConfig) -> None:
    taken = {"run_id", "step", *DIAGNOSTICS}
    for metric in log.metrics:
        if metric.title in taken:
            raise UsageError(f"log.metrics={metric.name}: another column is named {metric.title}")
        taken.add(metric.title)
