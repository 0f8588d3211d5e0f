"""Each kind of chart is one function that fills one panel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from replay_study.analysis.content import Chart
from replay_study.analysis.names import ARM
from replay_study.figures import style
from replay_study.messages.wording import number

Looks = dict[Any, tuple[Any, str]]
"""The colour and marker of each value of the hue."""


def split(table: pd.DataFrame, column: str | None) -> Iterator[tuple[Any, pd.DataFrame]]:
    """In the order in which the values first appear."""
    if column is None:
        yield None, table
        return
    places: dict[Any, list[int]] = {}
    for i, value in enumerate(table[column].tolist()):
        places.setdefault(value, []).append(i)
    for value, own in places.items():
        yield value, table.iloc[own]


def _bands(axes: Axes, chart: Chart, table: pd.DataFrame, looks: Looks) -> None:
    for value, line in split(table, chart.hue):
        x, y, low, high = (line[name].to_numpy(float) for name in (chart.x, chart.y, "low", "high"))
        colour = looks[value][0]
        axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
        width, marker = (1.4 if len(line) < 200 else 1.0), ("o" if len(line) == 1 else None)
        axes.plot(x, y, color=colour, linewidth=width, marker=marker)
    if table[chart.x].max() >= 1000:
        style.count_axis(axes)
    _label(axes, chart)
    axes.margins(x=0)


def _points(axes: Axes, chart: Chart, table: pd.DataFrame, looks: Looks) -> None:
    values = style.ordered(chart.table[chart.x].tolist())
    place, scale = style.value_axis(axes, values), axes.xaxis.get_transform()
    gap = 0.015 * np.ptp(scale.transform(place(values)))  # So that no bar is hidden.
    series = list(split(table, chart.hue))
    for i, (value, line) in enumerate(series):
        colour, marker = looks[value]
        shift = (i - (len(series) - 1) / 2) * gap
        x = scale.inverted().transform(scale.transform(place(line[chart.x])) + shift)
        axes.vlines(x, line["low"], line["high"], colors=[colour], linewidth=1.2)
        joint = "" if chart.x == ARM else "-"
        axes.plot(x, line[chart.y], color=colour, marker=marker, ms=4, linestyle=joint, lw=1.2)
    _label(axes, chart)


def _cloud(axes: Axes, chart: Chart, table: pd.DataFrame, looks: Looks) -> None:
    place = style.value_axis(axes, style.ordered(table[chart.x].tolist()), has_value_ticks=False)
    is_dense = len(table) > 100
    for value, dots in split(table, chart.hue):
        colour, marker = looks[value]
        look: dict[str, Any] = {"s": 5, "alpha": 0.4, "rasterized": True} if is_dense else {"s": 24}
        x, y = place(dots[chart.x]), dots[chart.y]
        axes.scatter(x, y, color=colour, marker=marker, linewidth=0, zorder=3, **look)
        barred = dots[dots["is_joined"]] if is_dense else dots
        axes.vlines(place(barred[chart.x]), barred["low"], barred["high"], colors=[colour], lw=1)
    joined = table[table["is_joined"]]
    axes.plot(place(joined[chart.x]), joined[chart.y], color=style.INK, linewidth=1, zorder=4)
    _label(axes, chart)


def _histograms(axes: Axes, chart: Chart, table: pd.DataFrame, looks: Looks) -> None:
    for value, runs in split(table, chart.hue):
        sns.histplot(x=runs[chart.x], bins=12, element="step", color=looks[value][0], ax=axes)
    _label(axes, chart)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _heatmap(axes: Axes, chart: Chart, table: pd.DataFrame, _: Looks) -> None:
    """The table holds every cell, row by row."""
    down, along = (style.ordered(table[key].tolist()) for key in (chart.hue, chart.x))
    cells = table[chart.y].to_numpy().reshape(len(down), len(along))
    sns.heatmap(
        pd.DataFrame(cells, map(style.short, down), map(style.short, along)),
        annot=np.vectorize(number)(cells) if max(cells.shape) <= 9 else False,
        fmt="",
        annot_kws={"fontsize": 7, "in_layout": False},
        cmap="mako",
        cbar_kws={"label": chart.y},
        ax=axes,
    )
    axes.invert_yaxis()
    axes.tick_params(axis="y", labelrotation=0)
    axes.set(xlabel=style.axis_name(chart.x), ylabel=style.axis_name(str(chart.hue)))


def _bars(axes: Axes, chart: Chart, table: pd.DataFrame, _: Looks) -> None:
    places = np.arange(len(table))
    axes.axvline(0, color="#999999", linewidth=0.8)
    axes.hlines(places, table["low"], table["high"], color=style.INK, linewidth=1.4)
    axes.plot(table[chart.y].to_numpy(), places, "o", color=style.INK, markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_yticks(places, list(table[chart.x]))
    axes.tick_params(axis="y", length=0)
    axes.set(xlabel=chart.y_label or chart.y, ylim=(len(table) - 0.5, -0.5))


def _label(axes: Axes, chart: Chart) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.set(xlabel=style.axis_name(chart.x), ylabel=chart.y_label or chart.y)


MARKS = {
    "bands": _bands,
    "points": _points,
    "cloud": _cloud,
    "histograms": _histograms,
    "heatmap": _heatmap,
    "bars": _bars,
}
