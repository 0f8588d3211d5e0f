"""Hydra's joblib launcher and Optuna sweeper, through the real command line."""

import re
from pathlib import Path

import pytest
from support import assert_same_results, command

import replay_study
from replay_study import UsageError
from replay_study.store.index import read_index

pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")

JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "study=s"]
OPTUNA = ["hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=0", "workers=1", "study=s"]
TARGETS = ["env=cart_pole", "steps=1500", "target=hard,soft", "target.period=16,32"]
PAID = ["env=gymnasium", "env.id=paid:Paid-v0", "steps=500"]
SOURCE = """
import pathlib, gymnasium, toys

class Paid(toys.Chain):
    def __init__(self, pay=1, file=None, breaks=False):
        super().__init__()
        self.pay = float(pathlib.Path(file).read_text()) if file else pay
        self.breaks, self.steps = breaks, 0

    def step(self, action):
        self.steps += 1
        return 0, float("nan") if self.breaks and self.steps == 490 else self.pay, True, False, {}

gymnasium.register("Paid-v0", Paid, max_episode_steps=5)
"""
FAULT = "at step 490, the reward is nan"


@pytest.fixture(autouse=True)
def _an_environment_that_pays_what_it_is_told():
    Path("paid.py").write_text(SOURCE)


def runs():
    return replay_study.load("multirun/s").runs


def test_a_launcher_runs_each_configuration_once(tmp_path):
    command(tmp_path, *TARGETS, "seed=0,1", *JOBLIB)
    assert len(list(Path("multirun/s/hydra").glob("[0-9]"))) == 8
    assert (len(runs()), bool(read_index(Path("multirun/s")).superseded)) == (6, False)
    expected = replay_study.run([*TARGETS, "seeds=2", "workers=1", "study=own"])
    assert_same_results(replay_study.load("multirun/s"), expected)


def test_a_launchers_jobs_find_the_callers_files_and_report_failures(tmp_path):
    Path("pay.txt").write_text("7")
    grid = [*PAID, "env.kwargs.file=pay.txt", "env.kwargs.breaks=no,yes"]
    printed = command(tmp_path, *grid, *JOBLIB, status=1)
    assert f"1 job failed: {FAULT}" in printed
    assert "Traceback" not in printed
    assert list(runs()["performance"].dropna()) == [7]


def test_a_search_passes_over_keys_that_a_choice_does_not_use(tmp_path):
    printed = command(tmp_path, *TARGETS, *OPTUNA, "hydra.sweeper.n_trials=10")
    assert len(runs()) == 3
    assert f"The best trial scores {runs()['performance'].max():.1f}, with " in printed


@pytest.mark.parametrize(("direction", "best"), [("", max), ("direction: minimize", min)])
def test_a_search_follows_its_file_and_prints_its_winner(tmp_path, direction, best):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/search.yaml").write_text(f"""
        defaults: [override /hydra/sweeper: optuna]
        hydra:
          sweeper:
            n_trials: 3
            {direction}
            params:
              env.kwargs.pay: interval(0,9)
              tau: 1,2
    """)
    search = ["--config-dir", "mine", "experiment=search", "tau=4", "workers=1", "study=s"]
    printed = command(tmp_path, *search, *PAID)
    assert list(runs()["tau"]) == [4] * 3
    assert f"with env.kwargs.pay={best(runs()['env.kwargs.pay'])}\n" in printed


def test_a_search_outlives_a_failed_run_and_exits_with_1(tmp_path):
    search = [*PAID, *OPTUNA, "env.kwargs.pay=interval(1,2)", "hydra.sweeper.n_trials=6"]
    printed = command(tmp_path, *search, "env.kwargs.breaks=no,yes", status=1)
    failed = (runs()["status"] == "failed").sum()
    assert 0 < failed < len(runs()) == 6
    assert re.search(f"{failed} jobs? failed: {FAULT}", printed)
    assert "env.kwargs.breaks=no" in printed

    printed = command(tmp_path, *search, "env.kwargs.breaks=yes", status=1)
    assert "6 jobs failed" in printed and "best trial" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*JOBLIB, "executor=slurm"], "give hydra/launcher or executor=slurm"),
        ([*JOBLIB, "experiment=target_rules"], "cannot run a preset's sweeps"),
        ([*JOBLIB, "hydra.job.chdir=true"], "hydra.job.chdir: a job would not find"),
        ([*JOBLIB, "hydra.sweep.dir=out"], "hydra.sweep.dir: has no effect"),
        ([*OPTUNA, "target=soft", "target.period=int(interval(8,64))"], "applies only with"),
        ([*OPTUNA, "agent.gamma=interval(0.5,2)"], "should be less than or equal to 1"),
        ([*OPTUNA, "replay.batch_size=interval(8,64)"], "should be a valid integer"),
        ([*OPTUNA, "taus=interval(1,2)"], "did you mean tau?"),
        ([*OPTUNA, "hydra.sweeper.direction=[maximize,minimize]"], "give one direction"),
    ],
)
def test_what_a_plugin_cannot_do_is_refused_before_any_work(arguments, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        replay_study.run(arguments)
    assert not Path("multirun").exists()
