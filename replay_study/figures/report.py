"""`report.html`: one page that needs no network and no other file."""

import base64
import shlex
from collections.abc import Callable
from typing import Any

import jinja2
import pandas as pd

from replay_study.analysis.content import Part, key_name
from replay_study.config.keys import spell
from replay_study.figures.tables import cell_texts
from replay_study.messages.wording import count
from replay_study.store.study import Study

MOST_ROWS = 100


def render_report(
    study: Study, parts: list[Part], stem: Callable[[Part, str], str], images: dict[str, bytes]
) -> str:
    """`stem` gives a table's or chart's path in the study, and `images` the PNG for a stem."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__), "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "shell": shlex.join,
        "count": count,
        "rows": _rows,
        "heading": lambda column: key_name(column).replace("_", " "),
    }
    swept, first = set(study.swept), next(iter(study.configs.values()))
    fixed = {key: spell(v) for key, v in first.items() if key not in swept and v is not None}
    return environment.get_template("report.html.jinja").render(
        study=study, parts=parts, stem=stem, images=images, fixed=fixed, most_rows=MOST_ROWS
    )


def _rows(frame: pd.DataFrame) -> list[list[tuple[str, Any]]]:
    """Each cell's text, and its exact number if it has one, to sort by."""
    shown = frame.head(MOST_ROWS)
    return [
        [
            (
                text,
                repr(value).replace("inf", "Infinity")
                if text and type(value) in (int, float)
                else None,
            )
            for text, value in zip(texts, values, strict=True)
        ]
        for texts, values in zip(cell_texts(shown), shown.astype(object).to_numpy(), strict=True)
    ]
