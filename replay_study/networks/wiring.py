"""The parameters that make and that read each hidden unit of a described network."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from replay_study.networks.description import Convolution, Description, HiddenLayer, Linear


def hidden_layers(described: Description, features: list[NDArray[Any]]) -> list[HiddenLayer]:
    """Given what leaves each activation."""
    layers, found = [*described.body, described.head], list[HiddenLayer]()
    shapes, making = dict(described.shapes()), list[str]()
    for layer, reader in pairwise(layers):
        making += layer.names
        if not layer.activation:
            continue
        units = np.arange(layer.units)
        elements = np.tile(units, layer.positions)
        incoming = {name: units.reshape(-1, *[1] * (len(shapes[name]) - 1)) for name in making}
        if isinstance(reader, Convolution):
            outgoing = {reader.filters.weight: units[:, None, None]}
        else:
            assert isinstance(reader, Linear)
            outgoing = {part.weights.weight: elements[list(part.columns)] for part in reader.parts}
        found.append(HiddenLayer(features[len(found)], incoming, outgoing))
        making = []
    return found
