"""Interventions, which are called every so often with the live network."""

from typing import Any

import numpy as np

from replay_study.ideas.interventions import renew


def prune(live: Any, share: float) -> None:
    for parameter in live.network.parameters():
        if parameter.dim() > 1:
            is_small = parameter.abs() <= parameter.abs().quantile(share * live.progress)
            parameter[is_small] = 0
            live.clear_moments(parameter, is_small)


class ContinualBackprop:
    """Dohare et al. (2024): keep renewing the mature units that contribute least.

    The rate, the maturity and the decay count calls of the intervention.
    """

    def __init__(self, rate: float = 0.01, maturity: int = 5, decay: float = 0.9) -> None:
        self.rate, self.maturity, self.decay = rate, maturity, decay
        self.layers: list[_Record] = []

    def __call__(self, live: Any) -> None:
        hidden = live.hidden_layers
        self.layers = self.layers or [_Record(layer.outputs.shape[2]) for layer in hidden]
        renew(live, [self._choose(*pair, live) for pair in zip(self.layers, hidden, strict=True)])

    def _choose(self, record: "_Record", layer: Any, live: Any) -> Any:
        outgoing = np.zeros(len(record.ages))
        for name, owners in layer.outgoing.items():
            sizes, owners = np.broadcast_arrays(np.abs(live.weights[name]), owners)
            np.add.at(outgoing, owners[owners >= 0], sizes[owners >= 0])
        contribution = np.abs(layer.outputs).mean((0, 1)) * outgoing
        record.utility += (1 - self.decay) * (contribution - record.utility)
        record.ages += 1

        mature = np.flatnonzero(record.ages > self.maturity)
        count, record.owed = divmod(record.owed + self.rate * len(mature), 1)
        utility = record.utility[mature] / (1 - self.decay ** record.ages[mature])
        chosen = np.isin(
            np.arange(len(outgoing)), mature[utility.argsort(stable=True)[: int(count)]]
        )
        record.utility[chosen], record.ages[chosen] = 0, 0
        return chosen


class _Record:
    def __init__(self, units: int) -> None:
        self.utility, self.ages, self.owed = np.zeros(units), np.zeros(units, int), 0.0
