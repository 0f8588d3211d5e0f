"""Figures, exported tables and figures for a paper, from Python and through the real command."""

import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from PIL import Image
from seaborn.utils import relative_luminance
from support import command
from synthetic import charts, planted

from replay_study import UsageError
from replay_study.analysis.content import Chart
from replay_study.figures import page, paper, style, tables
from replay_study.figures.draw import draw
from replay_study.figures.publish import export_chart, publish
from replay_study.studies.export import write_csv

TWO = "env=acrobot,cart_pole tau=1,4,8 optimizer.lr=1e-3,1e-2 seeds=4 study=s"


def gains(config, noise):
    return 10 * config["tau"] - 300 * (config["env"] == "acrobot")


def figures(folder, *arguments, **options):
    return command(folder, *arguments, module="replay_study.figures", **options)


def test_the_command_draws_what_is_out_of_date(tmp_path):
    planted("tau=1,4 seeds=4 study=s")
    assert "multirun/s/report.html, with 9 figures" in figures(tmp_path)
    folder = Path("multirun/s/figures")
    for name in (
        "distribution",
        "learning_curves",
        "tolerance_mean",
        "tolerance_median",
        "performance_by_tau",
    ):
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert set(pd.read_csv(folder / f"{name}.csv")["tau"]) == {1, 4}
    assert "is up to date" in figures(tmp_path, "multirun/s")

    planted("tau=1,4 seeds=6 study=s", skip=lambda config, seed: seed < 4)
    (folder / "mine.txt").touch()
    figures(tmp_path, "--baseline", "tau=4", "--interval", "bootstrap")
    compared = pd.read_csv(folder / "tables/comparisons.csv")
    assert compared[["tau", "n"]].to_numpy().tolist() == [[1, 6]]
    assert (folder / "mine.txt").exists()
    assert all("mountain" in file.read_text() for file in folder.glob("tables/*"))
    assert all(set(pd.read_csv(f)["environment"]) == {"mountain_car"} for f in folder.glob("*.csv"))
    made = Path("multirun/s/report.html").read_text().partition('id="provenance"')[2]
    for fact in ("--baseline=tau=4", "--interval=bootstrap", "scipy 1.", "pandas ", "steps=1000"):
        assert fact in made


def test_a_page_carries_only_so_many_downloads(monkeypatch):
    monkeypatch.setattr(page, "CARRIED", 50_000)
    text = publish(planted("seeds=2 study=s"))[-1].read_text()
    links = re.findall(r'<a href="([^"]*)" download="[^"]*"(?: data-packed="([^"]*)")?>', text)
    assert (
        20_000
        < sum(len(own) for name, own in links if not re.search("tables/.*csv", name))
        <= 50_000
    )
    left_out = [name for name, packed in links if not packed]
    assert left_out
    assert all(Path("multirun/s", name).is_file() for name in left_out)


def test_mistakes_are_named(tmp_path):
    assert figures(tmp_path, status=2).startswith("error: multirun holds no study")
    planted("tau=1,4")
    assert "taus: the study has no such key" in figures(tmp_path, "--baseline=taus=1", status=2)
    assert "--width needs --output FILE" in figures(tmp_path, "--width=3", status=2)
    assert "should end in .pdf" in figures(tmp_path, "--output=a.doc", status=2)


def test_a_figure_for_a_paper():
    figure = paper.figure(
        planted(TWO, gains),
        width=3.25,
        where={"environment": "cart_pole", "optimizer.lr": 1e-2},
        lines={"_More $replay$": {"tau": 8}, "DQN": {"tau": 1}},
        colours={"DQN": "black"},
        smooth=200,
        caption=False,
    )
    (axes,), (legend,) = figure.axes, figure.legends
    assert (figure.get_figwidth(), axes.get_title(), figure.texts) == (3.25, "cart_pole", [])
    assert [text.get_text().strip() for text in legend.get_texts()] == ["_More $replay$", "DQN"]
    np.testing.assert_allclose([line.get_ydata()[-1] for line in axes.lines], [80, 10])
    assert to_hex(axes.lines[1].get_color()) == "#000000"
    assert "200-step mean" in axes.get_ylabel()
    figure.savefig("mine.pdf")
    assert b"/Type3" not in Path("mine.pdf").read_bytes()  # Conferences refuse those fonts.


