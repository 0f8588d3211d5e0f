"""Write a table as CSV, Markdown or LaTeX. A user's text stays text in each."""

import math
import re
from itertools import repeat
from typing import Any

import pandas as pd

from replay_study.analysis.content import ENVIRONMENT, Report
from replay_study.analysis.names import key_name
from replay_study.config.keys import spell
from replay_study.figures.latex import escaped
from replay_study.messages.tables import as_text, with_encoding_mark
from replay_study.messages.wording import number, with_interval


def cell_texts(frame: pd.DataFrame) -> list[list[str]]:
    """Row by row. Statistics are rounded, and config values are exact."""
    columns = [
        list(map(_text, column.tolist(), repeat(column.dtype == object)))
        for _, column in frame.items()
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def to_csv(frame: pd.DataFrame) -> str:
    """At full precision, for Excel and pandas alike once it is encoded as UTF-8."""

    def cell(value: Any) -> str:
        return as_text(value) if isinstance(value, str) else _text(value, is_exact=True)

    safe = frame.rename(columns=as_text)
    for name, column in safe.items():
        if not pd.api.types.is_numeric_dtype(column):
            safe[name] = list(map(cell, column.tolist()))
    return with_encoding_mark(safe.to_csv(index=False, lineterminator="\n"))


def to_markdown(frame: pd.DataFrame) -> str:
    def line(cells: Any) -> str:
        escaped = (
            re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(cell.split())) for cell in cells
        )
        return f"| {' | '.join(escaped)} |\n"

    rule = ["--:" if pd.api.types.is_numeric_dtype(kind) else "---" for kind in frame.dtypes]
    return "".join(map(line, [frame.columns, rule, *cell_texts(frame)]))


def to_latex(frame: pd.DataFrame) -> str:
    """A `tabular` for the booktabs package."""

    def line(cells: Any) -> str:
        return " & ".join(map(escaped, cells)) + " \\\\\n"

    align = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    body = "".join(map(line, cell_texts(frame)))
    head = f"\\begin{{tabular}}{{{align}}}\n\\toprule\n{line(frame.columns)}\\midrule\n"
    return f"{head}{body}\\bottomrule\n\\end{{tabular}}\n"


def score_table(report: Report, has_numbers: bool = False) -> pd.DataFrame:
    """For a paper: a row per setting, and each environment's mean with its interval.

    That is one column of text, with a dagger if it is fragile, or else a column for each number.
    """
    summary, aggregate = report.tables["summary"].frame, report.tables.get("aggregate")
    keys = list(summary.columns[1 : summary.columns.get_loc("mean")])
    parts = dict(list(summary.groupby(ENVIRONMENT, sort=False)))
    if aggregate and set(keys) <= set(aggregate.frame):
        parts["all, normalised"] = aggregate.frame
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for name, own in parts.items():
        for run in own.to_dict("records"):
            row = rows.setdefault(tuple(run[key] for key in keys), {})
            if has_numbers:
                row |= {f"{name} {part}": run[part] for part in ("mean", "low", "high", "fragile")}
            elif not math.isnan(run["mean"]):
                text = with_interval(run["mean"], run["low"], run["high"])
                row[name] = f"{text} †" if run["fragile"] else text
    settings = pd.DataFrame(list(rows), columns=list(map(key_name, keys)), dtype=object)
    return pd.concat([settings, pd.DataFrame(rows.values())], axis=1)


def score_latex(report: Report, measure: str) -> str:
    comment = f"% Mean {measure}, with its 95% interval. A dagger marks a fragile one."
    return f"{comment}\n{to_latex(score_table(report))}"


def _text(value: Any, is_exact: bool) -> str:
    if is_exact or isinstance(value, str):
        return "" if value != value else spell(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "never" if value == math.inf else number(value)
    return "" if value is pd.NA else f"{value:,}"
