"""Matplotlib's own font, in a form that is quick to embed in a PDF."""

import io
from functools import cache
from pathlib import Path

import matplotlib as mpl
from fontTools.ttLib import TTFont
from matplotlib.font_manager import FontEntry, fontManager

from replay_study.store.files import write_atomically

_NAME = "DejaVu Sans Slim"


@cache
def font_name() -> str:
    """DejaVu Sans without its GPOS table, which takes a tenth of a figure's time to cut down.

    Its older `kern` table still spaces the letters.
    """
    file = Path(mpl.get_cachedir(), f"replay-study-{mpl.__version__}.ttf")
    if not file.is_file():
        whole = Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
        with TTFont(whole, recalcTimestamp=False) as font:
            del font["GPOS"]
            font.save(content := io.BytesIO())
        write_atomically(file, content.getvalue())
    fontManager.ttflist.append(FontEntry(fname=str(file), name=_NAME, weight=400, size="scalable"))
    return _NAME
