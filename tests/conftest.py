import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # On busy cores, torch's threads spend their time waiting.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--record-skipped", type=Path, help="list the skipped tests in this file")
    parser.addoption("--only-recorded", type=Path, help="run only the tests that this file lists")


def pytest_terminal_summary(terminalreporter, config):
    if file := config.getoption("--record-skipped"):
        skipped = terminalreporter.stats.get("skipped", [])
        file.write_text("".join(f"{report.nodeid}\n" for report in skipped))


def pytest_collection_modifyitems(config, items):
    if file := config.getoption("--only-recorded"):
        listed = set(file.read_text().splitlines())  # A module that skips itself is listed whole.
        items[:] = [item for item in items if listed & {item.nodeid, item.nodeid.split("::")[0]}]


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
