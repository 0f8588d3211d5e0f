"""Write a study's figures, tables and report into its folder."""

import hashlib
import io
import re
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from replay_study.analysis import Options, analyse
from replay_study.analysis.content import Chart
from replay_study.analysis.model.scores import MEASURES
from replay_study.config.keys import spell
from replay_study.figures import style
from replay_study.figures.draw import draw
from replay_study.figures.page import Export, render_page
from replay_study.figures.tables import score_latex, score_table, to_csv, to_latex, to_markdown
from replay_study.store.files import replacing
from replay_study.store.study import Study

PNG_DPI = 160


def publish(study: Study, options: Options | None = None, has_all: bool = False) -> list[Path]:
    """Returns the files that it wrote, the report last."""
    options = options or Options()
    report, flags = analyse(study, options), _flags(options, has_all)
    has_all = has_all or len(report.chooser.scores.columns) == 1
    charts = {
        name: export_chart(chart)
        for name, chart in report.charts.items()
        if has_all or not chart.is_extra
    }
    texts = {
        name: {"csv": to_csv(frame), "md": to_markdown(frame), "tex": to_latex(frame)}
        for name, _, frame in report.tables.values()
    }
    texts["scores"] = {
        "csv": to_csv(score_table(report, has_numbers=True)),
        "md": to_markdown(score_table(report)),
        "tex": score_latex(report, MEASURES[options.score].name),
    }
    tables = {
        name: Export(f"figures/tables/{name}", {kind: text.encode() for kind, text in own.items()})
        for name, own in texts.items()
    }
    files = {
        f"{export.stem}.{kind}": content
        for export in (*charts.values(), *tables.values())
        for kind, content in export.files.items()
    }
    (study.path / "figures" / "tables").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (study.path / name).write_bytes(content)
    with replacing(page := study.path / "report.html") as file:  # Someone may be reading it.
        file.write(render_page(study, report, charts, tables, flags).encode())
    return [*(study.path / name for name in files), page]


def export_chart(chart: Chart) -> Export:
    """As PNG, PDF and CSV. The same chart always gives the same bytes."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with style.theme():
        figure, caption_share = draw(chart)
        figure.set_dpi(PNG_DPI)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()  # type: ignore[no-untyped-call]
        image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())  # type: ignore[no-untyped-call]
        image.convert("RGB").save(png, "png", dpi=(PNG_DPI, PNG_DPI))
        figure.set_layout_engine(None)  # Laid out once is enough.
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    files = {"pdf": pdf.getvalue(), "png": png.getvalue(), "csv": to_csv(chart.table).encode()}
    size = image.width, round(image.height * (1 - caption_share))
    return Export(f"figures/{_file_name(chart.name)}", files, size)


def _flags(options: Options, has_all: bool) -> list[str]:
    """The options as the command takes them, defaults included."""
    flags = [f"--baseline={key}={spell(value)}" for key, value in options.baseline.items()]
    for name in ("score", "interval", "threshold", "margin", "smooth"):
        if (value := getattr(options, name)) is not None:
            flags.append(f"--{name}={spell(value)}")
    return [*flags, "--all"] if has_all else flags


def _file_name(name: str) -> str:
    """Safe on any system, and different for different names."""
    safe = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).lstrip(".")[:100]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
