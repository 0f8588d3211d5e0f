"""Choose each config's learner, and play a few steps of whatever a user has put into the agent."""

from typing import NamedTuple

from replay_study.config.schema import LogConfig, RunConfig
from replay_study.config.validate import needs_torch, replace
from replay_study.messages.errors import UsageError
from replay_study.training.blueprint import Blueprint
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random
from replay_study.training.series import DIAGNOSTICS
from replay_study.training.train import Training
from replay_study.usercode.blame import blame
from replay_study.usercode.generators import seeded_generators

_STEPS, _MOST_ROWS, _MOST_UNITS = 3, 256, 16
_NETWORK_KEYS = "conv", "hidden", "activation", "norm", "dueling", "network", "kwargs", "atoms"


class Sketch(NamedTuple):
    """What a plan needs to know of a config's network."""

    learner: str
    reason: str | None
    """Why it is not the fused one."""
    parameters: int
    units: int
    """The activations of one row."""
    stored_bytes: int
    """Of one observation."""


def sketch_key(config: RunConfig) -> str:
    """Beside the environment, all that `sketch` and `rehearse` depend on."""
    agent, optimizer = config.agent, config.optimizer
    network = [getattr(agent, name) for name in _NETWORK_KEYS]
    own = agent.loss_kwargs, agent.exploration_kwargs, optimizer.kwargs, _own_parts(config)
    sizes = agent.network and (config.replay.batch_size, config.largest_batch, agent.init)
    return repr([network, own, sizes, config.learner, agent.reset.layers, bool(agent.redo.period)])


def sketch(config: RunConfig, env: Environment) -> Sketch:
    agent, reason = config.agent, needs_torch(config)
    with blame(f"agent.network={agent.network}"), seeded_generators(0, "sketch"):
        blueprint = Blueprint(config, env, Random(0, "weights"))
        if config.learner != "torch" and (obstacle := _obstacle(config, blueprint)):
            reason = f"agent.network={agent.network} {obstacle}"
        if config.learner == "fused" and reason:
            raise UsageError(f"learner=fused: {reason}, which needs learner=torch or learner=auto")
        _refuse_missing_layers(config, blueprint)
        if described := blueprint.description:
            parameters = described.parameter_count
            units = sum(layer.size for layer in (*described.body, described.head))
        else:
            parameters = sum(each.numel() for each in blueprint.module().parameters())
            units = sum(weights.shape[0] for stage in blueprint.stages for weights in stage.weights)
    learner = "torch" if reason or config.learner == "torch" else "fused"
    return Sketch(learner, reason, parameters, units, blueprint.encoding.size)


def rehearse(config: RunConfig, log: LogConfig, is_local: bool) -> None:
    """A part that raises, or gives the wrong thing, is reported at the user's own line."""
    _refuse_clashing_metrics(log)
    parts = _own_parts(config) + [f"log.metrics={metric.name}" for metric in log.metrics]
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


def _own_parts(config: RunConfig) -> list[str]:
    agent = config.agent
    named = {"agent.network": agent.network, "agent.loss": agent.loss}
    named["agent.exploration"] = agent.exploration
    parts = [f"{key}={name}" for key, name in named.items() if name and ":" in name]
    parts += [f"optimizer.id={config.optimizer.id}"] * bool(config.optimizer.id)
    return parts + [f"device={config.device}"] * (config.device != "cpu")


def _obstacle(config: RunConfig, blueprint: Blueprint) -> str | None:
    if blueprint.obstacle or not config.agent.network:
        return blueprint.obstacle
    from replay_study.training.fused.check import agrees_with_module

    agrees = agrees_with_module(blueprint, config.agent.has_own_loss)
    return None if agrees else "gives other outputs or gradients than its layers do"


def _refuse_missing_layers(config: RunConfig, blueprint: Blueprint) -> None:
    agent = config.agent
    if agent.redo.period:
        described = blueprint.require_description("agent.redo.period")
        if not any(layer.activation for layer in described.body):
            raise UsageError("agent.redo.period: the network has no hidden units")
    if agent.reset.layers and agent.reset.layers > (count := len(blueprint.stages)):
        raise UsageError(f"agent.reset.layers={agent.reset.layers}: the network has only {count}")
    if agent.init and not any(stage.weights for stage in blueprint.stages):
        raise UsageError(f"agent.init={agent.init}: the network has no linear layer or convolution")


def _refuse_clashing_metrics(log: LogConfig) -> None:
    taken = {"run_id", "step", *DIAGNOSTICS}
    for metric in log.metrics:
        if metric.title in taken:
            raise UsageError(f"log.metrics={metric.name}: another column is named {metric.title}")
        taken.add(metric.title)
