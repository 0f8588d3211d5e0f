"""Keeping a network able to learn: resets of whole layers, and ReDo's recycling of single units."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.config.schema import AgentConfig, RedoConfig, ResetConfig
from replay_study.jit import Struct, compiled
from replay_study.networks.description import Convolution, Layer, Linear, Norm, Parameters
from replay_study.training.buffer import Buffer
from replay_study.training.fused.network import Network
from replay_study.training.learner import Learner
from replay_study.training.series import PROBE_SIZE, dormant_units
from replay_study.training.target import TargetRule

Mask = NDArray[np.bool_]


class Callback(Struct):
    """What compiled code may call Python for, now and then."""

    next_update: int

    @compiled
    def after_update(self, updates: int) -> None: ...


class Interventions(Callback):
    """Changes to the live network, each every so many steps or updates."""

    def __init__(self, agent: AgentConfig, target: TargetRule) -> None:
        super().__init__()
        learner, buffer = target.objective.learner, target.objective.buffer
        self._scheduled: list[tuple[Any, Any]] = []
        if agent.reset.period:
            self._scheduled.append((agent.reset, Reset(agent.reset, learner, target)))
        if agent.redo.period:
            self._scheduled.append((agent.redo, Redo(agent.redo, learner, buffer)))
        self._plan_next(0)

    def periods(self, unit: str) -> list[int]:
        return [config.period for config, _ in self._scheduled if config.unit == unit]

    def after_step(self, step: int, updates: int) -> None:
        self._perform("step", step, updates)

    def after_update(self, updates: int) -> None:
        self._perform("update", updates, updates)
        self._plan_next(updates)

    def _perform(self, unit: str, count: int, updates: int) -> None:
        for config, change in self._scheduled:
            is_due = config.unit == unit and count % config.period == 0
            if is_due and (updates or isinstance(change, Reset)):
                change.perform()

    def _plan_next(self, updates: int) -> None:
        due = ((updates // period + 1) * period for period in self.periods("update"))
        self.next_update = min(due, default=0)


class Reset:
    """Blend the network with a new one, and start the optimizer and the target afresh."""

    def __init__(self, config: ResetConfig, learner: Learner, target: TargetRule) -> None:
        self._config, self._learner, self._target = config, learner, target

    def perform(self) -> None:
        shrink, blueprint = self._config.shrink or 0.0, self._learner.blueprint
        parameters, fresh = self._learner.parameters(), blueprint.draw()
        last = list(fresh)
        if layers := self._config.layers:
            last = [name for stage in blueprint.stages[-layers:] for name in stage.names]
        for name in last:
            if np.issubdtype(fresh[name].dtype, np.floating):
                parameters[name] = shrink * parameters[name] + (1 - shrink) * fresh[name]
        self._learner.restart(parameters)
        self._target.move(1.0)


class Redo:
    """A dormant unit gets new incoming weights, and outgoing weights of zero."""

    def __init__(self, config: RedoConfig, learner: Learner, buffer: Buffer) -> None:
        self._threshold, self._learner, self._buffer = config.threshold or 0.0, learner, buffer
        described = learner.blueprint.require_description("agent.redo.period")
        self._layers = [*described.body, described.head]
        # Whichever learner trains, this gives the units in the description's order.
        self._network = Network(described, buffer.encoding, learner.learns_all)

    def perform(self) -> None:
        parameters = self._learner.parameters()
        probe = self._buffer.spread(PROBE_SIZE)
        features = self._network.features(self._network.pack(parameters), probe)
        incoming: dict[str, Any] = defaultdict(bool)
        outgoing: dict[str, Any] = defaultdict(bool)
        active = (i for i, layer in enumerate(self._layers) if layer.activation)
        for i, outputs in zip(active, features, strict=True):
            units = dormant_units(outputs, self._threshold)
            makers = [j for j in range(i + 1) if self._layers[j].weights]
            if not (units.any() and makers):
                continue
            elements = np.tile(units, self._layers[i].positions)
            reader = next(j for j in range(i + 1, len(self._layers)) if self._layers[j].weights)
            for layer in self._layers[makers[-1] : reader]:
                incoming |= _making(layer, elements)
            outgoing |= _reading(self._layers[reader], elements)
        if not incoming:
            return
        values = self._learner.blueprint.draw()
        where = {}
        for name in incoming.keys() | outgoing.keys():
            values[name] = np.where(outgoing[name], np.float32(0), values[name])
            where[name] = np.broadcast_to(
                incoming[name] | outgoing[name], values[name].shape
            ).copy()
        self._learner.renew(values, where)


def _making(layer: Layer, elements: Mask) -> Parameters:
    """Masks, to be broadcast, of the parameters that make these of the layer's elements."""
    if isinstance(layer, Norm):
        return dict.fromkeys(layer.names, elements[list(layer.sources)].reshape(layer.shape))
    rows = (
        [part.rows for part in layer.parts] if isinstance(layer, Linear) else [range(layer.units)]
    )
    masks = {}
    for (weight, bias, shape), own in zip(layer.weights, rows, strict=False):
        masks[weight] = elements[list(own)].reshape(-1, *[1] * (len(shape) - 1))
        masks |= {bias: elements[list(own)]} if bias else {}
    return masks


def _reading(layer: Layer, elements: Mask) -> Parameters:
    """Masks, to be broadcast, of the weights that read these elements of the layer below."""
    if isinstance(layer, Convolution):
        image = elements[list(layer.sources)].reshape(layer.image)
        return {layer.filters.weight: image[:, :1, :1]}
    assert isinstance(layer, Linear)
    return {part.weights.weight: elements[list(part.columns)] for part in layer.parts}
