"""Write a study's figures, tables and report into its folder."""

import hashlib
import io
import re
from collections.abc import Iterator
from pathlib import Path

from replay_study.analysis import Options, analyse
from replay_study.analysis.content import Chart, Part
from replay_study.figures import style
from replay_study.figures.draw import draw
from replay_study.figures.report import render_report
from replay_study.figures.tables import to_csv, to_latex, to_markdown
from replay_study.store.study import Study

PNG_DPI = 160


def publish(study: Study, options: Options | None = None) -> list[Path]:
    """Returns the files that it wrote, the report last."""
    written = []
    for name, content in _files(study, analyse(study, options)):
        written.append(path := study.path / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return written


def render_chart(chart: Chart, *formats: str) -> list[bytes]:
    """The same chart always gives the same bytes."""
    contents = []
    with style.theme():
        figure = draw(chart)
        for kind in formats:
            file, metadata = io.BytesIO(), {"CreationDate": None} if kind == "pdf" else None
            figure.savefig(file, format=kind, dpi=PNG_DPI, metadata=metadata)
            figure.set_layout_engine("none")  # Laid out once is enough.
            contents.append(file.getvalue())
    return contents


def _files(study: Study, parts: list[Part]) -> Iterator[tuple[str, bytes]]:
    def stem(part: Part, name: str) -> str:
        folder = f"figures/{_file_name(part.name)}" if len(parts) > 1 else "figures"
        tables = "tables/" * name.startswith("tables/")
        return f"{folder}/{tables}{_file_name(name.removeprefix(tables))}"

    images = {}
    for part in parts:
        for section in part.sections:
            for chart in section.charts:
                path = stem(part, chart.name)
                images[path], pdf = render_chart(chart, "png", "pdf")
                yield f"{path}.png", images[path]
                yield f"{path}.pdf", pdf
                yield f"{path}.csv", to_csv(chart.table).encode()
            for name, _, frame in section.tables:
                for suffix, write in {"csv": to_csv, "md": to_markdown, "tex": to_latex}.items():
                    yield f"{stem(part, f'tables/{name}')}.{suffix}", write(frame).encode()
    yield "report.html", render_report(study, parts, stem, images).encode()


def _file_name(name: str) -> str:
    """Safe on any system, and different for different names."""
    safe = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).lstrip(".")[:100]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
