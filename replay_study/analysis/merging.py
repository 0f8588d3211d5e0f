"""Join the environments' own sections, so that each figure and table shows them side by side."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd

from replay_study.analysis.content import ENVIRONMENT, Chart, ReportSection, Table
from replay_study.messages.wording import listing

MOST_ENVIRONMENTS = 6
"""In one figure. More go on to another."""

Item = TypeVar("Item")


def merged(sections: dict[str, ReportSection], is_alone: bool) -> ReportSection:
    """`sections` is by environment. `is_alone` says that the report has no other."""
    result = ReportSection(next(iter(sections.values())).title)
    for name, section in sections.items():
        lead = "" if is_alone else f"On {name}:"
        result.findings += [finding._replace(lead=lead) for finding in section.findings]
    for note, names in _alike({name: own.notes for name, own in sections.items()}, str).items():
        is_common = is_alone or len(names) == len(sections) > 1
        result.notes.append(str(note) if is_common else f"On {listing(list(names))}: {note}")
    charts = {name: own.charts for name, own in sections.items()}
    for same in _alike(charts, lambda c: (c.name, c.kind, c.x, c.y, c.hue, c.panel)).values():
        result.charts += _charts(same)
    tables = {name: own.tables for name, own in sections.items()}
    for title, own in _alike(tables, lambda table: table.name).items():
        caption = _caption({name: table.caption for name, table in own.items()})
        frame = _stacked({name: table.frame for name, table in own.items()})
        result.tables.append(Table(str(title), caption, frame))
    return result


def _alike(
    items: dict[str, list[Item]], key: Callable[[Item], Hashable]
) -> dict[Hashable, dict[str, Item]]:
    groups: dict[Hashable, dict[str, Item]] = defaultdict(dict)
    for name, own in items.items():
        for item in own:
            groups[key(item)][name] = item
    return groups


def _charts(charts: dict[str, Chart]) -> Iterator[Chart]:
    names = list(charts)
    for start in range(0, len(names), MOST_ENVIRONMENTS):
        some = {name: charts[name] for name in names[start : start + MOST_ENVIRONMENTS]}
        yield replace(
            some[names[start]],
            caption=_caption({name: chart.caption for name, chart in some.items()}),
            table=_stacked({name: chart.table for name, chart in some.items()}),
        )


def _caption(captions: dict[str, str]) -> str:
    """A sentence that does not hold for every environment names those for which it does."""
    sentences = {name: re.split(r"(?<=\.) (?=[A-Z])", text) for name, text in captions.items()}
    return " ".join(
        str(sentence) if len(own) == len(captions) else f"On {listing(list(own))}: {sentence}"
        for sentence, own in _alike(sentences, str).items()
    )


def _stacked(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Settings come first, and are blank on an environment that does not vary them."""
    kinds: dict[str, Any] = {k: v for own in frames.values() for k, v in own.dtypes.items()}
    first = next(iter(frames.values()))
    columns = [name for name in kinds if name not in first and kinds[name] == "object"]
    columns += [name for name in kinds if name not in columns]
    parts = []
    for name, frame in frames.items():
        blank = pd.Series("", frame.index, dtype=object)
        absent = {key: blank for key in kinds if kinds[key] == "object" and key not in frame}
        parts.append(frame.assign(**{ENVIRONMENT: name, **absent}))
    return pd.concat(parts, ignore_index=True)[[ENVIRONMENT, *columns]]
