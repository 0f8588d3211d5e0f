"""An id covers all of a user's that can change a result, and a run is what its id says."""

import importlib
import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from support import ENVIRONMENT, command, plan_of, start, wait_until

import replay_study
from replay_study.execution.attempt import attempt
from replay_study.planning.backlog import Backlog
from replay_study.training.records import Result

# Each file holds one digit of the reward, so a result shows which versions it was made from.
PROJECT = {
    "shop.py": """
import gymnasium
DIGIT = #
gymnasium.register("Shop-v0", "works.factory:make", max_episode_steps=1, kwargs={"tip": DIGIT})
""",
    "works/factory.py": """
import importlib, pathlib, gymnasium
DIGIT = #
AT_IMPORT = int((pathlib.Path(__file__).parent / "fee.txt").read_text())

class Till(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, tip, prices):
        self.tip, self.prices = tip, prices

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        from . import late
        computed = importlib.import_module("pl" + "ugin")
        files = (int(open(name).read()) for name in (self.prices, "tax.txt"))
        digits = self.tip, DIGIT, AT_IMPORT, late.DIGIT, computed.DIGIT, *files, self.bonus
        return 0, int("".join(map(str, digits))), True, False, {}

def make(**arguments):
    return Till(**arguments)
""",
    "works/fee.txt": "#",
    "works/late.py": "DIGIT = #",
    "plugin.py": "DIGIT = #",
    "prices.txt": "#",
    "tax.txt": "#",
    "bonus.py": """
def added(env):
    env.unwrapped.bonus = #
    return env
""",
}
SHOP = (
    "env=gymnasium env.id=shop:Shop-v0 env.kwargs.prices=prices.txt env.wrappers=[bonus:added] "
    "steps=4"
)
FIRST = 11_111_111


def write(name, text):
    """In one move, as editors do."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path("draft").write_bytes(text.encode())
    Path("draft").replace(name)


def set_digit(name, digit):
    write(name, PROJECT[name].replace("#", str(digit)))


@pytest.fixture(autouse=True)
def _project(_work_in_an_empty_folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in PROJECT:
        set_digit(name, 1)


def results(plan):
    return [event for event in attempt(Backlog(plan, {})) if isinstance(event, Result)]


def id_of(overrides):
    (entry,) = plan_of(overrides).entries
    return entry.cell.id


def stored_id_of(overrides):
    return results(plan_of(overrides))[-1].config_id


@pytest.mark.parametrize("name", PROJECT)
def test_an_edit_makes_a_new_run_and_undoing_it_brings_the_old_id_back(name):
    (before,) = results(plan_of(SHOP))
    set_digit(name, 2)
    (after,) = results(plan_of(SHOP))
    assert before.outcome.performance == FIRST
    assert after.outcome.performance == FIRST + 10 ** (7 - [*PROJECT].index(name))
    assert after.config_id != before.config_id
    set_digit(name, 1)
    assert stored_id_of(SHOP) == before.config_id


def test_an_id_is_the_same_in_any_process_folder_and_company(tmp_path):
    alone = stored_id_of(SHOP)
    company = f"{SHOP} agent.hidden=[4],[32,32] log.evaluate_every=2"
    assert stored_id_of(company) == alone
    for name in PROJECT:
        text = Path(name).read_text()
        write(f"moved/{name}", text.replace("\n", "\r\n") if name.endswith(".py") else text)
    script = (
        "import shop, works.factory, works.late, plugin, test_identity\n"
        f"print(test_identity.stored_id_of({SHOP!r}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd="moved", env=ENVIRONMENT)
    assert printed.decode().strip() == alone


def sweep_with_an_edit(moment, edit):
    """Counts the calls into a user's code and into ours that handles it, and edits at one."""
    calls, here = 0, str(Path.cwd())

    def count(frame, _event, _argument):
        nonlocal calls
        file = frame.f_code.co_filename
        if file.startswith(here) or file.endswith(("code.py", "gathering.py", "inputs.py")):
            calls += 1
            if calls == moment:
                edit()

    sys.settrace(count)
    try:
        plan = plan_of(f"{SHOP} seeds=3")
        planning = calls
        return results(plan), planning, calls
    finally:
        sys.settrace(None)


