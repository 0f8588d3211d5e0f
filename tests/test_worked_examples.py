"""The tutorial and the plasticity page, on planted results."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT
from synthetic import planted

from docs.scripts import plasticity
from replay_study.figures.__main__ import main

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


@pytest.mark.parametrize("name", ["tutorial.md", "plasticity.md"])
def test_presets_are_quoted_whole(name):
    page = (ROOT / "docs" / name).read_text()
    quoted = re.findall(r"\]\(\.\./(\S+)\):\n\n```yaml\n(.*?)```", page, re.S)
    assert len(quoted) == page.count("```yaml") > 0
    assert all(text == (ROOT / file).read_text() for file, text in quoted)


def test_the_tutorial_ends_in_files_for_a_paper(monkeypatch):
    preset = yaml.safe_load((ROOT / "examples/conf/experiment/n_step.yaml").read_text())
    planted("study=n_step seeds=3", lambda config, _: 100.0 * config["agent.n_step"], preset=preset)
    lines = TUTORIAL.replace("\\\n", "")
    for line in re.findall(r"^python -m (replay_study.figures .*--output.*)", lines, re.M):
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        assert main() == 0
    (code,) = re.findall(r"```python\n(.*?)```", TUTORIAL, re.S)
    exec(code, {})
    assert {file.name for file in Path("paper").glob("*.pdf")} == {
        "curves.pdf",
        "with_threshold.pdf",
    }
    assert r"three\_step & 8 & 300.0" in Path("paper/scores.tex").read_text()


def test_the_plasticity_tables_find_a_remedy_that_helps_only_with_much_replay():
    def score(config, noise):
        is_cured = config["agent.redo.period"] and config["tau"] == 16
        return 150.0 * bool(is_cured and config["env"] == "cart_pole")

    study = planted("experiment=plasticity seeds=2", score)
    table = plasticity.gains_over_baseline(study).splitlines()
    gains = {row.split()[1]: re.findall(r"\| (\S+) \(", row) for row in table[2:]}
    assert gains.pop("redo") == ["3.33", "0", "0", "10.0"]
    assert list(gains.values()) == [["0"] * 4] * 3
