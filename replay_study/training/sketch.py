"""Check a config's network, choose its learner, and size it up for the plan."""

from typing import NamedTuple

import numpy as np

from replay_study.config.schema import RunConfig
from replay_study.config.validate import needs_torch
from replay_study.jit import Floats
from replay_study.messages.errors import ContractError, UsageError
from replay_study.training.blueprint import Blueprint
from replay_study.training.environments import Environment
from replay_study.training.randomness import Random
from replay_study.usercode.blame import blame
from replay_study.usercode.generators import seeded_generators

_STARTS = 4
_NETWORK_KEYS = "conv", "hidden", "activation", "norm", "dueling", "atoms", "exploration_kwargs"
_TRACED_KEYS = (
    *("name", "network", "kwargs", "acting_mode", "init", "noisy", "blocks"),
    *("loss", "loss_kwargs", "double", "support", "munchausen"),
)
_IN_THE_GRAPH = "agent.network", "agent.loss"


class Sketch(NamedTuple):
    """What a plan needs to know of a config's network."""

    learner: str
    reason: str | None
    """Why it is not the fused one, or else why that one steps its optimizer in Python."""
    parameters: int
    units: int
    """The activations of one row."""
    stored_bytes: int
    """Of one observation."""


def sketch_key(config: RunConfig) -> str:
    """Beside the environment, all that `sketch` depends on."""
    agent, replay, optimizer = config.agent, config.replay, config.optimizer
    parts: list[object] = [getattr(agent, name) for name in _NETWORK_KEYS]
    parts += [own_parts(config), config.learner, agent.reset.layers, bool(agent.redo.period)]
    if config.is_in_pytorch:
        parts += [getattr(agent, name) for name in _TRACED_KEYS]
        parts += [replay.batch_size, config.largest_batch, replay.sequence_length, optimizer.kwargs]
    return repr(parts)


def sketch(config: RunConfig, env: Environment) -> Sketch:
    """It may reset the environment, to show a user's network real observations."""
    agent, reason, remark = config.agent, needs_torch(config), None
    starts = _starts(env) if config.is_in_pytorch else np.zeros(0, np.float32)
    parts = [part for part in own_parts(config) if part.startswith(_IN_THE_GRAPH)]
    with blame(", ".join(own_parts(config)) or "agent"), seeded_generators(0, "sketch"):
        blueprint = Blueprint(config, env, Random(0, "weights"))
        if agent.network:
            from replay_study.networks.contract import check_network

            check_network(agent, starts, env.actions)
        _refuse_missing_layers(config, blueprint, starts)
        if config.is_in_pytorch and config.learner != "torch" and not reason:
            from replay_study.training.traced.check import find_obstacles

            obstacle, in_step = find_obstacles(config, blueprint, starts)
            reason = obstacle and f"{' with '.join(parts) or 'the agent'} {obstacle}"
            remark = in_step and f"optimizer.id={config.optimizer.id} {in_step}"
        if config.learner == "fused" and reason:
            raise UsageError(f"learner=fused: {reason}, which needs learner=torch or learner=auto")
        if described := blueprint.description:
            parameters = described.parameter_count
            units = sum(layer.size for layer in (*described.body, described.head))
        else:
            shapes = [each.shape for each in blueprint.module().parameters()]
            parameters = sum(shape.numel() for shape in shapes)
            units = sum(shape[0] for shape in shapes if len(shape) > 1)
    learner = "torch" if reason or config.learner == "torch" else "fused"
    return Sketch(learner, reason or remark, parameters, units, blueprint.encoding.size)


def own_parts(config: RunConfig) -> list[str]:
    keys = "network", "loss", "exploration", "intervention"
    named = {f"agent.{key}": getattr(config.agent, key) or "" for key in keys}
    parts = [f"{key}={name}" for key, name in named.items() if ":" in name]
    if config.optimizer.id:
        parts.append(f"optimizer.id={config.optimizer.id}")
    return parts if config.device == "cpu" else [*parts, f"device={config.device}"]


def _refuse_missing_layers(config: RunConfig, blueprint: Blueprint, starts: Floats) -> None:
    agent = config.agent
    if agent.redo.period and not _has_hidden_units(blueprint, starts):
        raise UsageError("agent.redo.period: the network has no hidden units")
    if agent.reset.layers and agent.reset.layers > (count := len(blueprint.stages)):
        raise UsageError(f"agent.reset.layers={agent.reset.layers}: the network has only {count}")
    is_given = agent.init and (agent.network or agent.init != "xavier")
    if is_given and not any(stage.weights for stage in blueprint.stages):
        raise UsageError(
            f"agent.init={agent.init}: the network has no plain linear layer or convolution"
        )


def _has_hidden_units(blueprint: Blueprint, starts: Floats) -> bool:
    if blueprint.description:
        return bool(blueprint.description.body)
    import torch

    from replay_study.networks.units import watch_hidden_layers

    observations = torch.tensor(starts).view(-1, *blueprint.shape)
    try:
        return bool(watch_hidden_layers(blueprint.module().eval(), observations))
    except ContractError as tangle:
        raise UsageError(f"agent.redo.period: {tangle}") from None


def _starts(env: Environment) -> Floats:
    starts = []
    for _ in range(_STARTS):
        env.reset()
        starts.append(env.observation.astype(np.float32))
    return np.array(starts)
