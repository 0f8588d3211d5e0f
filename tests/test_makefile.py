"""Which Python `make` builds its environment with. Scripts stand for the interpreters."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

PYTHON = r"""#!{real} -S
import pathlib, shutil, sys
sys.version_info = (3, {minor}, 0)
if sys.argv[1] == "-c":
    exec(sys.argv[2])
else:  # As in venv, an interpreter that is there already is kept.
    if "--clear" in sys.argv:
        shutil.rmtree(".venv", ignore_errors=True)
    folder = pathlib.Path(".venv/bin")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "python").exists():
        shutil.copy(sys.argv[0], folder / "python")
    (folder / "pip").write_text("#!/bin/sh\ngrep ^sys.version .venv/bin/python >> installs")
    (folder / "pip").chmod(0o755)
"""


@pytest.fixture(autouse=True)
def _a_checkout_whose_python3_is_too_old():
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
    for name, minor in {"python3": 9, **{f"python3.{n}": n for n in range(10, 15)}}.items():
        Path(name).write_text(PYTHON.format(real=sys.executable, minor=minor))
        Path(name).chmod(0o755)


def make(*arguments):
    """With none of the variables of a `make` that runs the tests."""
    variables = {"PATH": f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"}
    words = ["make", "install", *arguments]
    return subprocess.run(words, env=variables, capture_output=True, text=True)


def installs():
    return [int(line.split(",")[1]) for line in Path("installs").read_text().splitlines()]


def test_a_wrong_python_is_named_and_the_next_command_mends_it():
    assert "python3 is not Python 3.11 to 3.13" in make().stderr
    assert not Path(".venv").exists()
    subprocess.run(["./python3", "-m", "venv", ".venv"], check=True)
    assert "python3 is not Python 3.11 to 3.13" in make().stderr
    for arguments in (["PYTHON=python3.12"], [], ["PYTHON=python3.12"], ["PYTHON=python3.11"]):
        assert make(*arguments).returncode == 0
    assert installs() == [12, 11]


def test_the_pythons_that_it_takes_are_those_of_the_package():
    allowed = tomllib.loads(Path("pyproject.toml").read_text())["project"]["requires-python"]
    for minor in range(10, 15):
        make(f"PYTHON=python3.{minor}")
    assert installs() == [n for n in range(10, 15) if f"3.{n}" in SpecifierSet(allowed)]
    assert Path(".venv/installed").exists()  # A refusal has left the last one alone.