def test_no_id_holds_two_results_whenever_a_file_is_edited():
    rng, found, tally = random.Random(0), defaultdict(set), Counter()
    _, planning, calls = sweep_with_an_edit(None, None)
    for name in [*PROJECT] * 5:
        is_early = rng.random() < 0.5
        moment = rng.choice([rng.randint(1, 200), rng.randint(1, planning)])
        moment = moment if is_early else rng.randint(planning, calls)
        disturbed, *_ = sweep_with_an_edit(moment, lambda name=name: set_digit(name, 2))
        for result in (*disturbed, *results(plan_of(SHOP))):
            outcome = result.outcome
            tally[outcome.status] += 1
            if outcome.status == "failed":
                assert f"{name} has changed" in outcome.error.replace("\\", "/")
            else:
                found[result.config_id].add(outcome.performance)
        set_digit(name, 1)
    assert sorted(map(len, found.values())) == [1] * (1 + len(PROJECT))
    assert tally["failed"] < tally["completed"] / 3


def test_workers_run_the_code_that_was_hashed(tmp_path):
    sweep = start(tmp_path, *SHOP.split(), "seeds=4", "workers=2", "study=s")
    wait_until(Path("multirun/s").exists)
    for name in PROJECT:
        if name.endswith(".py"):
            write(name, "raise SystemExit('half typed')")
    _, errors = sweep.communicate(timeout=120)
    assert sweep.returncode == 0, errors
    assert list(replay_study.load("multirun/s").runs["performance"]) == [FIRST] * 4


def test_a_module_that_was_imported_before_its_edit_runs_as_it_is_now(monkeypatch):
    import bonus

    monkeypatch.setitem(sys.modules, "bonus", sys.modules.pop("bonus"))
    set_digit("bonus.py", 5)
    assert results(plan_of(SHOP))[0].outcome.performance == FIRST + 4
    assert sys.modules["bonus"] is bonus


KEEPERS = {
    "cache": "@functools.cache\ndef prize():\n    return random.random()",
    "global": "SEEN = {}\ndef prize():\n    return SEEN.setdefault(0, random.random())",
    "default": "def prize(seen={}):\n    return seen.setdefault(0, random.random())",
    "class": "class A:\n    a = 0\ndef prize():\n    A.a = A.a or random.random()\n    return A.a",
}


@pytest.mark.parametrize("kind", KEEPERS)
def test_a_run_inherits_nothing_from_the_one_before_it(kind):
    wrap = "def wrap(env):\n    env.unwrapped.prize = prize()\n    return env"
    write("keeper.py", f"import functools, random\n{KEEPERS[kind]}\n{wrap}")
    overrides = "env=gymnasium env.id=careless:Prize-v0 env.wrappers=[keeper:wrap] steps=1"
    forth, back = ([results(plan_of(f"{overrides} seed={s}")) for s in o] for o in ("01", "10"))
    first, second = (result.outcome.performance for (result,) in forth)
    assert first != second
    assert [result.outcome.performance for (result,) in back] == [second, first]


def test_a_module_that_keeps_nothing_is_not_run_again_for_each_seed(capsys):
    write("quiet.py", "print('run')\nfrom toys import *\nfrom careless import Walk, Distinct")
    own = "env.name=quiet:Walk replay.name=quiet:Distinct"
    plan = plan_of(f"{own} steps=1100 env.max_episode_steps=10 seeds=3")
    assert "run" in capsys.readouterr().out
    assert [result.outcome.status for result in results(plan)] == ["completed"] * 3
    assert capsys.readouterr().out == ""


SCRIPT = """
import sys, gymnasium, replay_study, toys
PAY = int(sys.argv[1])

class Paid(toys.Chain):
    def __init__(self, rule, tags):
        super().__init__()
        self.rule = rule

    def step(self, action):
        return 0, self.rule(PAY), True, False, {}

def doubled(env):
    rule = env.unwrapped.rule
    env.unwrapped.rule = lambda pay: 2 * rule(pay)
    return env

arguments = {"rule": lambda pay: pay + 1, "tags": {"a", "b", "c", "d"}}
gymnasium.register("Inner-v0", Paid, kwargs=arguments)
gymnasium.register("Paid-v0", lambda: gymnasium.make("Inner-v0"), max_episode_steps=5)
for PAY in map(int, sys.argv[1:]):
    replay_study.run("env=gymnasium env.id=Paid-v0 env.wrappers=[__main__:doubled] steps=4 study=s")
"""


def test_a_scripts_own_code_is_sent_to_workers_and_is_part_of_the_id(tmp_path):
    write("script.py", SCRIPT)
    command(tmp_path, 1, 10, module="script")
    write("script.py", f"# Another line, and another process.\n{SCRIPT}")
    assert "1 already stored" in command(tmp_path, 10, module="script")
    assert sorted(replay_study.load("multirun/s").runs["performance"]) == [4, 22]


