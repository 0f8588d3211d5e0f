"""Write a table as CSV, Markdown or LaTeX. A user's text stays text in each."""

import math
import re
from itertools import repeat
from typing import Any

import pandas as pd

from replay_study.analysis.content import ENVIRONMENT
from replay_study.analysis.names import key_name
from replay_study.config.keys import spell
from replay_study.messages.wording import number, with_interval

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "τ": r"$\tau$",
    "γ": r"$\gamma$",
    "×": r"$\times$",
}


def cell_texts(frame: pd.DataFrame) -> list[list[str]]:
    """Row by row. Statistics are rounded, and config values are exact."""
    columns = [
        list(map(_text, column.tolist(), repeat(column.dtype == object)))
        for _, column in frame.items()
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def to_csv(frame: pd.DataFrame) -> str:
    """At full precision."""
    safe = frame.rename(columns=_not_a_formula)
    for name, column in safe.items():
        if not pd.api.types.is_numeric_dtype(column):
            safe[name] = list(map(_not_a_formula, column.tolist()))
    return str(safe.to_csv(index=False, lineterminator="\n"))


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
        text = " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells)
        return re.sub(r"(?<![^ (])-(?=\d)", "$-$", text) + " \\\\\n"

    align = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    body = "".join(map(line, cell_texts(frame)))
    head = f"\\begin{{tabular}}{{{align}}}\n\\toprule\n{line(frame.columns)}\\midrule\n"
    return f"{head}{body}\\bottomrule\n\\end{{tabular}}\n"


def scores_by_environment(summary: pd.DataFrame, aggregate: pd.DataFrame | None) -> pd.DataFrame:
    """For a paper: a row per setting, and a column of mean and interval per environment."""
    keys = list(summary.columns[1 : summary.columns.get_loc("n")])
    parts = dict(list(summary.groupby(ENVIRONMENT, sort=False)))
    if aggregate is not None and set(keys) <= set(aggregate):
        parts["all, normalised"] = aggregate
    rows: dict[tuple[Any, ...], dict[str, str]] = {}
    for name, own in parts.items():
        for *setting, mean, low, high in own[[*keys, "mean", "low", "high"]].to_numpy(object):
            text = "" if math.isnan(mean) else with_interval(mean, low, high)
            rows.setdefault(tuple(setting), {})[name] = text
    cells = [[*setting, *(own.get(name, "") for name in parts)] for setting, own in rows.items()]
    return pd.DataFrame(cells, columns=[*map(key_name, keys), *parts], dtype=object)


def _text(value: Any, is_exact: bool) -> str:
    if is_exact or isinstance(value, str):
        return "" if value != value else spell(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "never" if value == math.inf else number(value)
    return "" if value is pd.NA else f"{value:,}"


def _not_a_formula(value: Any) -> str:
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_risky else _text(value, is_exact=True)
