"""The scripts that a page carries, from the Python packages that ship them, with their notices."""

import re
from importlib.metadata import Distribution, PackagePath, distribution
from pathlib import Path
from typing import NamedTuple


class Library(NamedTuple):
    title: str
    files: dict[str, bytes]
    """By the id under which the page's scripts look for each."""
    notice: str


def libraries() -> list[Library]:
    """Their files are read without an import, which would take longer than all the rest."""
    plotly, tables = (distribution(name) for name in ("plotly", "itables"))
    plots = _read(plotly, "plotly/package_data/plotly.min.js")
    bundle, style = (_read(tables, f"itables/html/dt_bundle.{kind}") for kind in ("js", "css"))
    return [
        Library("plotly.js", {"plot-script": plots}, _notice(plots, plotly.files)),
        Library(
            f"DataTables and jQuery, from ITables {tables.version}",
            {"table-script": bundle, "table-style": style},
            _notice(bundle, tables.files),
        ),
    ]


def _read(package: Distribution, name: str) -> bytes:
    return Path(str(package.locate_file(name))).read_bytes()


def _notice(script: bytes, files: list[PackagePath] | None) -> str:
    """The comments in which a bundle credits its parts, and then its package's licence."""
    credits = re.findall(rb"(?:\A/\*\*|/\*! Bundled license information).*?\*/", script, re.S)
    own = (file for file in files or () if file.parts[0].endswith(".dist-info"))
    licences = [file.read_text() for file in own if file.name.startswith("LICENSE")]
    return "\n\n".join([*map(bytes.decode, credits), *licences])
