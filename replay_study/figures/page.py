"""`report.html`: one page that needs no network, and carries its own downloads."""

import base64
import gzip
import hashlib
import json
import shlex
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from replay_study.analysis.content import Chooser, Report, ReportSection
from replay_study.analysis.names import key_name
from replay_study.config.keys import spell
from replay_study.figures import style
from replay_study.figures.libraries import libraries
from replay_study.figures.tables import cell_texts
from replay_study.messages.wording import count
from replay_study.store.study import Study

FIRST_ROWS = 100
CARRIED = 2_000_000
"""Bytes of downloads, as packed. The page links to the rest, in the folder beside it."""

_DRAWING_PACKAGES = ("replay-study", "numpy", "scipy", "pandas", "matplotlib", "seaborn")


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
        "layout": _layout,
    }
    return environment.get_template("page.html.jinja").render(
        study=study,
        report=report,
        sections=[section for section in report.sections if _has_content(section, charts)],
        charts=charts,
        tables=tables,
        flags=flags,
        libraries=libraries(),
        chooser=_chooser(report.chooser),
        versions={name: version(name) for name in _DRAWING_PACKAGES},
        first_rows=FIRST_ROWS,
        carried=_carried(list(charts.values()), list(tables.values())),
    )


def _carried(charts: list[Export], tables: list[Export]) -> dict[tuple[str, str], str]:
    """By stem and kind: each table's CSV, of which a filter saves a part, and the smallest others.

    A PNG is in the page already, as an image.
    """
    files = {(e.stem, k): e.files[k] for e in [*charts, *tables] for k in e.files if k != "png"}
    carried, room = {(e.stem, "csv"): _packed(files.pop((e.stem, "csv"))) for e in tables}, CARRIED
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


def _layout(frame: pd.DataFrame) -> dict[str, Any]:
    """What `Listing` in tables.js needs to know. The columns before the first number are pinned."""
    is_numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    keys = {*frame.columns, *frame.get("key", ())}
    headings = {key: _heading(key) for key in sorted(keys)}
    return {"keys": list(frame.columns), "headings": headings, "pinned": is_numeric.index(True)}


def _chooser(chooser: Chooser) -> dict[str, Any]:
    settings, scores, chosen, outlines = chooser
    frame = settings.join(scores.add_prefix("score on "))
    rows = cell_texts(frame)
    names = (repr(row[: len(settings.columns)]).encode() for row in rows)
    return {
        "layout": _layout(frame),
        "rows": rows,
        "ids": [hashlib.sha256(name).hexdigest()[:10] for name in names],
        "chosen": chosen,
        "colours": style.distinct_colours(),
        "outlines": [
            own._asdict() | {"x": own.x.tolist(), "bands": _base64(_short_floats(own.bands))}
            for own in outlines
        ],
    }


def _short_floats(values: np.ndarray) -> bytes:
    """As float32, rounded to the first three of its four bytes, which keep about five digits."""
    with np.errstate(over="ignore"):
        bits = values.astype("<f4").view("<u4")
    return bytes(((bits + 0x80) & 0xFFFFFF00).astype("<u4").tobytes())
