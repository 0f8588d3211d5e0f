"""Figures, exported tables and the report, through the real command and in a real browser."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import command
from synthetic import charts, planted

from replay_study.analysis import analyse
from replay_study.analysis.content import Chart
from replay_study.figures import style, tables
from replay_study.figures.draw import draw
from replay_study.figures.publish import publish, render_chart

NAME = "<b>$x_1=y$"
FAULTS = ["=1+1", "$\\nope$", "_<img/src=x/onerror=alert(1)>"]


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

    planted("tau=1,4 seeds=6 study=s")
    (folder / "mine.txt").touch()
    figures(tmp_path, "--baseline", "tau=4", "--interval", "bootstrap")
    compared = pd.read_csv(folder / "tables/comparisons.csv")
    assert compared[["tau", "n"]].to_numpy().tolist() == [[1, 6]]
    assert (folder / "mine.txt").exists()


def test_mistakes_are_named(tmp_path):
    assert figures(tmp_path, status=2).startswith("error: multirun holds no study")
    planted("tau=1,4")
    assert "taus: the study has no such key" in figures(tmp_path, "--baseline=taus=1", status=2)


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
    assert draw(Chart("", "points", "", "", table, "k", "y")).axes[0].get_xscale() == scale


def test_a_tau_keeps_its_colour():
    few, many = (
        style.colours("tau", [3, 4]),
        style.colours("tau", [0.25, 1, 2, 3, 4, 8, 16, 32, 100]),
    )
    assert few.items() < many.items()
    assert len(set(many.values())) == 9


def test_keys_that_change_together_are_named_together():
    study = planted(
        "optimizer.lr=0.1,1 seeds=2 agent.loss=mse,huber target.unit=step,update",
        skip=lambda config, seed: (
            (config["agent.loss"] == "mse") != (config["target.unit"] == "step")
        ),
    )
    by_name = charts(study)
    legend = draw(by_name["sensitivity_optimizer.lr"]).axes[0].get_legend()
    assert legend.get_title().get_text() == "agent.loss,\ntarget unit"
    assert [text.get_text() for text in legend.get_texts()] == [" huber, update", " mse, step"]
    assert [axes.get_title() for axes in draw(by_name["curves_by_optimizer.lr"]).axes] == [
        "agent.loss = huber\ntarget unit = update",
        "agent.loss = mse\ntarget unit = step",
    ]


@pytest.mark.parametrize("overrides", ["", "agent.reset.period=null,10 agent.hidden=[8],[8,8]"])
@pytest.mark.filterwarnings("error")
def test_single_identical_runs_can_be_drawn(overrides):
    (part,) = analyse(planted(overrides, score=lambda config, noise: 7.0))
    kinds = {chart.kind: chart for section in part.sections for chart in section.charts}
    assert all(render_chart(chart, "png")[0].startswith(b"\x89PNG") for chart in kinds.values())
    assert len(kinds) >= 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_in_a_browser():
    playwright = pytest.importorskip("playwright.sync_api")
    faults = ",".join(f"'{fault}'" for fault in FAULTS)
    overrides = (
        f"env=gymnasium env.id=toys:Faulty-v0 env.kwargs.fault={faults} seeds=5 study='{NAME}'"
    )
    means = dict(zip(FAULTS, [-1000, 30, 200], strict=True))
    report = publish(
        planted(overrides, lambda config, noise: means[config["env.kwargs.fault"]] + noise)
    )[-1]
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        surprises = []
        page.on(
            "request", lambda request: request.url.startswith("http") and surprises.append(request)
        )
        for event in ("pageerror", "dialog"):
            page.on(event, lambda surprise: surprises.append(surprise))
        page.goto(report.as_uri())
        assert page.inner_text("h1") == NAME
        assert f"{FAULTS[2]} beats every rival" in page.inner_text(".findings")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")
        assert page.locator("img").count() == len(list(report.parent.glob("figures/*.png")))

        summary = page.locator("table").first
        for expected in (FAULTS, FAULTS[::-1]):
            summary.get_by_role("button", name="mean", exact=True).click()
            assert summary.locator("tbody td:first-child").all_inner_texts() == expected
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not surprises