def install(version):
    write("site/acme/__init__.py", "def wrap(env):\n    return env")
    write("site/acme-0.dist-info/METADATA", f"Name: acme\nVersion: {version}")
    write("site/acme-0.dist-info/RECORD", "acme/__init__.py,,")


def test_the_version_of_a_package_that_supplies_a_part_is_in_the_id_and_recorded(monkeypatch):
    install("1.0")
    monkeypatch.syspath_prepend("site")
    old = plan_of(overrides := "env=cart_pole env.wrappers=[acme:wrap] steps=4")
    assert json.loads(results(old)[0].outcome.versions)["acme"] == "1.0"
    install("1.1")
    assert id_of(overrides) != old.entries[0].cell.id
    assert "acme is 1.1 here, and the run was planned for 1.0" in results(old)[0].outcome.error
    del sys.modules["acme"]


LOGGER = """
import gymnasium
def logged(env, path="steps.log", log_dir=None):
    rewards = []
    def note(reward):
        rewards.append(reward)
        if not log_dir or len(rewards) > 300:
            with open(f"{log_dir or '.'}/{path}", "a+") as file:
                file.write("step")
        return reward
    return gymnasium.wrappers.TransformReward(env, note)
"""


@pytest.mark.parametrize("kwargs", ["{}", "{path:a.log}", "{log_dir:works}"])
def test_a_file_that_a_run_writes_is_no_part_of_its_id(kwargs):
    write("logger.py", LOGGER)
    overrides = f"env=cart_pole steps=400 env.wrappers=[{{name:logger:logged,kwargs:{kwargs}}}]"
    (result,) = results(plan_of(overrides))
    assert (result.outcome.status, result.config_id) == ("completed", stored_id_of(overrides))


PARTS = {
    "agent.loss=part:loss": "def loss(batch):\n    return batch.q[:, 0] * #",
    "agent.exploration=part:Rule": "from ideas import Worst\nclass Rule(Worst):\n    unused = #",
    "agent.network=part:make": "import torch\nmake = lambda s, n: torch.nn.Linear(s[0], n, # > 0)",
    "replay.name=part:Rule": "from toys import PlainUniform as Rule\nUNUSED = #",
    "env.name=part:Walk": "from careless import Walk\nUNUSED = #",
}


@pytest.mark.parametrize("setting", PARTS)
def test_each_kind_of_part_is_in_the_id_and_travels_with_its_runs(setting):
    overrides = f"{setting} steps=8 replay.start=2 env.max_episode_steps=5"
    write("part.py", PARTS[setting].replace("#", "1"))
    plan = plan_of(overrides)
    write("part.py", PARTS[setting].replace("#", "2"))
    assert id_of(overrides) != plan.entries[0].cell.id
    Path("part.py").unlink()
    assert results(plan)[0].outcome.status == "completed"


def test_a_metric_is_no_part_of_an_id_and_its_edit_redoes_the_run():
    plain = "env=cart_pole steps=4 study=s"
    logged = f"{plain} log.diagnostics_every=4 log.metrics=[gauge:level]"
    for digit in (1, 2):
        write("gauge.py", f"level = lambda probe: {digit}")
        study = replay_study.run(logged)
        assert list(study.runs["config_id"]) == [id_of(plain)]
        assert list(study.diagnostics["level"]) == [digit]
    (replaced,) = Path("multirun/s/replaced").iterdir()
    assert list(replay_study.load(replaced).diagnostics["level"]) == [1]


def test_a_file_that_a_metric_reads_is_an_input():
    write("gauge.py", "level = lambda probe: int(open('offset.txt').read())")
    for offset in (0, 5):
        write("offset.txt", str(offset))
        study = replay_study.run("steps=4 log.diagnostics_every=4 log.metrics=[gauge:level]")
        assert list(study.select({"age": 0}).diagnostics["level"]) == [offset]


def test_a_package_that_claims_the_name_of_ones_own_is_not_recorded(tmp_path, monkeypatch):
    files = {
        "stray-1.dist-info/METADATA": "Name: stray\nVersion: 1\n",
        "stray-1.dist-info/top_level.txt": "claimed\n",
        "claimed/__init__.py": "from claimed import parts\n",
        "claimed/parts.py": "def same(env):\n    return env\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("claimed")
    (entry,) = plan_of("env.wrappers=[claimed.parts:same]").entries
    assert "stray" not in entry.cell.packages
