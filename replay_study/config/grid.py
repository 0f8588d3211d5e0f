"""Expand a command's overrides, and its preset's sweeps, into the configs of a grid."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from replay_study.config.command import CommandConfig
from replay_study.config.compose import Axis, Composer, resolve
from replay_study.config.keys import Tree, put
from replay_study.messages.errors import UsageError

MAX_CONFIGS = 250_000
MAX_COMPOSITIONS = 2_000
_RIVALS = {"steps": "episodes", "episodes": "steps", "seed": "seeds", "seeds": "seed"}
_SEED_KEYS = ("seed", "seeds")


class Block(NamedTuple):
    """One composed config, and the plain values to patch into it."""

    composed: Tree
    axes: list[Axis]
    seed_axis: Axis | None
    given: set[str]
    """The keys that an override names."""

    @property
    def size(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    def trees(self) -> Iterator[Tree]:
        is_interpolated = "${" in repr((self.composed, self.axes))
        for values in product(*(axis.values for axis in self.axes)):
            tree = self.composed
            for axis, value in zip(self.axes, values, strict=True):
                tree = put(tree, axis.key, value)
            yield _resolve_without_seed(tree) if is_interpolated else tree


def blocks(composer: Composer, axes: list[Axis], with_sweeps: bool = True) -> Iterator[Block]:
    """An override on the command line replaces that key in every sweep of a preset."""
    _refuse_bad_axes(axes)
    replaced = {key for axis in axes for key in (axis.key, _RIVALS.get(axis.key))}
    for narrowed in _each_choice(axes):
        sweeps = preset_sweeps(composer, compose(composer, narrowed)) if with_sweeps else []
        for sweep in sweeps or [[]]:
            _refuse_bad_axes(sweep)
            kept = [axis for axis in sweep if axis.key not in replaced]
            for chosen in _each_choice(kept + narrowed):
                yield _block(compose(composer, chosen), chosen)


def base_block(composer: Composer, axes: list[Axis]) -> Block:
    """The config with the command's fixed overrides alone."""
    fixed = [axis for axis in axes if len(axis.values) == 1]
    return _block(compose(composer, fixed), fixed)


def compose(composer: Composer, axes: Sequence[Axis]) -> Tree:
    """Apply the overrides that only Hydra can, each at its first value."""
    return composer.compose([axis.overrides[0] for axis in axes if axis.overrides])


def preset_sweeps(composer: Composer, composed: Tree) -> list[list[Axis]]:
    """Those under `sweeps`, each crossed with Hydra's own `hydra.sweeper.params`."""
    params = composed["hydra"]["sweeper"].get("params") or {}
    shared = [f"{key}={value}" for key, value in params.items()]
    sweeps = composed.get("sweeps") or {}
    if not isinstance(sweeps, dict) or not all(map(_is_list_of_text, sweeps.values())):
        raise UsageError('sweeps: give each sweep a name and a list, such as a: ["tau=1,4"]')
    lists = [_rejoin(overrides) + shared for overrides in sweeps.values()] or [shared]
    return [composer.parse(overrides) for overrides in lists if sweeps or shared]


def _is_list_of_text(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)


def _rejoin(items: list[Any]) -> list[str]:
    """YAML reads an unquoted `[tau=1,4]` as two items."""
    overrides: list[str] = []
    for item in items:
        text = "null" if item is None else str(item)
        if overrides and "=" not in text and not text.startswith("~"):
            overrides[-1] += f",{text}"
        else:
            overrides.append(text)
    return overrides


def _each_choice(axes: list[Axis]) -> Iterator[list[Axis]]:
    """The axes, with each combination of what Hydra must compose narrowed to one value."""
    options = [
        [
            Axis(axis.key, [value], [text])
            for value, text in zip(axis.values, axis.overrides, strict=True)
        ]
        if axis.overrides
        else [axis]
        for axis in axes
    ]
    if math.prod(map(len, options)) > MAX_COMPOSITIONS:
        raise UsageError(f"more than the limit of {MAX_COMPOSITIONS:,} combinations of groups")
    return map(list, product(*options))


def _block(composed: Tree, axes: list[Axis]) -> Block:
    tree = {key: value for key, value in composed.items() if key not in ("hydra", "sweeps")}
    plain = [axis for axis in axes if axis.overrides is None]
    for axis in plain:
        if axis.key in _RIVALS and None not in axis.values:
            tree[_RIVALS[axis.key]] = None
    seeds = [axis for axis in plain if axis.key in _SEED_KEYS]
    seed_axis = next((axis for axis in seeds if None not in axis.values), None)
    patches = [axis for axis in plain if axis is not seed_axis]
    if seed_axis:
        tree[seed_axis.key] = seed_axis.values[0]
    return Block(tree, patches, seed_axis, {axis.key for axis in axes})


def _refuse_bad_axes(axes: list[Axis]) -> None:
    given = {axis.key for axis in axes if None not in axis.values}
    for axis in axes:
        if axis.is_searched:
            raise UsageError(f"{axis.key}: an interval needs hydra/sweeper=optuna")
        if axis.key in given and _RIVALS.get(axis.key) in given:
            raise UsageError(f"give {axis.key} or {_RIVALS[axis.key]}, not both")
        if axis.key.partition(".")[0] == "sweeps" and axis.overrides is None:
            raise UsageError(f"{axis.key}: write sweeps in a preset, or drop one with ~sweeps.NAME")
        is_shared = axis.key.partition(".")[0] in CommandConfig.model_fields and axis.key != "seed"
        if is_shared and len(axis.values) > 1:
            raise UsageError(f"{axis.key} holds for the whole command, and cannot be swept")


def _resolve_without_seed(tree: Tree) -> Tree:
    """A config serves all its seeds, so nothing in it may refer to `seed`."""
    rest = {key: value for key, value in tree.items() if key != "seed"}
    return {**resolve(rest), "seed": tree.get("seed")}