def test_an_export_says_what_was_chosen():
    study = planted(TWO, gains)
    (caption,) = paper.figure(study, where={"optimizer.lr": [1e-2]}).texts
    assert " ".join(caption.get_text().split()).endswith("Only runs with learning rate = 0.01.")
    assert paper.latex_table(study, score="final").startswith("% Mean final performance")


def test_smoothing_is_a_trailing_mean():
    ramp = {"series": {"episode_return": np.arange(20.0)}}
    table = charts(planted("seeds=2", extra=lambda *_: ramp), smooth=200)["learning_curves"].table
    expected = pd.Series(np.arange(20.0).repeat(50)).rolling(200, min_periods=1).mean()
    np.testing.assert_allclose(table["return"], expected[table["step"] - 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "curves"}, "no such figure. These runs give learning_curves"),
        ({"lines": {"a": {"tau": 3}}}, "line a: tau=3"),
        ({"lines": {"a": {"tau": 1}, "b": {"tau": [1, 4]}}}, "lines a and b hold the same runs"),
        ({"where": {"environment": "pong"}}, "where environment=pong"),
        ({"colours": ["red"]}, "the figure needs 2, and got 1"),
        ({"colours": ["red", "bleu"]}, "bleu is not a colour"),
        ({"width": 240}, "from 1.5 to 50 inches"),
        ({"name": "performance_by_tau", "smooth": 10}, "smooth applies to curves"),
    ],
)
def test_mistakes_in_a_figure_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        paper.figure(planted("tau=1,4 seeds=2"), **options)


def test_a_figure_and_a_table_from_the_command_line(tmp_path):
    planted(TWO, gains)
    lines = ["--line", "DQN", "tau=1", "--line", "More & more", "tau=8"]
    chosen = ["multirun/s", "--where", "optimizer.lr=1e-3", *lines]
    figures(tmp_path, *chosen, "--width=4", "--colour=red", "--colour=blue", "--output=out/a.png")
    image = Image.open("out/a.png").convert("RGB")
    assert image.width == 4 * 300
    assert {(255, 0, 0), (0, 0, 255)} < {colour for _, colour in image.getcolors(10**6)}
    figures(tmp_path, *chosen, "--output=out/a.tex")
    lines = Path("out/a.tex").read_text().splitlines()
    assert lines[3] == r"arm & acrobot & cart\_pole & all, normalised \\"
    assert lines[6].split(" & ")[:3] == [
        r"More \& more",
        r"$-$220.0 ($-$220.0 to $-$220.0) $\dagger$",
        r"80.0 (80.0 to 80.0) $\dagger$",
    ]
    assert not Path("multirun/s/report.html").exists()


def test_text_stays_text_in_every_table():
    frame = pd.DataFrame(
        {"a_b": pd.Series(["=1+1", "<i>|$_&", -0.5], dtype=object), "mean": [-1.0, 2, 3]}
    )
    assert tables.to_csv(frame).splitlines() == [
        "a_b,mean",
        "'=1+1,-1.0",
        "<i>|$_&,2.0",
        "-0.5,3.0",
    ]
    assert tables.to_markdown(frame).splitlines()[3] == r"| \<i\>\|\$\_\& | 2 |"
    assert r"\textless{}i\textgreater{}\textbar{}\$\_\& & 2 \\" in tables.to_latex(frame)


def test_latex_compiles_with_any_label():
    program = shutil.which("pdflatex") or pytest.skip("pdflatex is not installed")
    ranges = [(1, 0x250), (0x370, 0x460), (0x2000, 0x2300), (0x4E00, 0x4E10), (0x1F600, 0x1F604)]
    labels = [f"{chr(code)}x" for start, end in ranges for code in range(start, end)]
    labels += ["[1]", "a\n\nb", "ε-greedy", "Müller", "x²"]
    parts = (pd.DataFrame({"τ": labels[i : i + 40]}) for i in range(0, len(labels), 40))
    body = "\n\n".join(map(tables.to_latex, parts))
    head = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("t.tex").write_text(f"{head}\n{body}\\end{{document}}", "utf-8")
    done = subprocess.run([program, "-halt-on-error", "t.tex"], capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-600:]
    assert all(text in body for text in (r"$\varepsilon$-greedy", r"M\"{u}ller", "U+4E00"))


