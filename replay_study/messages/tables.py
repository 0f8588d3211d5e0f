"""Tables for a terminal."""

from collections.abc import Sequence


def align(rows: Sequence[Sequence[object]], left: int = 0) -> str:
    """The first `left` columns are flush left, and the others flush right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    sides = "<" * left + ">" * len(widths)
    return "\n".join("  ".join(map("{!s:{}{}}".format, row, sides, widths)) for row in rows)
