"""Colours and axes that are the same in every figure."""

import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from replay_study.analysis.content import Chart
from replay_study.analysis.names import ARM, is_number, key_name
from replay_study.config.keys import sort_key, spell
from replay_study.figures.font import font_name
from replay_study.messages.errors import UsageError

INK = "#333333"
MARKERS = "osD^vPXp"

_MOST_TICKS = 12


def theme() -> AbstractContextManager[None]:
    settings: Any = {
        **sns.axes_style("whitegrid", {"grid.color": "#EBEBEB", "axes.edgecolor": INK}),
        **sns.plotting_context("paper", font_scale=0.9),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.columnspacing": 1.2,
        "legend.handlelength": 1.4,
        "legend.handletextpad": 0.3,
        "legend.frameon": False,
        "font.sans-serif": [font_name()],
        "pdf.fonttype": 42,
        "text.parse_math": False,  # A name with $ in it is text.
    }
    return mpl.rc_context(settings)


class ThemedFigure(Figure):
    """Matplotlib reads some settings only as it saves, such as how a PDF embeds its fonts."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with theme():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """For a notebook, which shows a figure by itself only once pyplot has made one."""
        self.savefig(picture := io.BytesIO(), format="png", dpi=150)
        return picture.getvalue()


def colours(key: str, values: Sequence[Any]) -> dict[Any, Any]:
    """For a key's sorted values. Numbers run from dark to light, and names get distinct hues."""
    if len(values) > 1 and all(value is None or is_number(value) for value in values):
        shades = sns.color_palette("viridis", as_cmap=True)(np.linspace(0.05, 0.8, len(values)))
        return dict(zip(values, map(tuple, shades), strict=True))
    ranks = [arm.rank for arm in values] if key == ARM else range(len(values))
    hues = sns.color_palette("colorblind" if max(ranks) < 10 else "husl", max(ranks) + 1)
    return {value: hues[rank] for value, rank in zip(values, ranks, strict=True)}


def distinct_colours() -> list[str]:
    return list(sns.color_palette("colorblind").as_hex())


def looks(
    chart: Chart, chosen: Sequence[Any] | Mapping[Any, Any] = ()
) -> dict[Any, tuple[Any, str]]:
    """Each hue's colour and marker. Colours may be chosen by value, or in the legend's order."""
    usual: dict[Any, Any] = {None: INK}
    if chart.hue:
        values = ordered(chart.table[chart.hue].tolist())
        every = colours(chart.hue, ordered([*values, *chart.hues]))
        usual = {value: every[value] for value in values}
    if not isinstance(chosen, Mapping):
        if len(chosen) not in (0, len(usual)):
            raise UsageError(f"colours: the figure needs {len(usual)}, and got {len(chosen)}")
        chosen = dict(zip(usual, chosen, strict=False))
    for value, colour in chosen.items():
        if value not in usual:
            raise UsageError(f"colours: the figure has no line {spell(value)}")
        if not is_color_like(colour):
            raise UsageError(f"colours: {colour} is not a colour that Matplotlib knows")
    final = (usual | dict(chosen)).items()
    return {value: (colour, MARKERS[i % len(MARKERS)]) for i, (value, colour) in enumerate(final)}


def ordered(values: Any) -> list[Any]:
    return sorted(set(values), key=sort_key)


def short(value: Any) -> str:
    """A config value, as a tick or legend shows it."""
    if is_number(value) and value >= 1000 and value % 1000 == 0:
        return f"{value // 10**6:.0f}M" if value % 10**6 == 0 else f"{value // 1000:.0f}k"
    text = "none" if value is None else f"{value:.4g}" if isinstance(value, float) else spell(value)
    return text if len(text) <= 28 else f"{text[:13]}…{text[-14:]}"


def axis_name(key: str) -> str:
    return "τ (updates per step)" if key == "tau" else key_name(key)


def count_axis(axes: Axes) -> None:
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))


def value_axis(axes: Axes, values: list[Any], has_value_ticks: bool = True) -> Callable[[Any], Any]:
    """Lay sorted values along x, on a log scale if they are geometric. Returns their positions."""
    is_numeric = all(is_number(value) for value in values)
    places = np.array(values if is_numeric else range(len(values)), float)
    # Else a first series at one value can give a log axis no width, and NumPy warns.
    axes.update_datalim(np.column_stack([places, places]), updatey=False)
    if is_numeric and _is_geometric(places):
        axes.set_xscale("log")
        multiples = (1.0, 2.0, 5.0) if places[-1] < 100 * places[0] else (1.0,)
        axes.xaxis.set_major_locator(LogLocator(subs=multiples))
        axes.xaxis.set_minor_locator(NullLocator())
    if not is_numeric or (has_value_ticks and len(values) <= _MOST_TICKS):
        labels = [short(value) for value in values]
        along = np.log(places) if axes.get_xscale() == "log" else places
        for crowded in np.flatnonzero(np.diff(along) < 0.07 * np.ptp(along)):
            labels[crowded] = ""
        is_long = sum(map(len, labels)) > 30
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(places, labels, **(slant if is_long else {}))
    elif places[-1] >= 1000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        axes.xaxis.set_major_formatter("{x:g}")
    if not is_numeric:
        axes.set_xlim(-0.5, len(values) - 0.5)
    position = dict(zip(values, places, strict=True))
    return lambda column: np.array([position[value] for value in column])


def _is_geometric(values: np.ndarray) -> bool:
    """Whether the values are spread more evenly on a log scale."""
    if values[0] <= 0 or values[-1] < 3 * values[0]:
        return False
    gaps, log_gaps = np.diff(values), np.diff(np.log(values))
    return len(values) == 2 or bool(log_gaps.max() / log_gaps.sum() <= gaps.max() / gaps.sum())
