"""Join the environments' own sections, so that each figure and table shows them side by side."""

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
        lead = f"On {name}:"
        result.findings += [
            own if is_alone else own._replace(lead=lead) for own in section.findings
        ]
    result.notes = _remarks({name: own.notes for name, own in sections.items()})
    if len(sections) == 1 and not is_alone:
        result.notes = [f"On {name}: {note}" for note in result.notes]
    charts = {name: own.charts for name, own in sections.items()}
    for same in _alike(charts, lambda c: (c.name, c.kind, c.x, c.y, c.hue, c.panel)).values():
        result.charts += _charts(same)
    tables = {name: own.tables for name, own in sections.items()}
    for title, own in _alike(tables, lambda table: table.name).items():
        remarks = _remarks({name: table.remarks for name, table in own.items()})
        frame = _stacked({name: table.frame for name, table in own.items()})
        result.tables.append(Table(str(title), remarks, frame))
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
            remarks=_remarks({name: chart.remarks for name, chart in some.items()}),
            table=_stacked({name: chart.table for name, chart in some.items()}),
        )


def _remarks(remarks: dict[str, list[str]]) -> list[str]:
    """One that does not hold for every environment names those for which it does."""
    return [
        str(remark) if len(own) == len(remarks) else f"On {listing(list(own))}: {remark}"
        for remark, own in _alike(remarks, str).items()
    ]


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
