"""A described network in fused layers, whose parameters are one flat vector."""

from typing import Any

import numpy as np

from replay_study.jit import Floats, Ints, Struct, aligned_floats, compiled
from replay_study.networks import description
from replay_study.networks.description import Description, Parameters
from replay_study.training.buffer import Rows
from replay_study.training.encoding import Encoding
from replay_study.training.fused.convolution import Convolution
from replay_study.training.fused.dense import Dense, places_of_parts
from replay_study.training.fused.heads import AtomHead, Head, ValueHead
from replay_study.training.fused.layer import CHUNK, Input, Layer
from replay_study.training.fused.mixer import Mixer
from replay_study.training.fused.norm import Norm
from replay_study.training.fused.scatter import Scatter

LAYERS: dict[type, Any] = {
    description.Linear: Dense,
    description.Convolution: Convolution,
    description.Norm: Norm,
}


class Network(Struct):
    """A vector's first `size` floats are learned. A dueling head's mixed weights follow them."""

    body: Layer
    head: Head
    mixer: Mixer
    is_mixed: bool
    size: int
    length: int
    raw_head_at: int
    head_at: int

    def __init__(self, described: Description, encoding: Encoding) -> None:
        self._layers: list[Layer] = [Input(encoding)]
        for layer in described.body:
            kind, below = LAYERS[type(layer)], self._layers[-1]
            if isinstance(layer, description.Convolution) and encoding.is_packed:
                kind = kind if below.learns else Scatter
            self._layers.append(kind(layer, below))
        body, top = self._layers[-1], described.head
        head: Head
        if top.atoms > 1:
            head = AtomHead(body, top.actions, top.atoms)
        else:
            head = ValueHead(body, top.actions, 1)
        blocks = top.actions + top.is_dueling
        size = body.end + head.size(blocks)
        head_at = size if top.is_dueling else body.end
        super().__init__(
            body=body,
            head=head,
            size=size,
            length=head_at + head.size(top.actions),
            raw_head_at=body.end,
            head_at=head_at,
        )
        if top.is_dueling:
            self.mixer, self.is_mixed = Mixer(head), True

        weights, biases = (body.end + places for places in head.places(blocks, top.atoms))
        self.places: Parameters = {}
        for own in (*(it.places() for it in self._layers), places_of_parts(top, weights, biases)):
            self.places |= own

    @compiled
    def evaluate(self, vector: Floats, source: Rows, first: int, rows: int, out: Floats) -> None:
        """Every action's outputs, for at most a chunk of rows."""
        self.body.forward(vector, source.observations, source.slots[first:], rows)
        self.head.forward_all(vector[self.head_at :], rows, out)

    @compiled
    def prepare(self, vector: Floats) -> None:
        self.body.prepare(vector)
        self.head.prepare(vector[self.head_at :])

    @compiled
    def backward(
        self, vector: Floats, gradient: Floats, rows: int, chosen: Ints, slopes: Floats
    ) -> None:
        self.head.backward(vector[self.head_at :], gradient[self.head_at :], rows, chosen, slopes)
        self.body.backward(vector, gradient, rows)

    @compiled
    def settle(self, vector: Floats) -> None:
        """Follow a change to the parameters."""
        if self.is_mixed:
            self.mixer.mix(vector[self.raw_head_at :], vector[self.head_at :])

    @compiled
    def settle_gradient(self, gradient: Floats) -> None:
        if self.is_mixed:
            self.mixer.unmix(gradient[self.raw_head_at :], gradient[self.head_at :])

    def pack(self, parameters: Parameters) -> Floats:
        vector = aligned_floats(self.length)
        for name, places in self.places.items():
            vector[places] = parameters[name]
        self.settle(vector)
        return vector

    def unpack(self, vector: Floats) -> Parameters:
        return {name: vector[places] for name, places in self.places.items()}

    def features(self, vector: Floats, source: Rows) -> list[Floats]:
        """What leaves each activation, by row, position and unit."""
        active = [layer for layer in self._layers if layer.activation]
        found = [np.empty((source.size, *layer.cells.shape), np.float32) for layer in active]
        for first in range(0, source.size, CHUNK):
            rows = min(CHUNK, source.size - first)
            self.body.forward(vector, source.observations, source.slots[first:], rows)
            for layer, own in zip(active, found, strict=True):
                own[first : first + rows] = layer.out.reshape(CHUNK, -1)[:rows, layer.cells]
        return found
