"""Configurations from a CSV file or a dictionary are those of the same command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys
from support import command, plan_of

import replay_study
from replay_study import UsageError
from replay_study.config.compose import Composer
from replay_study.config.mappings import as_overrides
from replay_study.planning.plan import make_plan

ROWS = [
    "agent=dqn optimizer.lr=0.0005 agent.hidden=[64,64] agent.dueling=true replay.capacity=2000",
    "agent=c51 optimizer.lr=0.25 agent.hidden=[8] agent.dueling=false agent.atoms=11",
]
HEADINGS = "agent,optimizer.lr,agent.hidden,agent.dueling,agent.atoms,replay.capacity"
PLAIN = f'{HEADINGS}\ndqn,5e-4,"[64,64]",true,,2000\nc51,0.25,[8],false,11,\n'
SAVED = {
    "plain": PLAIN,
    "Excel": f"\ufeff{HEADINGS}\r\n"
    'dqn,5.00E-04,"[64,64]",TRUE,,2000\r\nc51,0.25,[8],FALSE,11,\r\n,,,,,',
    "Excel in German": f"sep=;\n{HEADINGS.replace(',', ';')}\n"
    "dqn;0,0005;[64,64];true;;2000\nc51;0,25;[8];false;11;\n",
    "pandas": f',{HEADINGS}\n0,dqn,0.0005,"[64, 64]",True,,2000.0\n1,c51,0.25,[8],False,11.0,\n',
    "by hand": f'# 2\n{HEADINGS}\n\ndqn, 1/2000, "[64,64]", yes, , 2_000\nc51, .25, [8], no, 11,',
}


def ids(plan):
    return [entry.cell.id for entry in plan.entries]


@pytest.mark.parametrize("form", SAVED)
def test_each_row_is_its_command_line(form):
    Path("t.csv").write_bytes(SAVED[form].encode())
    assert ids(plan_of("table=t.csv")) == [ids(plan_of(row))[0] for row in ROWS]


def test_a_table_is_crossed_with_the_command_and_names_its_study(tmp_path):
    Path("my rows.csv").write_text(PLAIN)
    command(tmp_path, "table=my rows.csv", "tau=1,2", "seeds=2", "steps=20", "workers=1")
    runs = replay_study.load("multirun/my_rows-tau-steps20").runs
    assert runs.groupby(["agent", "optimizer.lr", "tau"]).size().tolist() == [2] * 4


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("lr\n0.1", "", "t.csv: the heading lr: no such key; did you mean optimizer.lr"),
        ("tau,tau\n1,2", "", "line 1: two columns are headed tau"),
        ("tau\n1\n-1", "", "line 3: tau=-1: should be greater than 0"),
        ("agent\nddqn", "", "line 2: no config agent/ddqn"),
        ('tau\n"1,2"', "", "line 2: tau=1,2: a cell holds one value"),
        ("tau,agent.gamma\n1,0,9", "", "line 2: has a value under no heading"),
        ("tau,agent.gamma\n1", "", "line 2: has fewer cells"),
        ("tau;steps\n0,5;10.000", "", "line 2: 10.000 may be in thousands"),
        ("tau;steps\n1;10.000", "", "line 2: 10.000 may be in thousands"),
        ('tau,steps\n1,"10,000"', "", "line 2: 10,000 may be in thousands"),
        ('tau\n"1\n2"', "", "line 3: tau=1"),
        ("tau\nn/a", "", "line 2: tau=n/a: should be a valid number"),
        ("tau\n", "", "should have a row of headings, and rows under it"),
        ("workers\n1", "", "workers holds for the whole command"),
        ("tau\n1", "tau=4", "tau: t.csv sets tau"),
        ("episodes\n1", "steps=4", "steps: t.csv sets episodes"),
        ("replay.alpha\n1", "", "replay.alpha=1: applies only with replay=prioritized"),
    ],
)
def test_a_fault_is_named_with_its_line(text, overrides, message):
    Path("t.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        plan_of(f"table=t.csv {overrides}")


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({"tau": [1, 0.25], "seed": range(3)}, "tau=1,0.25 seed=0,1,2"),
        (
            {"optimizer.lr": np.array([1e-5, 0.1]), "tau": np.int64(2)},
            "optimizer.lr=1e-5,0.1 tau=2",
        ),
        ({"agent.hidden": [8, 4], "env": "acrobot"}, "agent.hidden=[8,4] env=acrobot"),
        ({"agent.hidden": [[8, 4], []]}, "agent.hidden=[8,4],[]"),
        (
            {"agent": {"norm": [None, "layer"], "dueling": True}},
            "agent.norm=null,layer agent.dueling=true",
        ),
        (
            {"env": "acrobot", "env.kwargs.AVAIL_TORQUE": (-2, 0, 2)},
            "env=acrobot env.kwargs.AVAIL_TORQUE=[-2,0,2]",
        ),
        ({"replay": toys.PlainUniform}, "replay=toys:PlainUniform"),
        (
            {"env.wrappers": [{"name": "careless:scaled", "kwargs": {"by": 2}}]},
            "env.wrappers=[{name:careless:scaled,kwargs:{by:2}}]",
        ),
    ],
)
def test_a_dictionary_is_its_command_line(settings, line):
    composer, expected = Composer(), plan_of(line)
    plan = make_plan(composer, composer.parse(list(as_overrides(settings))))
    assert (ids(plan), plan.runs, plan.path) == (ids(expected), expected.runs, expected.path)


@pytest.mark.parametrize(
    "text", ["no", "1,2", "1.10", "it's [so]", "a\\b\\", "null", "é", "range(3)"]
)
def test_text_in_a_dictionary_stays_text(text):
    (axis,) = Composer().parse(list(as_overrides({"env.kwargs.word": text})))
    assert axis.values == [text]


def test_run_takes_a_dictionary(tmp_path):
    study = replay_study.run({"tau": [1, 2], "steps": 20, "workers": 1, "store": tmp_path / "a b"})
    pd.testing.assert_series_equal(study.runs["tau"], pd.Series([1.0, 2.0], name="tau"))
    assert study.path.parent.name == "a b"
    with pytest.raises(UsageError, match="defined at the top of a module"):
        replay_study.run({"agent.loss": lambda batch: batch.q})
