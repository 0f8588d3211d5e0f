"""Colours and axes that are the same in every figure."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from replay_study.analysis.names import ARM, key_name
from replay_study.config.keys import sort_key, spell
from replay_study.messages.errors import UsageError

INK = "#333333"
MARKERS = "osD^vPXp"

# Okabe and Ito's colours for τ, and Paul Tol's muted ones for other keys: both are safe for
# colour-blind readers.
_TAU_COLOURS = {
    0.25: "#999999",
    0.5: "#B8A800",
    1: "#0072B2",
    2: "#56B4E9",
    4: "#D55E00",
    8: "#009E73",
    16: "#E69F00",
    32: "#CC79A7",
    64: "#000000",
}
_OTHER_COLOURS = (
    "#332288",
    "#CC6677",
    "#117733",
    "#DDAA33",
    "#882255",
    "#44AA99",
    "#AA4499",
    "#88CCEE",
)
_MOST_TICKS = 12


def theme() -> AbstractContextManager[None]:
    settings: Any = {
        "font.size": 8.5,
        "xtick.labelsize": 8,
        "ytick.labelsize": 8,
        "axes.axisbelow": True,
        "axes.edgecolor": INK,
        "legend.columnspacing": 1.2,
        "legend.handlelength": 1.4,
        "legend.handletextpad": 0.3,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.color": "#EBEBEB",
        "font.sans-serif": ["DejaVu Sans"],
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "text.parse_math": False,  # A name with $ in it is text.
    }
    return mpl.rc_context(settings)


class ThemedFigure(Figure):
    """Matplotlib reads some settings only as it saves, such as how a PDF embeds its fonts."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with theme():
            super().savefig(*arguments, **options)


def colours(key: str | None, values: Sequence[Any]) -> dict[Any, Any]:
    """A value of τ, or an arm, has the same colour in every figure."""
    shade = mpl.colormaps["viridis"]
    if key == "tau":
        return {tau: _TAU_COLOURS.get(tau) or shade((math.log2(tau) + 3) / 10) for tau in values}
    ranks = [arm.rank for arm in values] if key == ARM else list(range(len(values)))
    is_many = max(ranks) >= len(_OTHER_COLOURS)
    palette = [
        shade(0.9 * rank / max(ranks)) if is_many else _OTHER_COLOURS[rank] for rank in ranks
    ]
    return dict(zip(values, palette, strict=True))


def looks(
    key: str | None, values: Sequence[Any], chosen: Sequence[Any] | Mapping[Any, Any] = ()
) -> dict[Any, tuple[Any, str]]:
    """Each value's colour and marker. Colours may be chosen by value, or in the legend's order."""
    usual = colours(key, ordered(values)) if key else {None: INK}
    if not isinstance(chosen, Mapping):
        if len(chosen) not in (0, len(usual)):
            raise UsageError(f"colours: the figure needs {len(usual)}, and got {len(chosen)}")
        chosen = dict(zip(usual, chosen, strict=False))
    for value, colour in chosen.items():
        if value not in usual:
            raise UsageError(f"colours: the figure has no line {spell(value)}")
        if not is_color_like(colour):
            raise UsageError(f"colours: {colour} is not a colour that Matplotlib knows")
    every = (usual | dict(chosen)).items()
    return {value: (colour, MARKERS[i % len(MARKERS)]) for i, (value, colour) in enumerate(every)}


def ordered(values: Any) -> list[Any]:
    return sorted(set(values), key=sort_key)


def short(value: Any) -> str:
    """A config value, as a tick or legend shows it."""
    if type(value) in (int, float) and value >= 1000 and value % 1000 == 0:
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
    is_numeric = all(type(value) in (int, float) for value in values)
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
