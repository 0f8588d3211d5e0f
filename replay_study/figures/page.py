"""`report.html`: one page that needs no network, and carries its own downloads."""

import base64
import gzip
import json
import shlex
from collections.abc import Sequence
from importlib import resources
from importlib.metadata import version
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from replay_study.analysis.content import Outline, Report, ReportSection
from replay_study.analysis.names import key_name
from replay_study.config.keys import spell
from replay_study.figures.tables import cell_texts
from replay_study.messages.wording import count, number
from replay_study.store.study import Study

FIRST_ROWS = 100
CARRIED = 2_000_000
"""Bytes of downloads, as packed. The page links to the rest, in the folder beside it."""
LEVELS = 999
"""Curves are rounded to this many levels, which is finer than a plot's pixels."""

_DRAWING_PACKAGES = ("replay-study", "numpy", "scipy", "pandas", "matplotlib", "plotly")


class Export(NamedTuple):
    stem: str
    """Its path in the study, without a suffix."""
    files: dict[str, bytes]
    size: tuple[int, int] | None = None
    """Of a figure's image, in pixels, without its caption."""


def render_page(
    study: Study,
    report: Report,
    charts: dict[str, Export],
    tables: dict[str, Export],
    flags: Sequence[str],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__), "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": _base64,
        "packed": _packed,
        "shell": shlex.join,
        "count": count,
        "spell": spell,
        "cells": cell_texts,
        "heading": _heading,
    }
    library = (resources.files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return environment.get_template("page.html.jinja").render(
        study=study,
        report=report,
        sections=[section for section in report.sections if _has_content(section, charts)],
        charts=charts,
        tables=tables,
        flags=flags,
        library=library,
        chooser=_chooser(report.outlines),
        versions={name: version(name) for name in _DRAWING_PACKAGES},
        first_rows=FIRST_ROWS,
        carried=_carried([*charts.values(), *tables.values()]),
    )


def _carried(exports: list[Export]) -> dict[tuple[str, str], str]:
    """The smallest files that fit, by stem and kind. A PNG is in the page already, as an image."""
    files = {(e.stem, kind): e.files[kind] for e in exports for kind in e.files if kind != "png"}
    carried, room = {}, CARRIED
    for name in sorted(files, key=lambda name: len(files[name])):
        packed = _packed(files[name])
        if (room := room - len(packed)) < 0:
            break
        carried[name] = packed
    return carried


def _has_content(section: ReportSection, drawn: dict[str, Export]) -> bool:
    has_chart = any(chart.name in drawn for chart in section.charts)
    return bool(has_chart or section.findings or section.notes or section.tables)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _packed(content: Any) -> str:
    """What `unpack` in page.js reads. Being base64, it can close no tag."""
    raw = (
        content
        if isinstance(content, bytes)
        else json.dumps(content, separators=(",", ":")).encode()
    )
    return _base64(gzip.compress(raw, compresslevel=4, mtime=0))


def _heading(column: str) -> str:
    return key_name(column).replace("_", " ") if column.isidentifier() else key_name(column)


def _chooser(outlines: list[Outline]) -> dict[str, Any]:
    """A row for each setting, with its score and its curve on each environment that has it."""
    extra = ["label", "score", "is_shown"]
    every = pd.concat([outline.settings.astype(object) for outline in outlines])
    shown = set(every["label"][every["is_shown"].astype(bool)])
    every = every.drop_duplicates("label")
    if len(every) > FIRST_ROWS:  # What is ticked must be in sight.
        every = every.sort_values("is_shown", ascending=False, kind="stable")
    labels, keys = every["label"].tolist(), list(every.columns.drop(extra))
    rows = [
        ["" if value != value else spell(value) for value in row] for row in every[keys].to_numpy()
    ]
    plots = []
    for outline in outlines:
        own = pd.Index(outline.settings["label"]).get_indexer(labels)
        scores = outline.settings["score"].to_numpy()
        for row, i in zip(rows, own, strict=True):
            row.append(number(scores[i]) if i >= 0 else "")
        floor, unit = outline.mean.min(), np.ptp(outline.mean) / LEVELS or 1.0
        levels = np.nan_to_num([outline.mean - floor, outline.half_width]) / unit
        steps = np.diff(levels.round().astype(int), prepend=0)  # Small numbers pack better.
        plots.append(
            {"name": outline.environment, "unit": outline.unit, "caption": outline.caption}
            | {"x": outline.x.tolist(), "floor": floor, "scale": unit, "own": own.tolist()}
            | {"mean": steps[0].tolist(), "half": steps[1].tolist()}
        )
    columns = [*keys, *(f"score on {outline.environment}" for outline in outlines)]
    chosen = [row for row, label in enumerate(labels) if label in shown]
    return {"columns": columns, "rows": rows, "labels": labels, "chosen": chosen, "plots": plots}
