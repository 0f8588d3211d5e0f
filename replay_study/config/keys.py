"""Nested configs, addressed by dotted keys."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic.fields import FieldInfo

from replay_study.config.schema import Section
from replay_study.errors import UsageError

Tree = dict[str, Any]


def get(tree: Tree, key: str) -> Any:
    """None if the key is absent."""
    node: Any = tree
    for part in key.split("."):
        node = node.get(part) if isinstance(node, dict) else None
    return node


def put(tree: Any, key: str, value: Any) -> Any:
    """A copy with `key` set. What is not on the key's path is shared."""

    def descend(node: Any, parts: list[str]) -> Any:
        if not parts:
            return value
        part, *rest = parts
        if isinstance(node, list) and part.isdigit() and int(part) < len(node):
            return [descend(item, rest) if i == int(part) else item for i, item in enumerate(node)]
        if node is None or isinstance(node, dict):
            return {**(node or {}), part: descend((node or {}).get(part), rest)}
        raise UsageError(f"{key}: no such key")

    return descend(tree, key.split("."))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Tree:
    """Keys as the command line spells them: a group's choice is `target`, not `target.name`."""
    flat: Tree = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        elif name == "name" and prefix.count(".") == 1:
            flat[prefix[:-1]] = freeze(value)
        else:
            flat[prefix + name] = freeze(value)
    return flat


def freeze(value: Any) -> Any:
    """A hashable equivalent."""
    if isinstance(value, dict):
        return tuple(sorted((name, freeze(item)) for name, item in value.items()))
    return tuple(map(freeze, value)) if isinstance(value, list | tuple) else value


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
