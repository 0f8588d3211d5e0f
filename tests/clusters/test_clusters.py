"""Real Ray and Slurm clusters, each in a network namespace of its own."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from scenario import GRID, QUICK, SLOW
from support import ENVIRONMENT, ROOT, assert_same_results

import replay_study


def run_scenario(script, library, *programs):
    """CI's last pass has everything installed, so there a missing part is a failure."""
    missing = [name for name in ("unshare", "ip", *programs) if not shutil.which(name)]
    missing += [library] * (find_spec(library) is None) + ["root"] * (os.geteuid() != 0)
    if not missing and subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        missing.append("a network namespace")
    if missing:
        (pytest.fail if os.environ.get("FULLY_INSTALLED") else pytest.skip)(
            f"needs {', '.join(missing)}"
        )
    isolated = ["unshare", "--net", sys.executable, Path(__file__).with_name(script)]
    subprocess.run(
        isolated, env=ENVIRONMENT | {"PYTHONPATH": str(ROOT / "tests")}, check=True, timeout=500
    )


def test_ray_survives_the_loss_of_a_node():
    run_scenario("on_ray.py", "ray")
    assert_same_results(replay_study.load("multirun/instance"), replay_study.run(QUICK))
    assert_same_results(replay_study.load("multirun/cluster"), replay_study.run(GRID))


def test_what_we_use_of_rays_insides_is_still_there():
    pytest.importorskip("ray")
    sources = Path(find_spec("ray").origin).parent
    reporter = sources / "dashboard/modules/usage_stats/usage_stats_head.py"
    assert "~/ray_bootstrap_config.yaml" in reporter.read_text()
    assert "ray_constants.ENABLE_RAY_CLUSTER" in (sources / "_private/services.py").read_text()
    package = (ROOT / "replay_study").rglob("*.py")
    assert [path.name for path in package if re.search(r"\bray\._", path.read_text())] == [
        "instance.py"
    ]


def test_slurm_finishes_studies_whatever_befalls_their_tasks():
    run_scenario("on_slurm.py", "submitit", "munged", "slurmctld", "slurmd")
    assert_same_results(replay_study.load("multirun/cluster"), replay_study.run(QUICK))
    grids = {"requeued": "steps=1500 seeds=2", "saved": "steps=30000", "unsaved": "steps=30000"}
    for folder, grid in grids.items():
        expected = replay_study.run([*SLOW, *grid.split()])
        assert_same_results(replay_study.load(f"{folder}/multirun/s"), expected)
