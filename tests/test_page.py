"""The report in real browsers, opened far from its study, as when someone has mailed it."""

import io
import shutil
import unicodedata
from contextlib import chdir

import browsers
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
LINES = """[...document.querySelectorAll('#chooser .js-plotly-plot')].map(
    plot => plot.data.filter(trace => trace.name).map(trace => Math.round(trace.y[0])))"""


def score(config, noise):
    level = -400 if config["env"] == "acrobot" else 0
    return level + 100 * config["agent.n_step"] + config["tau"] + noise / 100


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("study")):
        study = planted(f"tau=range(1,21) seeds=3 study='{NAME}'", score, preset=PRESET)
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


def test_the_answer_comes_first_and_its_figure_enlarges(page):
    assert texts(page, "h1") == [NAME]
    assert f"Using {ARMS[2]} in place of {ARMS[0]} helps." in texts(page, "#answer li b")
    assert texts(page, "details[open]") == []
    for selector in ("#answer .findings", "#answer img"):
        assert 0 < measure(page, selector, "bottom") < page.run("innerHeight")
    page.click("#answer .enlarge")
    eventually(
        lambda: measure(page, "dialog img", "width") > 1.5 * measure(page, "#answer img", "width")
    )
    page.click("dialog button")
    assert measure(page, "dialog img", "width") == 0


def test_any_curves_can_be_chosen_and_the_place_is_kept(page):
    page.click("nav a[href='#chooser']")
    assert page.run(LINES) == [[-299, -199, -99], [101, 201, 301]]
    page.click("#chooser .clear")
    page.type("#chooser input[type=search]", "tau=17")
    for row in (3, 1):
        page.click(f"#chooser tbody tr:nth-child({row}) input")
    assert page.run(LINES) == [[-83, -283], [317, 117]]
    assert texts(page, "#chooser .legendtext")[0] == f"{ARMS[2]}, τ = 17"
    assert texts(page, "#chooser .gtitle") == list(PRESET["environments"])

    page.click("nav a[href='#effects']")
    eventually(lambda: texts(page, "nav [aria-current]") == ["Effects"])
    top = measure(page, "#effects", "top")
    page.reload()
    wait_until_ready(page)
    assert page.run(LINES) == [[-83, -283], [317, 117]]
    assert texts(page, "details[open] h2") == ["Choose curves", "Effects"]
    eventually(lambda: abs(measure(page, "#effects", "top") - top) < 20)


def test_tables_sort_and_filter_past_their_first_rows(page):
    page.click("nav a[href='#summary']")
    means = "#table-summary tbody td:nth-child(7)"
    assert texts(page, "#table-summary output") == ["100 of 120 rows"]
    for first in (["-299.0", "-298.0"], ["320.0", "319.0"]):
        page.click("#table-summary th[data-key=mean]")
        assert texts(page, means)[:2] == first
    page.type("#table-summary input", "balance τ = 2")
    assert texts(page, means) == ["302.0", "202.0", "102.0"]


def test_links_download_the_files_and_lead_somewhere(page, report):
    page.click("nav a[href='#summary']")
    wanted = [
        "aggregate_curves.csv",
        "aggregate_curves.png",
        "tables/scores.tex",
        "aggregate_curves.pdf",
    ]
    for name in wanted:
        page.click(f"a[href='figures/{name}']")
        original = report.parent / "figures" / name
        saved, content = page.folder / original.name, original.read_bytes()
        eventually(
            lambda file=saved, content=content: (
                page.run("true") and file.exists() and file.read_bytes() == content
            )
        )
    links = page.run("[...document.querySelectorAll('a[href]')].map(a => a.getAttribute('href'))")
    ids = page.run("[...document.querySelectorAll('[id]')].map(element => '#' + element.id)")
    files = {
        path.relative_to(report.parent).as_posix() for path in report.parent.glob("figures/**/*.*")
    }
    assert set(links) - set(ids) == files


def test_a_phone_needs_no_sideways_scrolling(page):
    page.resize(375, 800)
    page.run("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.run("innerWidth") <= 500  # The narrowest window that Firefox makes.
    eventually(lambda: page.run("document.documentElement.scrollWidth <= innerWidth"))
    assert measure(page, "#answer img", "width") > 0.8 * page.run("innerWidth")


def test_it_prints_whole(page):
    pages = pytest.importorskip("pypdf").PdfReader(io.BytesIO(page.print())).pages
    printed = " ".join(" ".join(one.extract_text() for one in pages).split())
    for words in [*texts(page, "h2"), "120 of 120 rows", "320.0", "replay.capacity=4000"]:
        assert words in unicodedata.normalize("NFKC", printed)
    eventually(lambda: texts(page, "details[open]") == [])
