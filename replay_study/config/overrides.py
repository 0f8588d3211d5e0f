"""Read overrides in Hydra's grammar, so that each value means what it looks like."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    Glob,
    IntervalSweep,
    Override,
    Quote,
    QuotedString,
    RangeSweep,
    Transformer,
)
from hydra.errors import HydraException

from replay_study.config.files import COMMA_ADVICE, NAME_KEYS, splits_a_number
from replay_study.config.hydra_internals import Loader, parsed_value
from replay_study.config.keys import FIELDS, field_of, leaves, spell
from replay_study.messages.errors import UsageError

MAX_RUNS = 5_000_000
LABEL_KEYS = ("arms", "environments")

_WORDS = {"yes": True, "on": True, "no": False, "off": False}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


class Axis(NamedTuple):
    """One override, with each value that it sweeps."""

    key: str
    values: Sequence[Any]
    overrides: Sequence[str] | None
    """One per value, for a change that only Hydra can make, such as the choice in a group."""
    text: str = ""
    """The whole override, as Hydra must be given it."""
    is_searched: bool = False
    """An interval, in which a search picks. Its `values` are the two ends."""
    tags: frozenset[str] = frozenset()

    @property
    def is_tuned(self) -> bool:
        return self.is_searched or "tune" in self.tags

    @property
    def settings(self) -> set[str]:
        """The keys that it sets. For a section that is given as a mapping, they are its leaves."""
        if field_of(self.key) or not any(isinstance(value, dict) for value in self.values):
            return {self.key}
        sections = (value for value in self.values if isinstance(value, dict))
        return {key for section in sections for key, _ in leaves(section, self.key)}


def parse_overrides(texts: Sequence[str], loader: Loader) -> list[Axis]:
    _refuse_stray_spaces(texts)
    axes = {}
    for text in texts:
        is_name = text.partition("=")[0].lstrip("+") in (*NAME_KEYS, *LABEL_KEYS)
        override = _parse(text, is_name, loader)
        tags = getattr(parsed_value(override), "tags", ())
        axis = _axis(override, loader)._replace(tags=frozenset(tags))
        if axis.key in axes:
            raise UsageError(f"{axis.key} is given twice; to sweep it, write {axis.key}=a,b")
        axes[axis.key] = axis
    wholes = {key for key in axes if any(other.startswith(f"{key}.") for other in axes)}
    # A section goes before a key inside it, which it would otherwise erase.
    return sorted(axes.values(), key=lambda axis: len(axis.key) if axis.key in wholes else math.inf)


def read_values(text: str, is_name: bool) -> list[Any]:
    """What `key=a,b` sweeps. A name is text, however much it looks like a number."""
    override = _parse(text, is_name)
    if isinstance(parsed_value(override), IntervalSweep | Glob):
        raise UsageError(f"{text}: list the values, as in key=a,b")
    return _values(override)


def _parse(text: str, is_name: bool, loader: Loader | None = None) -> Override:
    if splits_a_number(_QUOTED.sub("", quoted := _quote_names(text, is_name))):
        raise UsageError(f"{text}: {COMMA_ADVICE}")
    try:
        return OverridesParser.create(loader).parse_overrides([quoted])[0]
    except HydraException as error:
        raise UsageError(f"{text}: {_advice(text, error)}") from None


def _axis(override: Override, loader: Loader) -> Axis:
    key, line = override.key_or_group, str(override.input_line)
    name, _, typed = line.partition("=")
    is_hydras = override.is_delete() or override.is_hydra_override()
    if isinstance(span := parsed_value(override), IntervalSweep):
        text = line if is_hydras else f"++{key}={typed}"
        return Axis(key, [span.start, span.end], None, text, is_searched=True)
    is_choice = loader.is_group(key) and not isinstance(_elements(override)[0], dict)
    if not (is_hydras or is_choice):
        return Axis(key, _values(override), None, f"++{key}={typed}")
    if key == "experiment" and override.is_add():
        name = key  # Hydra's docs add this group with a plus; here it is in the defaults.
    elements = _elements(override) if is_hydras else [_choice(key, e) for e in _elements(override)]
    values = [each.text if isinstance(each, QuotedString) else each for each in elements]
    if is_hydras and not override.is_sweep_override():
        return Axis(key, values, [line], line)
    texts = [Transformer.str(element) for element in elements]
    return Axis(key, values, [f"{name}={text}" for text in texts], f"{name}={','.join(texts)}")


def _choice(group: str, element: Any) -> Any:
    """A file's name in a group. Hydra fails on one that it has read as null or as a number."""
    if isinstance(element, list) and f"{group}.name" in FIELDS:  # Hydra would keep the last.
        names = ",".join(map(Transformer.str, element))
        raise UsageError(f"{group}=[{names}]: to sweep, leave out the brackets")
    is_read = isinstance(element, str | QuotedString | list)
    return element if is_read else QuotedString(spell(element), Quote.single)


