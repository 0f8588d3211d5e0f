"""A page's generated blocks, each between `<!-- NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1]


def filled(page: str, blocks: dict[str, str]) -> str:
    for name, content in blocks.items():
        before, _, after = re.split(
            rf"(?<=<!-- {name} -->\n)(.*?)(?=<!-- end -->)", page, flags=re.S
        )
        page = before + content + after
    return page


def fill(page: Path, blocks: dict[str, str]) -> None:
    page.write_text(filled(page.read_text(), blocks))
