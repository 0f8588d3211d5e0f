"""Recognise a user's module that is a plain built-in network, so that the tuned layers run it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from torch import nn

from replay_study.config.schema import AgentConfig, RunConfig
from replay_study.graph.node import Node, given
from replay_study.graph.operations import rewrite
from replay_study.messages.errors import UsageError
from replay_study.networks.built_in import describe
from replay_study.networks.description import Description, Stage
from replay_study.networks.sequential import build_sequential
from replay_study.training.blueprint import Blueprint
from replay_study.training.traced.traces import ROLES, Tracer
from replay_study.usercode.generators import seeded_generators


def describe_if_plain(config: RunConfig, blueprint: Blueprint) -> Description | None:
    """Its parameters suggest a network. That is taken only if it has the very same graphs."""
    built_in = config.agent.model_copy(update={"network": None})
    if config.model_copy(update={"agent": built_in}).is_in_pytorch:
        return None
    module, task = blueprint.module(), (blueprint.shape, blueprint.actions)
    shapes = {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
    for agent, described in _suggestions(built_in, blueprint):
        names = dict(zip(_names(described.stages), _names(blueprint.stages), strict=False))
        if {names.get(name): shape for name, shape in described.shapes()} != shapes:
            return None
        with seeded_generators(0, "tracing"):
            twin = build_sequential(agent, *task)
        if not agent.conv:
            twin.register_forward_pre_hook(lambda _, inputs: inputs[0].reshape(len(inputs[0]), -1))
        if _graphs(config, blueprint, twin, names) == _graphs(config, blueprint, module, {}):
            return describe(agent, *task, names.__getitem__)
    return None


def _names(stages: list[Stage]) -> list[str]:
    return [name for stage in stages for name in stage.names]


def _suggestions(
    agent: AgentConfig, blueprint: Blueprint
) -> Iterator[tuple[AgentConfig, Description]]:
    stages = blueprint.stages
    shapes = [weights.shape for stage in stages[:-1] for weights in stage.weights]
    layers = {
        "conv": tuple((shape[0], shape[2]) for shape in shapes if len(shape) == 4),
        "hidden": tuple(shape[0] for shape in shapes if len(shape) == 2),
        "norm": "layer" if stages and len(stages[0].names) > 2 else None,
    }
    for activation in ("relu", "tanh"):
        suggested = agent.model_copy(update=layers | {"activation": activation})
        with suppress(UsageError):  # Its convolutions may not fit without their padding.
            yield suggested, describe(suggested, blueprint.shape, blueprint.actions)


def _graphs(
    config: RunConfig, blueprint: Blueprint, module: nn.Module, names: Mapping[str, str]
) -> list[Node]:
    """Of all that a run would do with the module, with its parameters under these names."""
    renamed = {f"{role} {old}": f"{role} {new}" for role in ROLES for old, new in names.items()}

    def rename(node: Node, _sources: list[Node]) -> Node | None:
        name = renamed.get(node.detail)
        return given(name, node.shape, node.is_learned) if name else None

    traces = Tracer(config, blueprint, module).everything()
    return rewrite([node for trace in traces for node in trace.outputs], rename)
