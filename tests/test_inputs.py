"""A run depends on what it read, however and whenever it read it, and on nothing else."""

import os
import sqlite3
import sys
from pathlib import Path

import pytest
from support import command, plan_of

import replay_study
from replay_study import UsageError

READER = """
import glob, importlib, importlib.util, os, pathlib, pkgutil, runpy, sqlite3, tempfile
import gymnasium, numpy

def by_location(file):
    spec = importlib.util.spec_from_file_location("anything", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module

def written(path):
    pathlib.Path(path).parent.mkdir(exist_ok=True)
    with open(path, "a") as file:
        file.write("1")
    return pathlib.Path(path).read_text()[0]

class Reader(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, where=None):
        self.steps, self.pay, self.where = 0, 0, where

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 260:  # After the trial.
            self.pay = float(EXPRESSION)
        return 0, self.pay, True, False, {}

gymnasium.register("Reader-v0", Reader, max_episode_steps=1)
"""
RUN = "env=gymnasium env.id=lab.reader:Reader-v0 steps=300 replay.start=290 study=s"


@pytest.fixture(autouse=True)
def _project(_work_in_an_empty_folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("PAY", raising=False)
    yield
    os.environ.pop("PAY", None)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(str(text))


def pay_after(change, amount, overrides=""):
    """The score of the current run, and how many runs there are."""
    change(amount)
    runs = replay_study.run(f"{RUN} {overrides}").runs
    (score,) = runs["final_performance"][runs["age"] == 0]
    return score, len(runs)


def in_file(name, form="{}"):
    return lambda amount: write(name, form.format(amount))


def in_variable(amount):
    os.environ["PAY"] = str(amount)


def as_count(amount):
    Path("levels/2").unlink(missing_ok=True)
    for level in range(1, amount + 1):
        write(f"levels/{level}", "")


def in_database(amount):
    write("data/pay.db", "")
    database = sqlite3.connect("data/pay.db")
    database.execute(f"pragma user_version = {amount}")
    database.close()


DATABASE = "sqlite3.connect({}).execute('pragma user_version').fetchone()[0]"
WAYS = {
    "open('pay.txt').read()": in_file("pay.txt"),
    "numpy.loadtxt('pay.txt')": in_file("pay.txt"),
    "pathlib.Path(__file__).with_name('pay.txt').read_text()": in_file("lab/pay.txt"),
    "pkgutil.get_data('lab', 'pay.txt')": in_file("lab/pay.txt"),
    "importlib.import_module('pri' + 'ces').PAY": in_file("prices.py", "PAY = {}"),
    "by_location('far/prices.py').PAY": in_file("far/prices.py", "PAY = {}"),
    "runpy.run_path('far/prices.py')['PAY']": in_file("far/prices.py", "PAY = {}"),
    "os.environ['PAY']": in_variable,
    "os.getenv('PAY')": in_variable,
    "os.path.expandvars('$PAY')": in_variable,
    "dict(os.environ)['PAY']": in_variable,
    "len(glob.glob('levels/*'))": as_count,
    "1 + pathlib.Path('levels/2').exists()": as_count,
    DATABASE.format("self.where"): in_database,
    DATABASE.format("self.where + '/pay.db'"): in_database,
}


@pytest.mark.parametrize("expression", WAYS)
def test_a_change_makes_a_new_run_and_undoing_it_brings_back_the_old(expression, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write("lab/__init__.py", "")
    write("lab/reader.py", READER.replace("EXPRESSION", expression))
    where = "./data" if "pay.db" in expression else "data/pay.db"
    found = [pay_after(WAYS[expression], pay, f"env.kwargs.where={where}") for pay in (1, 2, 1)]
    assert found == [(1, 1), (2, 2), (1, 2)]


@pytest.mark.parametrize(
    ("expression", "where"),
    [
        ("written('log.txt')", "null"),
        ("written(self.where)", "log.txt"),
        ("written(self.where + '/log.txt')", "./train"),
        ("written(f'train/{len(os.listdir(\"train\"))}.txt')", "null"),
        ("written(tempfile.mkdtemp(dir='.') + '/log.txt')", "null"),
        ("1", "train"),
        ("os.environ.setdefault('PAY', '1')", "null"),
    ],
)
def test_what_a_run_writes_or_never_reads_is_no_input(expression, where):
    write("lab/reader.py", READER.replace("EXPRESSION", expression))
    changes = in_file("train/other.txt")
    assert [pay_after(changes, n, f"env.kwargs.where={where}") for n in (1, 2)] == [(1, 1)] * 2
    assert "PAY" not in os.environ


def test_a_cache_that_the_first_run_makes_is_found_again():
    cached = "numpy.load('c.npy') if os.path.exists('c.npy') else numpy.save('c.npy', 1) or 1"
    write("lab/reader.py", READER.replace("EXPRESSION", cached))
    first, again = (replay_study.run(f"{RUN} seeds=2 workers=1").runs for _ in range(2))
    assert list(again["run_id"]) == list(first["run_id"])
    assert (again["config_id"].nunique(), list(again["age"])) == (1, [0, 0])


def test_settings_that_lead_to_different_files_are_all_current():
    write("lab/reader.py", READER.replace("EXPRESSION", "open(f'{self.where}.txt').read()"))
    for level in range(3):
        write(f"{level}.txt", level)
    replay_study.run(f"{RUN} env.kwargs.where=0,1 workers=1")
    runs = replay_study.run(f"{RUN} env.kwargs.where=0,1,2").runs
    assert runs[["final_performance", "age"]].to_numpy().tolist() == [[0, 0], [1, 0], [2, 0]]


KNOBS = """
import functools, time, gymnasium, numpy
SIZE, SETTINGS, STARTED, NOISE = 2, {"size": 2}, time.time_ns(), numpy.random.rand()

@functools.cache
def size():
    return SIZE

class Knob(gymnasium.Wrapper):
    size, space = 2, gymnasium.spaces.Discrete(2)

    def turn(self):
        return self.size
"""
WRAPPED = "env=cart_pole env.wrappers=[knobs:Knob]"


@pytest.fixture
def knobs(monkeypatch):
    write("knobs.py", KNOBS)
    import knobs

    monkeypatch.setitem(sys.modules, "knobs", sys.modules.pop("knobs"))
    return knobs


@pytest.mark.parametrize(
    ("patch", "name"),
    [
        ("knobs.SIZE = 3", "SIZE"),
        ("knobs.SETTINGS['size'] = 3", "SETTINGS"),
        ("knobs.Knob.size = 3", "Knob.size"),
        ("knobs.Knob.metadata = {}", "Knob.metadata"),
        ("knobs.Knob.turn = lambda self: 3", "Knob.turn"),
        ("knobs.size = lambda: 3", "size"),
    ],
)
def test_what_a_script_sets_in_a_module_is_refused(knobs, patch, name):
    exec(patch)
    with pytest.raises(UsageError, match=rf"knobs\.{name} is not what knobs\.py makes it"):
        plan_of(WRAPPED)


def test_a_script_may_use_a_module_and_its_file_may_be_edited_afterwards(knobs):
    knobs.size(), knobs.Knob.space.sample()
    before = plan_of(WRAPPED).entries[0].cell.id
    write("knobs.py", KNOBS.replace("= 2,", "= 5,").replace("self.size", "0"))
    assert plan_of(WRAPPED).entries[0].cell.id != before


COUNTING = """
import gymnasium, replay_study
calls = 0

class Tiring(gymnasium.ActionWrapper):
    seen = []

    def action(self, action):
        global calls
        calls += 1
        Tiring.seen.append(action)
        return action if min(calls, len(Tiring.seen)) > 100 else 0

for number, games in enumerate(["CartPole-v1", "CartPole-v1", "Acrobot-v1,CartPole-v1"]):
    setting = f"env=gymnasium env.id={games} env.wrappers=[__main__:Tiring] steps=200 workers=1"
    runs = replay_study.run(f"{setting} study={number}").select({"env.id": "CartPole-v1"}).runs
    print("FOUND", runs["run_id"][0], runs["performance"][0], calls, Tiring.seen)
"""


def test_every_run_starts_from_the_scripts_state_and_leaves_it_alone(tmp_path):
    write("script.py", COUNTING)
    lines = [line for line in command(tmp_path, module="script").splitlines() if "FOUND" in line]
    assert lines == [lines[0]] * 3
    assert lines[0].endswith(" 0 []")
