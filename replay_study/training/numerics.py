"""The changes that have altered some runs' results, so that only those runs get new ids."""

from collections.abc import Callable
from typing import NamedTuple

from replay_study.config.schema import RunConfig


class Feature(NamedTuple):
    version: int
    """Raise it with any change that alters the feature's results, however little."""
    is_used_by: Callable[[RunConfig], bool]


FEATURES = {
    "engine": Feature(1, lambda config: True),
    "PyTorch code": Feature(3, lambda config: config.is_in_pytorch),
    "ReDo on torch": Feature(
        2, lambda config: config.learner == "torch" and bool(config.agent.redo.period)
    ),
    "wrappers": Feature(2, lambda config: bool(config.env.wrappers)),
    # An environment's own factory may stack frames.
    "stacked frames": Feature(2, lambda config: bool(config.agent.conv and config.env.id)),
}
"""A feature is listed when it first changes, with the version 2."""

EVALUATION_VERSION = 2
"""Raise it when a reading changes its meaning. Runs are then redone for it, under their ids."""


def revised_features(config: RunConfig) -> dict[str, int]:
    """The version of each feature that a config uses, unless it is still the first."""
    return {
        name: feature.version
        for name, feature in FEATURES.items()
        if feature.version > 1 and feature.is_used_by(config)
    }


def numerics_version(config: RunConfig) -> int:
    """One number for the store, which rises with any of the config's features."""
    return 1 + sum(version - 1 for version in revised_features(config).values())
