"""Real Ray and Slurm clusters, each in a network namespace of its own."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from scenario import GRID, QUICK
from support import ENVIRONMENT, ROOT, assert_same_results

import replay_study


def run_scenario(script, library, *programs):
    """CI installs everything, so there a missing part is a failure."""
    missing = [name for name in ("unshare", "ip", *programs) if not shutil.which(name)]
    missing += [library] * (find_spec(library) is None) + ["root"] * (os.geteuid() != 0)
    if not missing and subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        missing.append("a network namespace")
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")
    isolated = ["unshare", "--net", sys.executable, Path(__file__).with_name(script)]
    subprocess.run(
        isolated, env=ENVIRONMENT | {"PYTHONPATH": str(ROOT / "tests")}, check=True, timeout=500
    )


def test_ray_survives_the_loss_of_a_node():
    run_scenario("on_ray.py", "ray")
    assert_same_results(replay_study.load("multirun/instance"), replay_study.run(QUICK))
    assert_same_results(replay_study.load("multirun/cluster"), replay_study.run(GRID))


def test_slurm_reports_a_cancelled_task_and_redoes_it():
    run_scenario("on_slurm.py", "submitit", "munged", "slurmctld", "slurmd")
    assert_same_results(replay_study.load("multirun/cluster"), replay_study.run(GRID))