def _values(override: Override) -> list[Any]:
    elements = _elements(override)
    return elements if override.is_range_sweep() else list(map(_meant, elements))


def _elements(override: Override) -> list[Any]:
    value = parsed_value(override)
    if not override.is_sweep_override():
        return [value]
    is_fractional = isinstance(value, RangeSweep) and not isinstance(value.range(), range)
    sweep = _exact_range(value) if is_fractional else override.sweep_iterator()
    elements = list(islice(sweep, MAX_RUNS + 1))
    if not elements:
        raise UsageError(f"{override.input_line}: the sweep is empty")
    if len(elements) > MAX_RUNS:
        raise UsageError(f"{override.input_line}: more than the limit of {MAX_RUNS:,} runs")
    return elements


def _exact_range(sweep: RangeSweep) -> Any:
    """In decimals, so that its values are those that one would type, and the stop is left out."""
    start, stop, step = (Fraction(f"{end:.15g}") for end in (sweep.start, sweep.stop, sweep.step))
    scale = math.lcm(start.denominator, stop.denominator, step.denominator)
    return (whole / scale for whole in range(*(int(end * scale) for end in (start, stop, step))))


def _meant(value: Any) -> Any:
    """Bare words are read as in a YAML file."""
    if isinstance(value, list):
        return list(map(_meant, value))
    if isinstance(value, dict):
        return {str(name): _meant(item) for name, item in value.items()}
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, str):
        return None if value == "None" else _WORDS.get(value.lower(), value)
    return value


def _quote_names(text: str, is_name: bool) -> str:
    """Hydra reads the name 1.10 as a number, and cannot read accents or a leading tilde."""
    key, equals, typed = text.partition("=")
    if re.search(r"""^['"]|\$\{""" if is_name else r"""['"\[{(]""", typed):
        return text

    def quoted(word: str) -> str:
        is_foreign = any(not char.isascii() and char.isalpha() for char in word)
        if word in ("", "null", "None") or not (is_name or is_foreign or word.startswith("~")):
            return word
        return "'" + re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), word) + "'"

    return key + equals + ",".join(quoted(word.strip()) for word in typed.split(","))


def _refuse_stray_spaces(texts: Sequence[str]) -> None:
    """The shell has split `tau=1, 2` or `tau = 1` into several words."""
    groups: list[list[str]] = []
    for text in texts:
        is_rest = text.startswith("=") or not ("=" in text or text.startswith("~"))
        if groups and is_rest and (groups[-1][-1].endswith((",", "=")) or text[:1] in ",="):
            groups[-1].append(text)
        else:
            groups.append([text])
    for words in groups:
        if len(words) > 1:
            raise UsageError(f"{' '.join(words)}: leave out the spaces, as in {''.join(words)}")


def _advice(text: str, error: HydraException) -> str:
    typed = text.partition("=")[2]
    if typed.startswith("(") and typed.endswith(")"):
        return f"write a list in square brackets, as [{typed[1:-1]}]"
    if odd := next((char for char in text if not char.isascii()), None):
        return f"cannot read the character {odd} (U+{ord(odd):04X}); put text in 'straight quotes'"
    reason = str(error).splitlines()[0].replace("LexerNoViableAltException", "cannot read")
    return f"should be key=value or key=a,b ({reason})"
