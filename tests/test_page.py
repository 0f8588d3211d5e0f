"""The report in real browsers, opened far from its study, as when someone has mailed it."""

import io
import json
import re
import shutil
import unicodedata
from contextlib import chdir

import browsers
import pandas as pd
import pytest
from browsers import eventually
from synthetic import planted

from replay_study.figures.publish import publish

NAME = "<b>$x_1=y$"
ARMS = ["=1+1", "$\\nope$", "_<img src=x onerror=alert(1)>"]
PRESET = {
    "arms": {arm: [f"agent.n_step={i}"] for i, arm in enumerate(ARMS, 1)},
    "environments": {"<i>swing": ["env=acrobot"], "balance": ["env=cart_pole"]},
}
LINES = """document.querySelector('#chooser .canvas').data.filter(trace => trace.name).map(
    trace => [trace.name, Math.round(trace.y[0]), trace.line.color])"""
SUMMARY = "#table-summary .dt-scroll-body"


def score(config, noise):
    level = -400 if config["env"] == "acrobot" else 0
    return level + 100 * config["agent.n_step"] + config["tau"] + noise / 100


def status(config, seed):
    return "diverged" if config["tau"] == 20 and config["agent.n_step"] == 1 else "completed"


def logs(config, value):
    return {"series": {"diagnostic_step": [500, 1000], "diagnostic_mine": [config["tau"], 0.0]}}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("study")):
        overrides = f"tau=range(1,21) seeds=3 study='{NAME}'"
        study = planted(overrides, score, status=status, extra=logs, preset=PRESET)
        return publish(study)[-1]


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request, tmp_path_factory, report):
    folder = tmp_path_factory.mktemp("elsewhere")
    shutil.copy(report, folder)
    with request.param(folder) as driver:
        driver.folder = folder
        yield driver


@pytest.fixture
def page(browser):
    browser.resize(1366, 860)
    browser.open("about:blank")
    browser.open((browser.folder / "report.html").as_uri())
    wait_until_ready(browser)
    return browser


def wait_until_ready(page):
    eventually(lambda: page.run("document.body.classList.contains('ready')"))


def texts(page, selector):
    return page.run(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent.trim())")


def measure(page, selector, side):
    return page.run(f"document.querySelector('{selector}').getBoundingClientRect().{side}")


def saved(page, name):
    file = page.folder / name
    content = eventually(lambda: page.run("true") and file.exists() and file.read_bytes())
    file.unlink()
    return content


def follow_own_link(page):
    address = page.run("location.href")
    page.open("about:blank")
    page.open(address)
    wait_until_ready(page)


def test_the_answer_comes_first_and_its_figure_enlarges(page):
    assert texts(page, "h1") == [NAME]
    assert f"The best arm is {ARMS[2]} on every environment." in texts(page, "#answer li b")
    assert texts(page, "details[open]") == []
    for selector in ("#answer .findings li", "#answer img"):
        assert 0 < measure(page, selector, "bottom") < page.run("innerHeight")
    page.click("#answer .enlarge")
    eventually(
        lambda: measure(page, "dialog img", "width") > 1.5 * measure(page, "#answer img", "width")
    )
    page.click("dialog button")
    assert measure(page, "dialog img", "width") == 0


def test_any_series_can_be_chosen_and_a_link_shows_the_same(page):
    page.click("nav a[href='#chooser']")
    before = page.run(LINES)
    assert [first for _, first, _ in before] == [-299, -199, -99, 101, 201, 301]
    assert texts(page, "#chooser .legendtext") == ARMS
    page.click("#chooser tbody input")
    assert page.run(LINES) == [line for line in before if line[0] != ARMS[0]]
    page.type("#chooser input[type=search]", "tau=17")
    page.click("#chooser tbody input")
    page.type("#chooser select", "mine")
    lines = page.run(LINES)
    assert [line[1:] for line in lines[:3]] == [
        [17, before[0][2]],
        [1, before[1][2]],
        [1, before[2][2]],
    ]
    assert lines[0][0] == f"{ARMS[0]}, τ = 17"
    page.run("void Plotly.relayout(document.querySelector('.canvas'), {'xaxis.range': [600, 700]})")

    page.click("nav a[href='#effects']")
    eventually(lambda: texts(page, "nav a[aria-current]") == ["Effects"])
    top = measure(page, "#effects", "top")
    follow_own_link(page)
    assert page.run(LINES) == lines
    assert page.run("document.querySelector('.canvas').layout.xaxis.range") == [600, 700]
    assert texts(page, "#chooser output") == ["3 of 60 rows"]
    assert texts(page, "details[open] h2") == ["Choose curves", "Effects"]
    eventually(lambda: abs(measure(page, "#effects", "top") - top) < 20)


