"""Expand a command's overrides, and its preset's, into the configs of a grid."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from replay_study.config.command import CommandConfig
from replay_study.config.compose import Composer, resolve
from replay_study.config.keys import Tree, field_of, merge, spell
from replay_study.config.overrides import LABEL_KEYS, Axis
from replay_study.config.points import USUAL_POINTS, each_point, refuse_untunable
from replay_study.config.presets import PRESET_KEYS, RIVALS, Part, parts
from replay_study.config.validate import read_setting
from replay_study.messages.errors import UsageError, naming

MAX_CONFIGS = 250_000
MAX_COMPOSITIONS = 2_000
_SEED_KEYS = ("seed", "seeds")


class Block(NamedTuple):
    """One composed config, and the plain values to patch into it."""

    composed: Tree
    axes: list[Axis]
    seed_axis: Axis | None
    given: set[str]
    """The schema's keys that an override sets, wholly or in part, and the groups that it picks."""
    is_interpolated: bool
    part: Part = Part([])
    """Its labels, and where it comes from."""

    @property
    def size(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    def trees(self) -> Iterator[Tree]:
        trees = self.unresolved_trees()
        return map(_resolve_without_seed, trees) if self.is_interpolated else trees

    def settings(self) -> Iterator[Tree]:
        """For each of its trees, the value of each override."""
        choices = {axis.key: axis.values[0] for axis in self.part.axes if axis.overrides}
        for values in product(*(axis.values for axis in self.axes)):
            yield choices | {axis.key: value for axis, value in zip(self.axes, values, strict=True)}

    def unresolved_trees(self) -> Iterator[Tree]:
        for values in product(*(axis.values for axis in self.axes)):
            tree = self.composed
            for axis, value in zip(self.axes, values, strict=True):
                tree = merge(tree, axis.key, value)
            yield tree


def blocks(composer: Composer, axes: list[Axis], with_preset: bool = True) -> Iterator[Block]:
    _refuse_bad_axes(axes)
    every: list[Part] = []
    for narrowed in each_choice(axes):
        composed = compose(composer, narrowed)
        every += parts(composer, composed, narrowed) if with_preset else [Part(narrowed)]
    for part in every:
        _refuse_bad_axes(part.axes)
    points = next((axis.values[0] for axis in axes if axis.key == "points"), composed.get("points"))
    for part in _at_each_point(every, read_setting("points", points) or USUAL_POINTS):
        for chosen in each_choice(part.axes):
            with naming(part.place):
                block = _block(compose(composer, chosen), chosen)
            yield block._replace(part=part._replace(axes=chosen))


def _at_each_point(every: list[Part], points: int) -> Iterator[Part]:
    """The keys that all parts tune come first, so that an arm's own key moves none of them."""
    tuned = [tuple(axis for axis in part.axes if axis.is_tuned) for part in every]
    uses = Counter(axis.key for own in tuned for axis in own)
    order = sorted(uses, key=lambda key: (-uses[key], key))
    if (size := points * sum(map(bool, tuned))) > MAX_CONFIGS:
        raise UsageError(f"the search has {size:,} points, and the limit is {MAX_CONFIGS:,}")
    for part, own in zip(every, tuned, strict=True):
        for axes in each_point(part.axes, order, points) if own else [part.axes]:
            yield part._replace(axes=axes, tuned=own)


def base_block(composer: Composer, axes: list[Axis]) -> Block:
    """The config with the command's fixed overrides alone."""
    fixed = [axis for axis in axes if len(axis.values) == 1 and axis.key not in LABEL_KEYS]
    return _block(compose(composer, fixed), fixed)


def compose(composer: Composer, axes: Sequence[Axis]) -> Tree:
    """Apply the overrides that only Hydra can, each at its first value."""
    return composer.compose([axis.overrides[0] for axis in axes if axis.overrides])


def each_choice(axes: list[Axis]) -> Iterator[list[Axis]]:
    """The axes, with each combination of what Hydra must compose narrowed to one value."""
    options = [
        [
            Axis(axis.key, [value], [text], text)
            for value, text in zip(axis.values, axis.overrides, strict=True)
        ]
        if axis.overrides and not axis.is_tuned
        else [axis]
        for axis in axes
    ]
    if math.prod(map(len, options)) > MAX_COMPOSITIONS:
        raise UsageError(f"more than the limit of {MAX_COMPOSITIONS:,} combinations of groups")
    return map(list, product(*options))


def _block(composed: Tree, axes: list[Axis]) -> Block:
    tree = {key: value for key, value in composed.items() if key not in ("hydra", *PRESET_KEYS)}
    plain = [axis for axis in axes if axis.overrides is None]
    for axis in plain:
        if axis.key in RIVALS and None not in axis.values:
            tree[RIVALS[axis.key]] = None
    seeds = [axis for axis in plain if axis.key in _SEED_KEYS]
    seed_axis = next((axis for axis in seeds if None not in axis.values), None)
    patches = [axis for axis in plain if axis is not seed_axis]
    if seed_axis:
        tree[seed_axis.key] = seed_axis.values[0]
    is_interpolated = "${" in repr((tree, [axis.values for axis in patches]))
    given = {field_of(key) or key for axis in axes for key in axis.settings}
    return Block(tree, patches, seed_axis, given, is_interpolated)


def _refuse_bad_axes(axes: list[Axis]) -> None:
    given = {axis.key for axis in axes if None not in axis.values}
    for axis in axes:
        if axis.is_tuned:
            refuse_untunable(axis)
        if axis.key in given and RIVALS.get(axis.key) in given:
            raise UsageError(f"give {axis.key} or {RIVALS[axis.key]}, not both")
        if len(axis.values) > 1 and f"{axis.key}.name" in given:
            raise UsageError(f"{axis.key}.name: would replace each value of {axis.text}")
        section = axis.key.partition(".")[0]
        if section in PRESET_KEYS and axis.key not in LABEL_KEYS and axis.overrides is None:
            raise UsageError(
                f"{axis.key}: write {section} in a preset, or drop one with ~{section}.NAME"
            )
        is_shared = section in CommandConfig.model_fields and axis.key != "seed"
        if is_shared and len(axis.values) > 1:
            listed = f"{axis.key}=[{','.join(map(spell, axis.values))}]"
            is_list = axis.key in ("rounds", "log.metrics", "tune_across")
            hint = f"; for a list, write '{listed}'" if is_list else ""
            raise UsageError(f"{axis.key} holds for the whole command, and cannot be swept{hint}")


def _resolve_without_seed(tree: Tree) -> Tree:
    """A config serves all its seeds, so nothing in it may refer to `seed`."""
    rest = {key: value for key, value in tree.items() if key != "seed"}
    return {**resolve(rest), "seed": tree.get("seed")}