def test_csv_files_are_right_in_excel_and_pandas():
    study = planted("env=acrobot,cart_pole tau=1,4 seeds=2", gains)
    files = [file for file in publish(study) if file.suffix == ".csv"]
    for content in map(Path.read_bytes, files):
        assert content.isascii() != content.startswith("\ufeff".encode())
        assert b"'" not in content
    scores = pd.read_csv(study.path / "figures/tables/scores.csv")
    assert list(scores["acrobot mean"]) == list(10 * scores["τ"] - 300)


def test_exported_runs_keep_their_labels_in_excel_and_pandas():
    study = planted("seeds=2", preset={"arms": {"ε-greedy": [], "=1": ["agent.n_step=3"]}})
    write_csv(study, Path())
    for file in map(Path, ["runs.csv", "episodes.csv"]):
        assert file.read_bytes().startswith("\ufeffrun_id".encode())
        assert set(pd.read_csv(file).set_index("run_id")["arm"]) == {"ε-greedy", "'=1"}


def test_a_figure_shows_itself_in_a_notebook():
    picture = paper.figure(planted("seeds=2"), width=4)._repr_png_()
    assert Image.open(io.BytesIO(picture)).width == 600


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([1, 2, 4, 8], "log"),
        ([1e-4, 1e-3, 1e-2], "log"),
        ([0.9, 0.95, 1], "linear"),
        ([1, 2, 3, 4], "linear"),
        ([0, 10, 100], "linear"),
    ],
)
def test_geometric_grids_get_log_axes(values, scale):
    table = pd.DataFrame({"k": pd.Series(values, dtype=object), "y": 1.0, "low": 0.0, "high": 2.0})
    chart = Chart("", "points", "", [], table.assign(environment="e"), "k", "y")
    assert draw(chart).figure.axes[0].get_xscale() == scale


@pytest.mark.filterwarnings("error")
def test_a_log_axis_has_room_before_all_its_series_are_drawn():
    chart = charts(planted("tau=1,4 steps=250000 seeds=4"))["compute"]
    low, high = draw(chart).figure.axes[0].get_xlim()
    assert low < 8e6 < 32e6 < high


@pytest.mark.parametrize(
    ("key", "values"), [("tau", [0.25, 1, 2, 3, 32]), ("period", [None, 8, 9])]
)
def test_an_ordered_key_gets_an_ordered_palette(key, values):
    lightness = [relative_luminance(colour) for colour in style.colours(key, values).values()]
    assert (np.diff(lightness) > 0.03).all()


def test_a_value_keeps_its_colour_in_a_figure_that_lacks_the_others():
    planted("study=s tau=1,2,4,8 seeds=2")
    by_name = charts(planted("study=s tau=1,2 optimizer.lr=1e-4,1e-2 seeds=2"))
    few, many = (
        style.looks(by_name[name]) for name in ("sensitivity_optimizer.lr", "learning_curves")
    )
    assert (list(few), list(many)) == ([1, 2], [1, 2, 4, 8])
    assert few[2][0] == many[2][0]


def test_keys_that_change_together_are_named_together():
    study = planted(
        "optimizer.lr=0.1,1 seeds=2 agent.loss=mse,huber target.unit=step,update",
        skip=lambda config, seed: (
            (config["agent.loss"] == "mse") != (config["target.unit"] == "step")
        ),
    )
    by_name = charts(study)
    (legend,) = draw(by_name["sensitivity_optimizer.lr"]).figure.legends
    names = ["agent.loss = huber, target unit = update", "agent.loss = mse, target unit = step"]
    assert [text.get_text().strip() for text in legend.get_texts()] == names
    figure = draw(by_name["curves_by_optimizer.lr"]).figure
    assert [axes.get_title().replace("\n", ", ") for axes in figure.axes] == names
    assert figure.legends[0].get_title().get_text() == "mountain_car"


@pytest.mark.parametrize("overrides", ["", "agent.reset.period=null,10 agent.hidden=[8],[8,8]"])
@pytest.mark.filterwarnings("error")
def test_single_identical_runs_can_be_drawn(overrides):
    drawn = charts(planted(overrides, score=lambda config, noise: 7.0))
    kinds = {chart.kind: chart for chart in drawn.values()}
    assert all(export_chart(chart).files["png"].startswith(b"\x89PNG") for chart in kinds.values())
    assert len(kinds) >= 2
