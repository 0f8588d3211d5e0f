"""Draw a chart. Each kind is one function that fills one panel."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from replay_study.analysis.content import Chart, key_name
from replay_study.figures import style
from replay_study.messages.wording import number

_MOST_COLUMNS = 3
_MOST_LEGEND_ENTRIES = 12


def draw(chart: Chart) -> Figure:
    """Call it, and save the figure, inside `style.theme()`."""
    panels = list(_split(chart.table, chart.panel))
    columns = 2 if len(panels) == 4 else min(len(panels), _MOST_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    width = 5.4 if columns == 1 else 7.2 if columns == 2 else 8.4
    height = 3.0 if len(panels) == 1 else 2.3 * rows
    if chart.kind == "bars":
        width += max(chart.table[chart.x].str.len().max() - 25, 0) * 0.06
        height = 0.7 + 0.22 * len(chart.table)
    caption = textwrap.fill(chart.caption.replace(" = ", "\N{NBSP}=\N{NBSP}"), int(width * 16.5))
    figure = Figure((width, height + 0.4 + 0.13 * (caption.count("\n") + 1)), layout="constrained")
    shares_x = chart.kind != "histograms"
    grid = figure.subplots(rows, columns, sharex=shares_x, sharey=True, squeeze=False).ravel()
    for i, (axes, (value, table)) in enumerate(zip(grid, panels, strict=False)):
        _KINDS[chart.kind](axes, chart, table)
        if chart.panel:
            axes.set_title(_panel_title(chart.setting(chart.panel, value)), fontsize="medium")
        is_lowest = i + columns >= len(panels)
        axes.tick_params(labelbottom=is_lowest or not shares_x)
        axes.xaxis.label.set_visible(is_lowest)
        axes.yaxis.label.set_visible(i % columns == 0)
    for spare in grid[len(panels) :]:
        spare.remove()
    if chart.hue and chart.hue != chart.panel and chart.kind != "heatmap":
        _legend(grid[columns - 1], chart)
    figure.suptitle(chart.title, x=0.01, ha="left", fontweight="bold", fontsize="large")
    figure.supxlabel(caption, x=0.01, ha="left", fontsize=7.5, color="#555555")
    return figure


def _panel_title(setting: dict[str, Any]) -> str:
    return "\n".join(
        style.short(value) if key == "key" else f"{key_name(key)} = {style.short(value)}"
        for key, value in setting.items()
    )


def _bands(axes: Axes, chart: Chart, table: pd.DataFrame) -> None:
    for colour, _, line in _series(chart, table):
        x = line[chart.x].to_numpy()
        axes.fill_between(x, line["low"], line["high"], color=colour, alpha=0.22, linewidth=0)
        width, marker = (1.4 if len(line) < 200 else 0.8), ("o" if len(line) == 1 else None)
        y = line[chart.y].to_numpy()
        sns.lineplot(x=x, y=y, ax=axes, color=colour, lw=width, marker=marker, estimator=None)
    style.count_axis(axes)
    axes.set(xlabel=chart.x, ylabel=chart.y)
    axes.margins(x=0)


def _points(axes: Axes, chart: Chart, table: pd.DataFrame) -> None:
    place = style.value_axis(axes, style.ordered(chart.table[chart.x].tolist()))
    series = list(_series(chart, table))
    scale = axes.xaxis.get_transform()
    gap = 0.008 * np.ptp(scale.transform(place(chart.table[chart.x])))  # So that no bar is hidden.
    for i, (colour, marker, line) in enumerate(series):
        shift = (i - (len(series) - 1) / 2) * gap
        x = scale.inverted().transform(scale.transform(place(line[chart.x])) + shift)
        y = line[chart.y].to_numpy()
        sns.lineplot(x=x, y=y, ax=axes, color=colour, linewidth=1.2, estimator=None)
        tints = [colour] * len(x)
        if chart.x == "tau" and not chart.hue:
            tints = list(style.colours("tau", list(line[chart.x])).values())
        axes.vlines(x, line["low"], line["high"], colors=tints, linewidth=1.4, zorder=3)
        axes.scatter(x, y, color=tints, marker=marker, s=24, zorder=4)
    axes.set(xlabel=style.axis_name(chart.x), ylabel=chart.y)


def _cloud(axes: Axes, chart: Chart, table: pd.DataFrame) -> None:
    place = style.value_axis(axes, style.ordered(table[chart.x].tolist()), has_value_ticks=False)
    is_dense = len(table) > 100
    for colour, marker, dots in _series(chart, table):
        look: dict[str, Any] = {"s": 5, "alpha": 0.4, "rasterized": True} if is_dense else {"s": 24}
        x, y = place(dots[chart.x]), dots[chart.y]
        axes.scatter(x, y, color=colour, marker=marker, linewidth=0, zorder=3, **look)
        barred = dots[dots["is_joined"]] if is_dense else dots
        axes.vlines(place(barred[chart.x]), barred["low"], barred["high"], colors=[colour], lw=1)
    joined = table[table["is_joined"]]
    axes.plot(place(joined[chart.x]), joined[chart.y], color=style.INK, linewidth=1, zorder=4)
    axes.set(xlabel=style.axis_name(chart.x), ylabel=chart.y)


def _histograms(axes: Axes, chart: Chart, table: pd.DataFrame) -> None:
    for colour, _, runs in _series(chart, table):
        sns.histplot(x=runs[chart.x].to_numpy(), bins=12, color=colour, ax=axes, linewidth=0.3)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set(xlabel=chart.x, ylabel=chart.y)


def _heatmap(axes: Axes, chart: Chart, table: pd.DataFrame) -> None:
    """The table holds every cell, row by row."""
    down, along = (style.ordered(table[key].tolist()) for key in (chart.hue, chart.x))
    cells = table[chart.y].to_numpy().reshape(len(down), len(along))
    frame = pd.DataFrame(cells, list(map(style.short, down)), list(map(style.short, along)))
    texts = [[f"{v:.0f}" if abs(v) >= 100 else number(v) for v in row] for row in cells]
    notes: dict[str, Any] = {"annot": np.array(texts), "fmt": "", "annot_kws": {"fontsize": 7}}
    has_room = max(cells.shape) <= 11
    sns.heatmap(
        frame, ax=axes, cmap="viridis", cbar_kws={"label": chart.y}, **notes if has_room else {}
    )
    axes.invert_yaxis()
    axes.grid(visible=False)
    axes.tick_params(axis="y", rotation=0)
    axes.set(xlabel=style.axis_name(chart.x), ylabel=style.axis_name(str(chart.hue)))


def _bars(axes: Axes, chart: Chart, table: pd.DataFrame) -> None:
    places = np.arange(len(table))
    axes.axvline(0, color="#999999", linewidth=0.8)
    axes.hlines(places, table["low"], table["high"], color=style.INK, linewidth=1.4)
    sns.scatterplot(x=table[chart.y].to_numpy(), y=places, ax=axes, color=style.INK, s=28, zorder=3)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_yticks(places, list(table[chart.x]), fontsize=8)
    axes.set(xlabel=chart.y, ylim=(len(table) - 0.5, -0.5))


_KINDS = {
    "bands": _bands,
    "points": _points,
    "cloud": _cloud,
    "histograms": _histograms,
    "heatmap": _heatmap,
    "bars": _bars,
}


def _split(table: pd.DataFrame, column: str | None) -> Iterator[tuple[Any, pd.DataFrame]]:
    if column is None:
        yield None, table
        return
    values = table[column].tolist()
    for value in dict.fromkeys(values):
        yield value, table[[other == value for other in values]]


def _looks(chart: Chart) -> dict[Any, tuple[Any, str]]:
    """The colour and marker of each value of the hue."""
    if chart.hue is None:
        return {None: (style.INK, "o")}
    colours = style.colours(chart.hue, style.ordered(chart.table[chart.hue].tolist()))
    markers = style.MARKERS * len(colours)
    return {value: (colour, markers[i]) for i, (value, colour) in enumerate(colours.items())}


def _series(chart: Chart, table: pd.DataFrame) -> Iterator[tuple[Any, str, pd.DataFrame]]:
    looks = _looks(chart)
    for value, rows in _split(table, chart.hue):
        yield *looks[value], rows


def _legend(axes: Axes, chart: Chart) -> None:
    looks = list(_looks(chart).items())
    shown = dict(looks[:: math.ceil(len(looks) / _MOST_LEGEND_ENTRIES)])
    handles = [
        Line2D([], [], color=colour, marker="" if chart.kind == "bands" else marker, linewidth=2)
        for colour, marker in shown.values()
    ]
    settings = [chart.setting(str(chart.hue), value) for value in shown]
    title = ",\n".join(textwrap.fill(key_name(key), 16) for key in settings[0])
    # The space is there because a leading _ would hide an entry.
    labels = [" " + ", ".join(map(style.short, setting.values())) for setting in settings]
    axes.legend(handles, labels, title=title, loc="upper left", bbox_to_anchor=(1.0, 1.0))
