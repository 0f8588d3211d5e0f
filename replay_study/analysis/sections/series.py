"""Each series that was logged: as a figure of one slice, and in outline for every configuration."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from replay_study.analysis.content import ENVIRONMENT, Chart, Chooser, Outline, ReportSection
from replay_study.analysis.model.design import Design
from replay_study.analysis.model.scores import ScoredGrid
from replay_study.analysis.model.series import Series, binned_returns, logged_series
from replay_study.analysis.model.slices import Slice
from replay_study.messages.wording import capitalised, count
from replay_study.statistics.intervals import moments

OUTLINE_POINTS = 200_000
"""Of the returns of all a study's configurations, which bounds the size of its page."""


def diagnostics_section(design: Design) -> ReportSection | None:
    part = design.slices[0].readable()
    charts = [series_chart(design, part, own) for own in logged_series(design, part.rows)]
    section = ReportSection("Diagnostics", charts=charts)
    if len(part.rows) < len(design.grid.rows):
        section.notes.append(
            f"These figures show {len(part.rows)} of {count(len(design.grid.rows), 'setting')}. "
            "“Choose curves” has each series for all of them."
        )
    return section if charts else None


def series_chart(scored: ScoredGrid, part: Slice, series: Series) -> Chart:
    """The series holds the slice's rows."""
    name, label, unit, x, values, possible = series
    y = (
        f"mean {label}"
        if label in ("low", "high", "n", ENVIRONMENT, part.key, part.across)
        else label
    )
    n = moments(values).n
    columns = dict(
        zip([y, "low", "high", "n"], [*scored.interval(values, possible), n], strict=True)
    )

    def band(row: int) -> dict[str, Any]:
        i = part.rows.index(row)
        return {unit: x[n[i] > 0], **{key: own[i, n[i] > 0] for key, own in columns.items()}}

    remarks = [*scored.describe_interval("Line: mean. Band", part.rows), *part.describe()]
    if (n < scored.counts[part.rows, None]).any(where=n > 0) or not n.any(axis=1).all():
        remarks.append(
            "Runs that had ended or diverged, or lack this log, are left out there: "
            "the CSV has each point's n."
        )
    title = label if label == name else capitalised(label)
    return Chart(name, "bands", title, remarks, part.stack(band), unit, y, part.key, part.across)


def chooser(designs: list[Design]) -> Chooser:
    keys = list(dict.fromkeys(key for design in designs for key in design.grid.keys))
    room = OUTLINE_POINTS // sum(len(design.grid.rows) for design in designs)
    settings: dict[tuple[Any, ...], int] = {}
    scores, chosen, outlines = {}, set[int](), list[Outline]()
    for design in designs:
        grid = design.grid
        own = (tuple(grid.configs[row][key] for key in keys) for row in grid.rows)
        places = [settings.setdefault(setting, len(settings)) for setting in own]
        scores[design.name] = dict(zip(places, moments(design.scores[grid.rows]).mean, strict=True))
        chosen.update(
            places[grid.rows.index(row)] for row in design.slices[0].line().readable().rows
        )
        outlines += _outlines(design, places, min(max(room, 10), 200))
    table = pd.DataFrame(list(settings), columns=keys, dtype=object)
    return Chooser(table, pd.DataFrame(scores, table.index), sorted(chosen), outlines)


def _outlines(design: Design, places: list[int], points: int) -> Iterator[Outline]:
    rows, parts = design.grid.rows, min(points, design.budget)
    returns = binned_returns(design, rows, parts)
    for series in (returns, *logged_series(design, rows, max(points // 2, 5))):
        some = np.array_split(series.values, len(rows) // 500 + 1)
        bands = np.concatenate([design.interval(own, series.possible) for own in some], axis=1)
        line = (
            f"the mean in each of {parts} equal parts of the budget"
            if series is returns
            else "mean"
        )
        method, n = design.describe_interval(f"Line: {line}. Band", rows)
        yield Outline(design.name, *series[:4], places, bands, [method, f"On {design.name}: {n}"])
