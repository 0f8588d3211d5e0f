"""Nested configs, addressed by dotted keys."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Any

from pydantic.fields import FieldInfo

from replay_study.config.command import CommandConfig
from replay_study.config.schema import RunConfig, Section
from replay_study.messages.errors import UsageError

Tree = dict[str, Any]


def get(tree: Tree, key: str) -> Any:
    """None if the key is absent."""
    node: Any = tree
    try:
        for part in _parts(key):
            node = node[part]
    except (KeyError, TypeError):
        return None
    return node


def put(tree: Any, key: str, value: Any, depth: int = 0) -> Any:
    """A copy with `key` set. What is not on the key's path is shared."""
    if depth == len(_parts(key)):
        return value
    part, node = _parts(key)[depth], {} if tree is None else tree
    if isinstance(node, dict):
        return {**node, part: put(node.get(part), key, value, depth + 1)}
    if isinstance(node, list) and part.isdigit() and (i := int(part)) < len(node):
        return [*node[:i], put(node[i], key, value, depth + 1), *node[i + 1 :]]
    raise UsageError(f"{key}: no such key")


def merge(tree: Tree, key: str, value: Any) -> Any:
    """As `put`, but a section keeps the keys that `value` leaves out. Keyword arguments do not."""
    if not isinstance(value, dict) or "kwargs" in key:
        return put(tree, key, value)
    for name, item in value.items():
        tree = merge(tree, f"{key}.{name}", item)
    return tree


@cache
def _parts(key: str) -> list[str]:
    return key.split(".")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Tree:
    """Keys as the command line spells them: a group's choice is `target`, not `target.name`."""
    flat: Tree = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        elif name == "name" and prefix.count(".") == 1:
            flat[prefix[:-1]] = value
        else:
            flat[prefix + name] = freeze(value) if isinstance(value, list) else value
    return flat


def leaves(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is no section, with its dotted key."""
    for name, value in tree.items():
        key = f"{prefix}.{name}" if prefix else name
        if isinstance(value, dict):
            yield from leaves(value, key)
        else:
            yield key, value


def swept_values(configs: Collection[Tree]) -> dict[str, list[Any]]:
    """The sorted values of each key that differs between these flat configs."""
    keys = dict.fromkeys(chain.from_iterable(configs))
    values = {key: {config.get(key) for config in configs} for key in keys}
    return {key: sorted(seen, key=sort_key) for key, seen in values.items() if len(seen) > 1}


def freeze(value: Any) -> Any:
    """A hashable equivalent. A named object reads as a call."""
    if isinstance(value, dict) and "name" in value and value.keys() <= {"name", "kwargs"}:
        options = ",".join(f"{k}={spell(v)}" for k, v in _pairs(value.get("kwargs") or {}))
        return f"{value['name']}({options})" if options else value["name"]
    if isinstance(value, dict):
        return _pairs(value)
    return tuple(map(freeze, value)) if isinstance(value, list | tuple) else value


def _pairs(tree: Tree) -> tuple[tuple[str, Any], ...]:
    return tuple(sorted((name, freeze(item)) for name, item in tree.items()))


def sort_key(value: Any) -> tuple[int, Any]:
    """Orders any mix of values: null, then numbers, text and lists."""
    if isinstance(value, tuple):
        return 3, [sort_key(item) for item in value]
    return (0, 0) if value is None else (2, value) if isinstance(value, str) else (1, value)


def spell(value: Any) -> str:
    """A value as one would type it."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def schema_fields(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from schema_fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


FIELDS = dict(chain(schema_fields(RunConfig), schema_fields(CommandConfig)))
"""Every key of the schema."""


def field_of(key: str) -> str | None:
    """The schema's key that is or holds this one, as `env.kwargs` holds `env.kwargs.length`."""
    while key and key not in FIELDS:
        key = key.rpartition(".")[0]
    return key or None
