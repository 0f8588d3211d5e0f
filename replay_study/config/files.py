"""Read a config file so that each value means what it looks like."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from replay_study.config.keys import Tree
from replay_study.messages.errors import UsageError

NAME_KEYS = ("study", "store", "table")
"""Their values are text, however much they look like numbers."""
COMMA_ADVICE = "a comma separates values; write numbers as 1024 or 0.01"

_TAG = "tag:yaml.org,2002:"
_ODD_SPACE = re.compile(r"""^[^#'"\n]*?([\xa0\u2000-\u200b\u202f\u3000])""", re.MULTILINE)
_PACKAGE = re.compile(r"(?:\s*(?:#.*|---)\n)*?\s*#\s*@package:?\s+(\S+)")


class ConfigFile(NamedTuple):
    settings: Tree
    package: str | None
    """From `# @package`, which Hydra itself misses after a comment or a byte-order mark."""


def read_config_file(file: Path) -> ConfigFile:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{file}: the file is not UTF-8; save it in that encoding") from None
    if pasted := _ODD_SPACE.search(text):
        line, code = text.count("\n", 0, pasted.end()) + 1, f"U+{ord(pasted[1]):04X}"
        raise UsageError(f"{file}, line {line}: {code} looks like a space; type a plain one")
    try:
        settings = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; indent with spaces" if "\t" in [*text.split("\n"), ""][line - 1] else ""
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise UsageError(f"{file}, line {line}: {cause}{hint}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{file}: {str(error).splitlines()[0]}") from None
    if not settings:
        raise UsageError(f"{file}: the file sets nothing")
    if not isinstance(settings, dict):
        raise UsageError(f"{file}: should hold lines of `key: value`")
    header = _PACKAGE.match(text)
    return ConfigFile(settings, header and header[1])


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads 1e5 as text, 010 as 8, 1:30 as 90, and a key named `on` as true."""

    def construct_document(self, node: yaml.Node) -> Any:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            is_text = isinstance(value, yaml.ScalarNode) and value.tag != f"{_TAG}null"
            if key.value in NAME_KEYS and is_text:
                value.tag = f"{_TAG}str"
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    raise _fault(f"duplicate key {key.value}", key)
                seen.add(key.value)
                key.tag = f"{_TAG}str"
        return super().construct_mapping(node, deep)

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> Any:
        for left, right in zip(node.value, node.value[1:], strict=False):
            is_adjacent = right.start_mark.index == left.end_mark.index + 1
            if is_adjacent and splits_a_number(f"{left.value},{right.value}"):
                raise _fault(f"{left.value},{right.value}: {COMMA_ADVICE}", right)
        return super().construct_sequence(node, deep)

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        if ":" in node.value or re.fullmatch(r"[-+]?0[\d_]+", node.value):
            return node.value
        is_whole = node.tag == f"{_TAG}int"
        return self.construct_yaml_int(node) if is_whole else self.construct_yaml_float(node)


_EXPONENT = re.compile(r"[-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$")
_Loader.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+.0123456789"))
_Loader.add_implicit_resolver(f"{_TAG}null", re.compile("None$"), ["N"])
_Loader.add_constructor(f"{_TAG}int", _Loader.construct_number)
_Loader.add_constructor(f"{_TAG}float", _Loader.construct_number)
_Loader.add_constructor(f"{_TAG}timestamp", lambda _, node: node.value)


def splits_a_number(text: str) -> bool:
    """Whether a comma is followed by a leading zero, as in 1,024 or 0,01."""
    return bool(re.search(r"(?<![\w.])(0|[1-9]\d*),0\d", text))


def _fault(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
