"""Shortcuts that the tests share."""

import os
import platform
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from replay_study.config.compose import Composer
from replay_study.jit.compiler import cpu_features
from replay_study.planning.plan import make_plan
from replay_study.training.checkpoint import empty_block, resume, take_snapshot
from replay_study.training.train import Training

ROOT = Path(__file__).parents[1]
_PATHS = [str(ROOT / folder) for folder in (".", "tests", "tests/user")]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(_PATHS)}

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
needs_fused_multiply_add = pytest.mark.skipif(
    not IS_ARM and "fma" not in cpu_features(), reason="needs fused multiply-add"
)


@cache
def _composer():
    return Composer()


def plan_of(overrides):
    return make_plan(_composer(), _composer().parse(overrides.split()))


def config_of(overrides=""):
    (entry,) = plan_of(overrides).entries
    return entry.cell.config


def training_of(overrides, seed=0):
    plan = plan_of(overrides)
    return Training(plan.entries[0].cell.config, seed, plan.command.log)


def trained(overrides, seed=0):
    plan = plan_of(overrides)
    cell = plan.entries[0].cell
    with cell.code.running(), Training(cell.config, seed, plan.command.log) as training:
        training.advance(10**12)
    return training


def resumed(overrides, step):
    """A whole run, which is saved at this step and goes on in other memory."""
    with training_of(overrides) as first:
        first.advance(step)
        saved = take_snapshot(first)
    blocks = {address: empty_block(address, len(it)) for address, it in saved.blocks.items()}
    for address, block in blocks.items():
        block[:] = saved.blocks[address]
    with training_of(overrides) as second:
        resume(second, saved._replace(blocks=blocks))
        second.advance(10**12)
    return second


def start(folder, *arguments, module="replay_study", **options):
    """The real command line, running in `folder`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, **{"env": ENVIRONMENT, **pipes, **options})


def command(folder, *arguments, status=0, **options):
    """Its output and its errors, once it has ended with this status."""
    process = start(folder, *arguments, **options)
    try:
        out, errors = process.communicate(timeout=120)
    finally:
        process.terminate()
    assert process.returncode == status, errors
    return out + errors


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def assert_same_results(study, expected):
    """To the bit, in every column but the clock's."""
    clock = ["seconds", "stored_at"]
    pair = [each.runs.drop(columns=clock) for each in (study, expected)]
    pd.testing.assert_frame_equal(*pair, check_exact=True)
    pd.testing.assert_frame_equal(study.episodes, expected.episodes, check_exact=True)


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "none", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a file system")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder, leaving):
    (folder / "filler").unlink(missing_ok=True)
    (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free - leaving))
