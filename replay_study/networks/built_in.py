"""The network that a config's keys describe. Parameters are named as in its `nn.Sequential`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from replay_study.config.schema import AgentConfig
from replay_study.messages.errors import UsageError
from replay_study.networks.description import (
    Activation,
    Convolution,
    Description,
    Head,
    Indices,
    Layer,
    Linear,
    Norm,
    Parameters,
    Part,
    Weights,
)


def describe(
    agent: AgentConfig, shape: tuple[int, ...], actions: int, rename: Callable[[str], str] = str
) -> Description:
    builder = _Builder(agent, shape if agent.conv else (math.prod(shape),), rename)
    for filters, kernel in agent.conv:
        builder.add_convolution(filters, kernel)
    builder.flatten()
    for units in agent.hidden or ():
        builder.add_hidden(Linear(units=units, parts=(builder.part("", 0, units),)))
    return Description(builder.shape, tuple(builder.body), builder.head(actions))


def convolved(shape: tuple[int, ...], kernel: int) -> tuple[int, int]:
    """The height and width that a convolution leaves of an image."""
    if len(shape) != 3:
        raise UsageError(
            f"agent.conv: needs observations of height x width x channels, not of shape {shape}"
        )
    if kernel > min(shape[:2]):
        raise UsageError(f"agent.conv: a kernel of {kernel} does not fit {shape[0]} x {shape[1]}")
    return shape[0] - kernel + 1, shape[1] - kernel + 1


class _Builder:
    def __init__(
        self, agent: AgentConfig, shape: tuple[int, ...], rename: Callable[[str], str]
    ) -> None:
        self.agent, self.shape, self.rename = agent, shape, rename
        self.body: list[Layer] = []
        self.output_shape = shape
        self.place = 1 if agent.conv else 0  # In the Sequential, which first permutes an image.
        self.columns: Indices = ()

    def add_convolution(self, filters: int, kernel: int) -> None:
        grid = convolved(self.output_shape, kernel)
        height, width, channels = self.output_shape
        layer = Convolution(
            units=filters,
            positions=math.prod(grid),
            filters=self.weights("", (filters, channels, kernel, kernel)),
            image=(channels, height, width),
            sources=self.channels_first(),
            grid=grid,
        )
        self.add_hidden(layer)
        self.output_shape = *grid, filters

    def flatten(self) -> None:
        if self.agent.conv:
            self.place += 1
        self.columns = self.channels_first()

    def add_hidden(self, layer: Layer) -> None:
        self.body.append(layer)
        self.place += 1
        self.columns = range(layer.units)
        if self.agent.norm:
            scale, shift, shape = self.weights("", (layer.units,))
            norm = Norm(
                units=layer.units,
                positions=layer.positions,
                scale=scale,
                shift=shift,
                shape=shape,
                sources=self.columns,
            )
            self.body.append(norm)
            self.place += 1
        self.body[-1] = replace(self.body[-1], activation=cast(Activation, self.agent.activation))
        self.place += 1

    def head(self, actions: int) -> Head:
        atoms = self.agent.atoms or 1
        units = actions * atoms
        if not self.agent.dueling:
            return Head(units=units, parts=(self.part("", 0, units),), actions=actions, atoms=atoms)
        parts = self.part(".advantage", 0, units), self.part(".value", units, atoms)
        return Head(units=units + atoms, parts=parts, actions=actions, atoms=atoms, is_dueling=True)

    def part(self, member: str, first: int, units: int) -> Part:
        weights = self.weights(member, (units, len(self.columns)))
        return Part(weights, range(first, first + units), self.columns)

    def weights(self, member: str, shape: tuple[int, ...]) -> Weights:
        weight, bias = (self.rename(f"{self.place}{member}.{it}") for it in ("weight", "bias"))
        return Weights(weight, bias, shape)

    def channels_first(self) -> Indices:
        if len(self.output_shape) == 1:
            return range(self.output_shape[0])
        elements = np.arange(math.prod(self.output_shape)).reshape(self.output_shape)
        return tuple(np.moveaxis(elements, -1, 0).ravel().tolist())


def blank_parameters(description: Description) -> Parameters:
    """Zeros, but for the norms' scales, which start at one."""
    scales = {layer.scale for layer in description.body if isinstance(layer, Norm)}
    return {
        name: np.full(shape, name in scales, np.float32) for name, shape in description.shapes()
    }
