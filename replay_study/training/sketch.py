"""Check a config's network, choose its learner, and size it up for the plan."""

from typing import NamedTuple

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.config.validate import needs_torch
from replay_study.jit import Floats
from replay_study.messages.errors import UsageError
from replay_study.training.blueprint import Blueprint
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random
from replay_study.usercode.blame import blame
from replay_study.usercode.generators import seeded_generators

_STARTS = 4
_NETWORK_KEYS = (
    "conv",
    "hidden",
    "activation",
    "norm",
    "dueling",
    "network",
    "kwargs",
    "atoms",
    "acting_mode",
    "name",
)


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
    """Beside the environment, all that `sketch` depends on."""
    agent, optimizer = config.agent, config.optimizer
    network = [getattr(agent, name) for name in _NETWORK_KEYS]
    own = (
        agent.loss_kwargs,
        agent.exploration_kwargs,
        optimizer.kwargs,
        own_parts(config),
        bool(optimizer.weight_decay),
    )
    sizes = agent.network and (config.replay.batch_size, config.largest_batch, agent.init)
    return repr([network, own, sizes, config.learner, agent.reset.layers, bool(agent.redo.period)])


def sketch(config: RunConfig, env: Environment) -> Sketch:
    """It may reset the environment, to show a user's network real observations."""
    agent, reason = config.agent, needs_torch(config)
    if config.optimizer.weight_decay and config.optimizer.kwargs.get("weight_decay"):
        raise UsageError("optimizer.weight_decay: optimizer.kwargs.weight_decay would add to it")
    starts = _starts(env) if agent.network else None
    with blame(f"agent.network={agent.network}"), seeded_generators(0, "sketch"):
        blueprint = Blueprint(config, env, Random(0, "weights"))
        if starts is not None:
            from replay_study.networks.contract import check_network

            check_network(agent, starts, env.actions)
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


def own_parts(config: RunConfig) -> list[str]:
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


def _starts(env: Environment) -> Floats:
    starts = []
    for _ in range(_STARTS):
        env.reset()
        starts.append(env.observation.astype(np.float32))
    return np.array(starts)
