"""`table=FILE.csv`: a configuration for each row, with keys as the headings."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from replay_study.config.command import CommandConfig
from replay_study.config.compose import Composer
from replay_study.config.csv_files import read_csv
from replay_study.config.keys import FIELDS, field_of
from replay_study.config.overrides import Axis
from replay_study.config.validate import unknown_key
from replay_study.messages.errors import UsageError, naming

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)


class TableRow(NamedTuple):
    axes: list[Axis]
    place: str | None = None


def table_rows(composer: Composer, file: str) -> list[TableRow]:
    """A cell is read as on the command line. An empty one leaves its key as it is."""
    headings, rows = read_csv(Path(file))
    for key in headings:
        if not (field_of(key) or f"{key}.name" in FIELDS):
            raise UsageError(f"{file}: the heading {unknown_key(key, None)}")
        if key.partition(".")[0] in CommandConfig.model_fields and key != "seed":
            raise UsageError(f"{file}: {key} holds for the whole command, so it is no column")

    @cache
    def axis_of(key: str, cell: str) -> Axis:
        if field_of(key) and (number := _NUMBER.fullmatch(cell)):  # Hydra's parser is slow.
            value = float(cell) if number[2] or number[3] else int(cell)
            return Axis(key, [value], None, f"++{key}={cell}")
        (axis,) = composer.parse([f"{key}={cell}"])
        if len(axis.values) > 1:
            raise UsageError(f"{key}={cell}: a cell holds one value; write a list in brackets")
        return axis

    found = []
    for place, cells in rows:
        with naming(place):
            found.append(TableRow([axis_of(*setting) for setting in cells.items()], place))
    return found
