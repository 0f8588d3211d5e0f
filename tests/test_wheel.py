"""The built wheel, away from the checkout and unwritable."""

import subprocess
import sys
import zipfile
from pathlib import Path

from support import ENVIRONMENT, ROOT, command


def test_an_unwritable_install_runs_and_draws_from_any_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    site, work = tmp_path / "site packages", tmp_path / "work"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    for package in list(site.rglob("__init__.py")):  # Permissions would not stop root.
        package.with_name("__pycache__").touch()
    installed = set(site.rglob("*"))
    work.mkdir()
    environment = {key: value for key, value in ENVIRONMENT.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    assert str(site) in command(work, "--info", "searchpath", env=environment)
    command(work, "tau=1,4", "steps=2000", "workers=1", "study=s", env=environment)
    command(work, module="replay_study.figures", env=environment)
    assert "τ = 1" in Path(work, "multirun/s/report.html").read_text()
    assert set(site.rglob("*")) == installed
    assert sys.platform == "darwin" or (tmp_path / "cache/numba").is_dir()
