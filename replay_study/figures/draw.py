"""Lay out a chart: its panels, its legend and its caption."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from replay_study.analysis.content import ENVIRONMENT, Chart
from replay_study.analysis.names import ARM, key_name
from replay_study.figures import style
from replay_study.figures.marks import MARKS, Looks, split
from replay_study.messages.errors import UsageError

CAPTION_SIZE = 7.5
_CAPTION_LINE = 0.125
_MOST_COLUMNS = 3
_MOST_LEGEND_ENTRIES = 12


class Panel(NamedTuple):
    environment: str
    value: Any
    table: pd.DataFrame


class DrawnChart(NamedTuple):
    figure: Figure
    caption_share: float
    """Of its height, at the bottom."""


def draw(
    chart: Chart,
    width: float | None = None,
    height: float | None = None,
    colours: Sequence[Any] | Mapping[Any, Any] = (),
    has_caption: bool = True,
) -> DrawnChart:
    """Call it inside `style.theme()`. Sizes are in inches."""
    rows = _arranged(chart)
    columns = max(map(len, rows))
    width = width or _usual_width(chart, columns)
    looks = style.looks(chart, colours)
    has_legend = chart.hue not in (None, chart.panel) and chart.kind != "heatmap"
    caption = _wrapped(f"{chart.title}. {chart.caption}", width) if has_caption else []
    strip = _CAPTION_LINE * len(caption) + 0.08 * has_caption
    if height and height < strip + 1:
        raise UsageError(f"height={height:g}: the caption alone takes {strip:.1f} inches")
    panels = [panel for row in rows for panel in row]
    heading = _heading(panels, width)
    above = 0.3 * has_legend + 0.15 * len(heading.splitlines())
    height = height or _usual_height(chart, rows, width / columns) + above + strip

    layout = ConstrainedLayoutEngine(rect=(0, strip / height, 1, 1 - strip / height))
    figure = style.ThemedFigure((width, height), layout=layout)
    grid = figure.add_gridspec(len(rows), columns)
    titles = iter(_titles(chart, panels, width / columns, has_environment=not heading))
    firsts: dict[str, Axes] = {}
    for i, row in enumerate(rows):
        for j, panel in enumerate(row):
            # Returns on different environments are not comparable, so their axes stay apart.
            first = firsts.get(panel.environment)
            is_alike = first is not None or (chart.kind == "bars" and _has_same_bars(chart, row))
            axes = figure.add_subplot(
                grid[i, j], sharey=first, sharex=None if chart.kind == "histograms" else first
            )
            firsts.setdefault(panel.environment, axes)
            MARKS[chart.kind](axes, chart, panel.table, looks)
            axes.set_title(next(titles), y=1, fontsize="medium")
            axes.tick_params(labelleft=j == 0 or not is_alike)
            axes.yaxis.label.set_visible(j == 0)
            axes.xaxis.label.set_visible(i + 1 == len(rows) or j >= len(rows[i + 1]))
    if has_legend:
        _legend(figure, chart, looks, width, heading)
    elif heading:
        figure.suptitle(heading, fontsize="medium")
    if caption:
        place = 0.06 / width, (strip - 0.04) / height
        figure.text(*place, "\n".join(caption), va="top", fontsize=CAPTION_SIZE, color="#555555")
    return DrawnChart(figure, strip / height)


def _arranged(chart: Chart) -> list[list[Panel]]:
    """A row for each environment if it has several panels, and else rows of equal length."""
    rows = [
        [Panel(name, value, table) for value, table in split(own, chart.panel)]
        for name, own in split(chart.table, ENVIRONMENT)
    ]
    panels = [panel for row in rows for panel in row]
    if 1 < len(rows) < len(panels):
        return rows
    columns = 2 if len(panels) == 4 else _MOST_COLUMNS
    if chart.kind == "bars" and not _has_same_bars(chart, panels):
        columns = 1
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]


def _has_same_bars(chart: Chart, panels: list[Panel]) -> bool:
    return len({tuple(panel.table[chart.x]) for panel in panels}) == 1


def _usual_width(chart: Chart, columns: int) -> float:
    if chart.kind == "bars":
        return 1.6 + 2.2 * columns + 0.06 * max(map(len, chart.table[chart.x]))
    return 5.4 if columns == 1 else max(7.2, 2.0 * columns)


def _usual_height(chart: Chart, rows: list[list[Panel]], panel_width: float) -> float:
    if chart.kind == "bars":
        return sum(0.7 + 0.19 * len(row[0].table) for row in rows)
    return len(rows) * (0.5 + min(0.62 * panel_width, 2.4)) + 0.25


def _wrapped(text: str, width: float) -> list[str]:
    return textwrap.wrap(text.replace(" = ", "\N{NBSP}=\N{NBSP}"), int(width * 16.5))


def _heading(panels: list[Panel], width: float) -> str:
    """An environment that several panels share is named once. Otherwise each panel names it."""
    is_shared = len(panels) > 1 and len({panel.environment for panel in panels}) == 1
    return textwrap.fill(panels[0].environment, int(width * 14)) if is_shared else ""


def _titles(chart: Chart, panels: list[Panel], width: float, has_environment: bool) -> list[str]:
    def names(panel: Panel) -> list[str]:
        setting = chart.setting(chart.panel, panel.value) if chart.panel else {}
        named = [_short_name(*own) for own in setting.items()]
        return [panel.environment, *named] if has_environment else named

    room = max(int((width - 0.3) * 15), 12)
    lines = [", ".join(names(panel)) for panel in panels]
    if max(map(len, lines)) <= room:
        return lines
    return ["\n".join(textwrap.fill(name, room) for name in names(panel)) for panel in panels]


def _short_name(key: str, value: Any) -> str:
    is_name = key in ("key", "statistic", ARM)
    return str(value) if is_name else f"{key_name(key)} = {style.short(value)}"


def _legend(figure: Figure, chart: Chart, looks: Looks, width: float, heading: str) -> None:
    shown = dict(list(looks.items())[:: math.ceil(len(looks) / _MOST_LEGEND_ENTRIES)])
    handles = [
        Line2D([], [], color=colour, marker="" if chart.kind == "bands" else marker, linewidth=2)
        for colour, marker in shown.values()
    ]
    settings = [chart.setting(str(chart.hue), value) for value in shown]
    labels = [", ".join(_short_name(*own) for own in setting.items()) for setting in settings]
    fitting = max(int(width / (0.5 + 0.066 * max(map(len, labels)))), 1)
    columns = math.ceil(len(labels) / math.ceil(len(labels) / fitting))
    # The space is there because a leading _ would hide an entry.
    spaced = [f" {label}" for label in labels]
    figure.legend(handles, spaced, loc="outside upper center", ncols=columns, title=heading)
