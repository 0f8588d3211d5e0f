"""Changes to the live network. They use its arrays, so a plain DQN still imports no torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def reset(live: Any, shrink: float = 0.0, layers: int | None = None) -> None:
    """Blend the last layers with new ones, and start the optimizer and the target afresh."""
    fresh = live.fresh_weights()
    for name in fresh if layers is None else [n for layer in live.layers[-layers:] for n in layer]:
        if np.issubdtype(fresh[name].dtype, np.floating):
            live.weights[name][...] = shrink * live.weights[name] + (1 - shrink) * fresh[name]
    live.restart_optimizer()
    live.refresh_target()


def dormant_units(outputs: NDArray[Any], threshold: float) -> NDArray[np.bool_]:
    """Those whose mean absolute output is at most this share of their layer's."""
    activity = np.abs(outputs).mean((0, 1), np.float64)
    dormant: NDArray[np.bool_] = activity <= threshold * activity.mean()
    return dormant


def redo(live: Any, threshold: float) -> None:
    """Sokar et al. (2023)."""
    if live.updates:
        renew(live, [dormant_units(layer.outputs, threshold) for layer in live.hidden_layers])


def renew(live: Any, chosen: list[NDArray[np.bool_]]) -> None:
    """Give the chosen units of each hidden layer new incoming weights, and outgoing ones of 0."""
    if not any(units.any() for units in chosen):
        return
    fresh, pairs = live.fresh_weights(), list(zip(live.hidden_layers, chosen, strict=True))
    changes = [(*wires, units, fresh) for layer, units in pairs for wires in layer.incoming.items()]
    changes += [(*wires, units, None) for layer, units in pairs for wires in layer.outgoing.items()]
    for name, owners, units, values in changes:
        mask = np.broadcast_to((owners >= 0) & units[owners], live.weights[name].shape)
        live.weights[name][mask] = values[name][mask] if values else 0
        live.clear_moments(name, mask)
