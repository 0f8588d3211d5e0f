"""Copy the state of a Gymnasium environment and its wrappers onto others of the same make."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle

Saved = tuple[bytes, list[type]]


def save_layers(layers: Sequence[object]) -> Saved:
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


def load_layers(layers: Sequence[object], saved: Saved) -> None:
    content, classes = saved
    outsiders = [*layers, *classes]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return outsiders[place]

    for layer, attributes in zip(layers, Unpickler(io.BytesIO(content)).load(), strict=True):
        vars(layer).update(attributes)


def _dumps(value: Any, layers: Sequence[object]) -> Saved:
    """Unlike `deepcopy`, cloudpickle also copies the state that a closure holds."""
    places, file = {id(layer): place for place, layer in enumerate(layers)}, io.BytesIO()
    classes: list[type] = []

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: object) -> int | None:
            # Unpickling a script's class would overwrite the methods of the class itself.
            if isinstance(item, type) and item.__module__ == "__main__" and id(item) not in places:
                places[id(item)] = len(places)
                classes.append(item)
            return places.get(id(item))

    Pickler(file).dump(value)
    return file.getvalue(), classes


def _can_dump(value: Any, layers: Sequence[object]) -> bool:
    try:
        _dumps(value, layers)
    except Exception:
        return False
    return True
