"""The description of a user's module, or the reason that it has none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from replay_study.networks.description import Description, Head, Layer, Linear, Mixing, Part, Scale
from replay_study.networks.modes import noise_sources
from replay_study.networks.recording import Node, Recorder, UntraceableError, Value
from replay_study.networks.state import python_draws, python_state

_MOST_ROWS = 1024


def trace(
    module: nn.Module, shape: tuple[int, ...], actions: int, atoms: int, batch_sizes: Sequence[int]
) -> Description | str:
    """It must be one network in every mode, and at each size of batch that a run will use."""
    try:
        _refuse_hidden_behaviour(module)
        state, draws = python_state(module.train()), python_draws()
        settings = [(2, True, True), (1, False, False), (3, False, False)]
        settings += [(min(rows, _MOST_ROWS), True, True) for rows in sorted({*batch_sizes})]
        found = set()
        for rows, is_training, has_grad in settings:
            with torch.set_grad_enabled(has_grad):
                found.add(_describe(module.train(is_training), rows, shape, actions, atoms))
        if python_draws() != draws:
            return "draws random numbers outside torch"
        if python_state(module.train()) != state:
            return "changes Python state as it runs"
    except UntraceableError as obstacle:
        return str(obstacle)
    return found.pop() if len(found) == 1 else "changes with its mode or the size of the batch"


def _describe(
    module: nn.Module, rows: int, shape: tuple[int, ...], actions: int, atoms: int
) -> Description:
    observations = torch.randn(rows, *shape, generator=torch.Generator().manual_seed(rows))
    with (recorder := Recorder(module, observations)):
        try:
            outputs = module(observations)
        except Exception as error:  # The torch learner reports a module that is simply broken.
            raise UntraceableError(recorder.obstacle or f"raises {error!r}") from None
    if recorder.obstacle:
        raise UntraceableError(recorder.obstacle)
    shapes = [(rows, actions * atoms), *[(rows, actions, atoms)] * (atoms > 1)]
    if not (isinstance(outputs, Tensor) and outputs.shape in shapes):
        raise UntraceableError("does not return an output for each action")
    last = recorder.value_of(outputs, "its result")
    if any(isinstance(step, str) for step in last.steps) or any(
        node.probe is None for node in last.nodes
    ):
        raise UntraceableError("does not end in a linear layer")

    nodes = sorted(last.nodes, key=lambda node: -node.size)
    body, parts = _layers_under(nodes)
    head = _head(parts, [node.probe for node in nodes], outputs, actions, atoms)
    description = Description(shape, tuple(body), head)
    if spare := dict(module.named_parameters()).keys() - dict(description.shapes()).keys():
        raise UntraceableError(f"holds {min(spare)}, which does not lead to its result")
    if spare := module.state_dict().keys() - dict(description.shapes()).keys():
        raise UntraceableError(f"holds {min(spare)}, which is a buffer or a second name")
    return description


def _layers_under(nodes: Sequence[Node]) -> tuple[list[Layer], list[Part]]:
    """The layers below these, which stand side by side, and their parts if they are linear."""
    values: list[Value] = [node.below for node in nodes if node.below]
    sources = list(dict.fromkeys(value.nodes[0] for value in values))
    are_linear = all(isinstance(source.layer, Linear) for source in sources)
    if len({value.steps for value in values}) > 1 or (len(sources) > 1 and not are_linear):
        raise UntraceableError("has streams that are not built alike")

    layers: list[Layer] = []
    size = sum(source.size for source in sources)
    if top := sources[0].layer:
        layers, below = _layers_under(sources)
        layers.append(Linear(units=size, parts=tuple(below)) if are_linear else top)
    for step in values[0].steps:
        if not (isinstance(step, str) and layers and layers[-1].activation is None):
            units, positions = (layers[-1].units, layers[-1].positions) if layers else (size, 1)
            factor = 1.0 if isinstance(step, str) else step
            layers.append(Scale(units=units, positions=positions, factor=factor))
        if isinstance(step, str):
            layers[-1] = replace(layers[-1], activation=step)  # type: ignore[arg-type]

    parts = []
    for node, value in zip(nodes, values, strict=True):
        if isinstance(node.layer, Linear):
            weights, rows, columns = node.layer.parts[0]
            row, column = _start(node, nodes), _start(value.nodes[0], sources)
            rows, columns = tuple(row + i for i in rows), tuple(column + i for i in columns)
            parts.append(Part(weights, rows, columns))
    return layers, parts


def _start(node: Node, side_by_side: Sequence[Node]) -> int:
    return sum(other.size for other in side_by_side[: side_by_side.index(node)])


def _head(parts: list[Part], probes: list[Any], outputs: Tensor, actions: int, atoms: int) -> Head:
    """What follows the last linear layers is linear too, so a few gradients show what it is."""
    units = sum(len(part.rows) for part in parts)
    slopes = np.random.default_rng(0).normal(size=(4, *outputs.shape)).astype(np.float32)
    found = []
    for own in slopes:
        each = torch.autograd.grad(
            outputs, probes, torch.from_numpy(own), retain_graph=True, materialize_grads=True
        )
        found.append(torch.cat(each, 1).numpy())
    given, by_unit = slopes.reshape(-1, actions, atoms), np.concatenate(found)

    for shift in (0, atoms) if units in (actions * atoms, (actions + 1) * atoms) else ():
        moved = np.roll(by_unit, -shift, 1).reshape(len(given), -1, atoms)  # V may come first.
        if mixing := _mixing(given, moved):
            rolled = (p._replace(rows=tuple((i - shift) % units for i in p.rows)) for p in parts)
            is_plain = mixing == (1, 0, 0) and units == actions * atoms
            return Head(
                units=units,
                parts=tuple(rolled),
                actions=actions,
                atoms=atoms,
                mixing=None if is_plain else mixing,
            )
    raise UntraceableError("combines its last layers otherwise than a dueling head does")


def _mixing(given: Any, found: Any) -> Mixing | None:
    """The mixing that turns the slopes of the outputs into those found before it, if any does."""
    actions, terms = given.shape[1], np.zeros((*found.shape, 3))
    terms[:, :actions, :, 0] = given
    terms[:, :actions, :, 1] = given.mean(1, keepdims=True) * (actions > 1)
    terms[:, actions:, :, 2] = given.sum(1, keepdims=True)
    factors = np.linalg.lstsq(terms.reshape(-1, 3), found.ravel())[0]
    size = np.abs(factors).max()
    if not np.allclose(terms @ factors, found, rtol=1e-4, atol=1e-5 * size):
        return None
    return Mixing(*(float(f"{factor:.5g}") * (abs(factor) > 1e-5 * size) for factor in factors))


def _refuse_hidden_behaviour(module: nn.Module) -> None:
    registries = [vars(nn.modules.module), *map(vars, module.modules())]
    has_hooks = any(
        it for each in registries for name, it in each.items() if name.endswith("_hooks")
    )
    if has_hooks or any(
        each._backward_hooks or each._post_accumulate_grad_hooks for each in module.parameters()
    ):
        raise UntraceableError("has hooks")
    if any(isinstance(each, torch.jit.ScriptModule) for each in module.modules()):
        raise UntraceableError("has a scripted layer")
    if any(noise_sources(module)):
        raise UntraceableError("has a method reset_noise")
    if len([*module.parameters()]) != len([*module.named_parameters()]):
        raise UntraceableError("hides parameters from the optimizer")
