"""Copy the state of a Gymnasium environment and its wrappers onto others of the same make."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle


def save_layers(layers: Sequence[object]) -> bytes:
    """Their attributes, less any that cannot be pickled, such as a physics engine or a file.

    The layers themselves are not pickled, since many of Gymnasium's would come back as new.
    """
    try:
        return _dumps([vars(layer) for layer in layers], layers)
    except Exception:
        kept = [
            {name: value for name, value in vars(layer).items() if _can_dump(value, layers)}
            for layer in layers
        ]
        return _dumps(kept, layers)


def load_layers(layers: Sequence[object], saved: bytes) -> None:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return layers[place]

    for layer, attributes in zip(layers, Unpickler(io.BytesIO(saved)).load(), strict=True):
        vars(layer).update(attributes)


def _dumps(value: Any, layers: Sequence[object]) -> bytes:
    """Unlike `deepcopy`, cloudpickle also copies the state that a closure holds."""
    places, file = {id(layer): place for place, layer in enumerate(layers)}, io.BytesIO()

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            return places.get(id(item))

    Pickler(file).dump(value)
    return file.getvalue()


def _can_dump(value: Any, layers: Sequence[object]) -> bool:
    try:
        _dumps(value, layers)
    except Exception:
        return False
    return True
