"""Values mean what they look like, and `--cfg` prints what would run."""

import re
from pathlib import Path

import pytest
import yaml
from support import config_of, plan_of
from test_presets import plan_with

from replay_study import UsageError
from replay_study.command.arguments import run_command
from replay_study.config.compose import Composer
from replay_study.config.files import read_config_file

WORDS = {"no": False, "Off": False, "YES": True, "None": None, "'no'": "no", "none": "none"}
WORDS |= {"1e3": 1000, "données.csv": "données.csv", "[on,off]": [True, False], "1:30": "1:30"}


@pytest.mark.parametrize("typed", WORDS)
def test_a_word_means_the_same_on_the_command_line_and_in_a_file(typed):
    (axis,) = Composer().parse([f"env.kwargs.x={typed}"])
    Path("a.yaml").write_text(f"x: {typed}", encoding="utf-8")
    assert axis.values[0] == read_config_file(Path("a.yaml")).settings["x"] == WORDS[typed]


@pytest.mark.parametrize(
    ("sweep", "values"),
    [
        ("range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("range(0.9,0.6,-0.1)", [0.9, 0.8, 0.7]),
        ("range(1e-4,4.5e-4,1e-4)", [1e-4, 2e-4, 3e-4, 4e-4]),
        ("range(1,2,0.25)", [1, 1.25, 1.5, 1.75]),
    ],
)
def test_a_range_holds_the_values_that_one_would_type(sweep, values):
    assert Composer().parse([f"optimizer.lr={sweep}"])[0].values == values


@pytest.mark.parametrize("name", ["2.50", "1_000", "007", "1e5", "no", "true", "Zoë's run", "实验"])
def test_a_studys_name_is_kept_as_typed(name):
    composer = Composer()
    assert composer.parse([f"study={name}"])[0].values == [name]
    assert plan_with({"experiment/a": f"study: {name}"}, "experiment=a").path.name == name


def test_a_section_does_not_erase_a_key_that_was_typed_before_it():
    overrides = "env=gymnasium env.id=toys:Chain-v0 env.kwargs.states=5 env.kwargs={ends:no}"
    assert config_of(overrides).env.kwargs == {"states": 5, "ends": False}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("steps=100,000", "steps=100,000: a comma separates values"),
        ("optimizer.lr=0,001", "a comma separates values"),
        ("agent.hidden=[1,024]", "a comma separates values"),
        ("tau=1, 2, 4", "leave out the spaces, as in tau=1,2,4"),
        ("tau = 4", "as in tau=4"),
        ("agent.hidden=[8, 8]", "as in agent.hidden=[8,8]"),
        ("agent.hidden=(8,8)", "in square brackets, as [8,8]"),
        ("tau=−1", "cannot read the character − (U+2212)"),
        ("env=LunarLander-v3", "write env=gymnasium env.id=LunarLander-v3"),
        (
            "tau=1,2 log.diagnostics_every=${tau}",
            "log.diagnostics_every holds for the whole command",
        ),
    ],
)
def test_an_ambiguous_value_gets_the_right_spelling(overrides, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        plan_of(overrides)


def test_numbers_in_a_file_are_decimal():
    (entry,) = plan_with({"experiment/a": "target: {period: 010}"}, "experiment=a").entries
    assert entry.cell.config.target.period == 10
    with pytest.raises(UsageError, match="line 1: 1,024: a comma separates values"):
        plan_with({"experiment/b": "agent: {hidden: [1,024]}"}, "experiment=b")


def test_cfg_prints_a_config_that_gives_the_same_runs(capsys):
    files = {
        "experiment/bare": "seeds: 2\ntau: 3",
        "replay/uniform": "name: uniform\ncapacity: 9\nbatch_size: 2\nstart: 4",
    }
    overrides = (
        "experiment=bare env=gymnasium env.id=FrozenLake-v1 env.kwargs.is_slippery=no episodes=5"
    )
    (planned,) = plan_with(files, overrides).entries
    run_command(["--config-dir", "mine", "--cfg", "job", *overrides.split()])
    printed = capsys.readouterr().out
    assert yaml.safe_load(printed)["replay"]["capacity"] == 9
    assert plan_with({"printed": printed}, "", "printed").entries[0][:2] == planned[:2]


def test_cfg_names_what_is_swept_and_refuses_what_is_misspelt(capsys):
    run_command(["--cfg", "job", "tau=1,2"])
    assert capsys.readouterr().out.startswith("# and tau=1,2\n")
    run_command(["--cfg", "job", "-p", "replay.start", "--resolve", "replay.start=${steps}"])
    assert capsys.readouterr().out == "250000\n"
    with pytest.raises(UsageError, match="taus: no such key"):
        run_command(["--cfg", "job", "taus=1"])
