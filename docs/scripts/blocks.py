"""A page's generated blocks, each between `<!-- NAME -->` and `<!-- end -->`."""

from pathlib import Path

DOCS = Path(__file__).parents[1]


def filled(page: str, blocks: dict[str, str]) -> str:
    for name, content in blocks.items():
        before, rest = page.split(opening := f"<!-- {name} -->\n")
        page = before + opening + content + rest[rest.index("<!-- end -->") :]
    return page


def fill(page: Path, blocks: dict[str, str]) -> None:
    page.write_text(filled(page.read_text(), blocks))