def test_chosen_curves_are_saved_whole(page):
    page.click("nav a[href='#chooser']")
    page.run(
        "document.querySelectorAll('#chooser tbody input:not(:checked)').forEach(b => b.click())"
    )
    assert len(texts(page, "#chooser .legendtext")) == 26
    assert measure(page, "#chooser .scrollbar", "height") == 0
    assert measure(page, "#chooser .xtitle", "bottom") <= measure(page, "#chooser .legend", "top")
    assert measure(page, "#chooser .traces:last-child", "bottom") <= measure(
        page, ".canvas", "bottom"
    )
    for kind in ("csv", "svg", "png"):
        page.click(f"[data-format={kind}]")
    table = pd.read_csv(io.BytesIO(saved(page, "chosen_return.csv")))
    means = table.groupby(["environment", "arm", "tau"])["mean"].mean()
    assert (len(means), means["balance", f"'{ARMS[0]}", 7]) == (52, pytest.approx(107, abs=0.05))
    assert saved(page, "chosen_return.svg").count(b'class="legendtext"') == 26
    assert saved(page, "chosen_return.png").startswith(b"\x89PNG")

    page.run("void (window.print = () => document.body.classList.add('printing'))")
    page.click("[data-format=pdf]")
    eventually(lambda: page.run("document.body.classList.contains('printing')"))
    (sheet,) = pytest.importorskip("pypdf").PdfReader(io.BytesIO(page.print())).pages
    assert "balance" in sheet.extract_text()


FILTERS = {
    ("summary", "mean>150"): 40,
    ("summary", "tau=1,8"): 12,
    ("summary", "env=balance"): 60,
    ("summary", "balance τ = 2"): 3,
    ("summary", "at floor = 0 tau!=1 mean <= -200"): 19,
    ("summary", "mean"): 120,
    ("summary", f"arm={ARMS[0]}"): 40,
    ("effects", "tau=4"): 12,
    ("effects", f"tau=4 arm={ARMS[1]}"): 4,
}


def test_filters(page):
    def rows(table, text):
        box = f"document.querySelector('#table-{table} input')"
        page.run(f"void Object.assign({box}, {{value: {text}}}).dispatchEvent(new Event('input'))")
        return texts(page, f"#table-{table} output")[0]

    assert {own: int(rows(own[0], json.dumps(own[1])).split()[0]) for own in FILTERS} == FILTERS
    assert rows("summary", "'taus=1'") == "This table has no column taus"
    for table in page.run(
        "[...document.querySelectorAll('.listing[id]')].map(e => e.dataset.name)"
    ):
        example = f"document.querySelector('#table-{table} input').placeholder.split('as ')[1]"
        assert int(rows(table, example).split()[0]) > 0, table


def test_a_table_is_linked_and_saved_as_it_is_shown(page):
    page.click(".cautions a")
    assert texts(page, "#table-summary output") == ["2 of 120 rows"]
    for _ in range(2):
        page.click("#table-summary .dt-scroll-head th:nth-child(4)")
    eventually(lambda: texts(page, f"{SUMMARY} td:nth-child(4)")[0] == "120.0")
    follow_own_link(page)
    assert texts(page, f"{SUMMARY} td:nth-child(4)") == ["120.0", "-280.0"]
    for kind in ("csv", "tex"):
        page.click(f"a[href='figures/tables/summary.{kind}']")
    table = pd.read_csv(io.BytesIO(saved(page, "summary-table.csv")))
    assert list(table["mean"]) == pytest.approx([120, -280], abs=0.05)
    assert saved(page, "summary-table.tex").count(b" \\\\\n") == 3


def test_links_download_the_files_and_lead_somewhere(page, report):
    page.click("nav a[href='#summary']")
    for name in ("aggregate_curves.csv", "aggregate_curves.png", "tables/scores.tex"):
        page.click(f"a[href='figures/{name}']")
        original = report.parent / "figures" / name
        assert saved(page, original.name) == original.read_bytes()
    links = page.run("[...document.querySelectorAll('a[href]')].map(a => a.getAttribute('href'))")
    ids = page.run("[...document.querySelectorAll('[id]')].map(element => '#' + element.id)")
    files = {
        path.relative_to(report.parent).as_posix() for path in report.parent.glob("figures/**/*.*")
    }
    assert set(links) - set(ids) == files
    assert len(
        {*page.run("[...document.querySelectorAll('[download]')].map(a => a.download)")}
    ) == len(files)


def test_a_phone_shows_each_result_beside_its_pinned_settings(page):
    page.resize(375, 800)
    page.run("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.run("innerWidth") <= 500  # The narrowest window that Firefox makes.
    eventually(lambda: page.run("document.documentElement.scrollWidth <= innerWidth"))
    assert measure(page, "#answer img", "width") > 0.8 * page.run("innerWidth")
    eventually(lambda: texts(page, f"{SUMMARY} td")[:2] == [f"<i>swing · {ARMS[0]} · 1", "-299.0"])
    assert measure(page, f"{SUMMARY} td:nth-child(2)", "right") < page.run("innerWidth")
    left = measure(page, f"{SUMMARY} td", "left")
    page.run(f"document.querySelector('{SUMMARY}').scrollLeft = 200")
    assert (
        measure(page, f"{SUMMARY} td:nth-child(2)", "left")
        < measure(page, f"{SUMMARY} td", "left")
        == left
    )


def test_it_prints_whole(page):
    pages = pytest.importorskip("pypdf").PdfReader(io.BytesIO(page.print())).pages
    printed = " ".join(" ".join(one.extract_text() for one in pages).split())
    for words in [*texts(page, "h2"), "120 of 120 rows", "320.0", "replay.capacity=4000"]:
        assert words in unicodedata.normalize("NFKC", printed)
    eventually(lambda: texts(page, "details[open]") == [])


def test_the_libraries_notices_can_be_read(report):
    text = re.sub(r'data-packed="[^"]*"', "", report.read_text())
    for notice in (
        "plotly.js v",
        "DataTables 2",
        "jQuery JavaScript Library",
        "Permission is hereby",
    ):
        assert notice in text
