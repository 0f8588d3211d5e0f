"""Recognise a user's module that is a plain built-in network, so that the tuned layers run it."""

from collections.abc import Iterator, Mapping

from torch import nn

from replay_study.config.schema import AgentConfig, RunConfig
from replay_study.graph.node import Node, given
from replay_study.graph.operations import rewrite
from replay_study.messages.errors import UsageError
from replay_study.networks.built_in import describe
from replay_study.networks.description import Description
from replay_study.networks.roles import Networks, loss_of
from replay_study.networks.sequential import build_sequential
from replay_study.training.blueprint import Blueprint
from replay_study.training.traced.traces import Tracer
from replay_study.usercode.generators import seeded_generators


def describe_if_plain(config: RunConfig, blueprint: Blueprint) -> Description | None:
    """Its parameters suggest a network. That is taken only if it has the very same graphs."""
    built_in = config.agent.model_copy(update={"network": None})
    if config.model_copy(update={"agent": built_in}).is_in_pytorch:
        return None
    module = blueprint.module()
    shapes = [(name, tuple(it.shape)) for name, it in module.state_dict().items()]
    own_graphs = None
    for agent, described in _suggestions(built_in, blueprint):
        in_use = [name for stage in blueprint.stages for name in stage.names]
        names = dict(
            zip((it for stage in described.stages for it in stage.names), in_use, strict=False)
        )
        if sorted((names.get(name, ""), shape) for name, shape in described.shapes()) != sorted(
            shapes
        ):
            return None
        own_graphs = own_graphs or _graphs(config, blueprint, module, {})
        with seeded_generators(0, "tracing"):
            twin = build_sequential(agent, blueprint.shape, blueprint.actions)
        if not agent.conv:
            twin.register_forward_pre_hook(lambda _, inputs: inputs[0].reshape(len(inputs[0]), -1))
        if _graphs(config, blueprint, twin, names) == own_graphs:
            return describe(agent, blueprint.shape, blueprint.actions, names.__getitem__)
    return None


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
        try:
            yield suggested, describe(suggested, blueprint.shape, blueprint.actions)
        except UsageError:
            return


def _graphs(
    config: RunConfig, blueprint: Blueprint, module: nn.Module, names: Mapping[str, str]
) -> list[object]:
    """Of all that a run would do with the module, with its parameters under these names."""

    def rename(node: Node, _sources: list[Node]) -> Node | None:
        role, _, name = (
            node.detail.partition(" ") if node.op in ("input", "parameter") else ("",) * 3
        )
        return (
            given(f"{role} {names[name]}", node.shape, node.is_learned) if name in names else None
        )

    tracer = Tracer(
        Networks(module, config, blueprint.actions), loss_of(config.agent), blueprint.shape
    )
    sizes = sorted({config.replay.batch_size, config.largest_batch})
    traces = [tracer.resetting(), tracer.acting(), *map(tracer.learning, sizes)]
    return [(rewrite([*it.results.values()], rename), it.writes) for it in traces]
