"""Tables for a terminal, and text for a spreadsheet."""

from collections.abc import Sequence


def align(rows: Sequence[Sequence[object]], left: int = 0) -> str:
    """The first `left` columns are flush left, and the others flush right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    sides = "<" * left + ">" * len(widths)
    return "\n".join("  ".join(map("{!s:{}{}}".format, row, sides, widths)) for row in rows)


def as_text(cell: str) -> str:
    """For a CSV file. An apostrophe keeps a spreadsheet from taking a text for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def with_encoding_mark(csv: str) -> str:
    """Excel reads UTF-8 only after a byte order mark, which pandas skips. ASCII needs none."""
    return csv if csv.isascii() else f"\N{BYTE ORDER MARK}{csv}"
