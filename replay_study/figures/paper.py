"""One figure or one table, made to measure for a paper."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from replay_study.analysis import Options, analyse
from replay_study.analysis.content import ENVIRONMENT, Report
from replay_study.analysis.model.scores import MEASURES
from replay_study.analysis.names import setting_name
from replay_study.figures import style
from replay_study.figures.draw import draw
from replay_study.figures.tables import score_latex
from replay_study.messages.errors import UsageError
from replay_study.messages.wording import listing
from replay_study.store.study import Study, open_study

Source = Study | str | os.PathLike[str]

SMALLEST, LARGEST = 1.5, 50


def figure(
    study: Source,
    name: str = "learning_curves",
    *,
    width: float | None = None,
    height: float | None = None,
    colours: Sequence[Any] | Mapping[Any, Any] = (),
    caption: bool = True,
    **options: Any,
) -> Figure:
    """One of the report's figures, at this size in inches.

    `options` are those of `analysis.Options`: `lines` chooses and labels the lines, `where`
    narrows the runs, and `smooth` is stated on the axis. `colours` is a list in the legend's
    order, or maps labels to colours.
    """
    for side, inches in {"width": width, "height": height}.items():
        if inches is not None and not SMALLEST <= inches <= LARGEST:
            raise UsageError(f"{side}={inches:g}: should be from {SMALLEST} to {LARGEST} inches")
    charts = _report(study, options).charts
    if name not in charts:
        raise UsageError(f"{name}: no such figure. These runs give {', '.join(charts)}")
    if options.get("smooth") and charts[name].y != "return":
        raise UsageError(f"smooth applies to curves of the return, and not to {name}")
    chart = charts[name]
    if chosen := [setting_name(*condition) for condition in _conditions(options)]:
        chart.remarks.append(f"Only runs with {listing(chosen)}.")
    with style.theme():
        return draw(chart, width, height, colours, caption).figure


def latex_table(study: Source, **options: Any) -> str:
    """A `tabular` for booktabs: each setting's mean and 95% interval on each environment."""
    return score_latex(_report(study, options), MEASURES[Options(**options).score].name)


def _conditions(options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """But for the environment, which a figure always names."""
    for key, wanted in options.get("where", {}).items():
        if key != ENVIRONMENT:
            yield key, wanted[0] if isinstance(wanted, list) and len(wanted) == 1 else wanted


def _report(study: Source, options: dict[str, Any]) -> Report:
    return analyse(study if isinstance(study, Study) else open_study(study), Options(**options))
