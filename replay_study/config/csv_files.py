"""Read a CSV file as people and spreadsheets save it."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from replay_study.messages.errors import UsageError

_SEPARATORS = ",;\t"
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_INDEX_HEADINGS = "", "Unnamed: 0"
"""pandas writes its row numbers under these."""


class Row(NamedTuple):
    place: str
    """As in `runs.csv, line 7`."""
    cells: dict[str, str]
    """By heading, without the empty ones. A number has a decimal point."""


def read_csv(file: Path) -> tuple[list[str], list[Row]]:
    """The headings and the rows. Empty rows, and lines that start with #, are passed over."""
    try:
        lines = file.expanduser().read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise UsageError(f"{file}: the file is not UTF-8; save it as CSV UTF-8") from None
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    lines = ["" if line.startswith(("#", "sep=")) else line for line in lines]
    separator = max(_SEPARATORS, key=next((line for line in lines if line.strip()), "").count)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        records = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{file}, line {reader.line_num}: {error}") from None
    records = [(line, cells) for line, cells in records if any(cells)]
    if len(records) < 2:
        raise UsageError(f"{file}: should have a row of headings, and rows under it")
    (first, headings), *records = records
    named = {i: name for i, name in enumerate(headings) if i or name not in _INDEX_HEADINGS}
    for name in filter(None, named.values()):
        if headings.count(name) > 1:
            raise UsageError(f"{file}, line {first}: two columns are headed {name}")
    rows = []
    for line, cells in records:
        place = f"{file}, line {line}"
        if any(cell and not named.get(i) for i, cell in enumerate(cells) if i):
            raise UsageError(f"{place}: has a value under no heading; line {first} should have all")
        if len(cells) <= max(i for i, name in named.items() if name):
            raise UsageError(f"{place}: has fewer cells than there are headings")
        filled = ((named[i], cell) for i, cell in enumerate(cells) if cell and i in named)
        rows.append(Row(place, {name: _plain(c, separator, place) for name, c in filled}))
    return [name for name in named.values() if name], rows


def _plain(cell: str, separator: str, place: str) -> str:
    if _THOUSANDS.fullmatch(cell) and (separator == ";" or "," in cell):
        raise UsageError(
            f"{place}: {cell} may be in thousands or have decimals; "
            "save the table with commas between its cells, and no thousands separators"
        )
    return cell.replace(",", ".") if separator != "," and _DECIMAL_COMMA.fullmatch(cell) else cell
