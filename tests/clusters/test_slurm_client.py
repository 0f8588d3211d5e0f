"""What a command gives to Slurm's programs, and makes of their answers. Scripts stand for them."""

import os
from pathlib import Path

import pytest

import replay_study
from replay_study import UsageError

pytest.importorskip("submitit")

GRID = "steps=10 executor=slurm study=s"
PROGRAMS = {
    "sbatch": "env | cut -d= -f1 > given; echo Submitted batch job 7",
    "srun": "exit 1",
    "scancel": 'echo "$@" >> cancelled',
    # Once there is a job, each call prints the next of the answers, and then the last again.
    "squeue": """
        [ -f given ] || exit 0
        head -n 1 answers
        if [ "$(wc -l < answers)" -gt 1 ]; then tail -n +2 answers > rest; mv rest answers; fi
    """,
}


@pytest.fixture(autouse=True)
def _scripts_in_place_of_slurm(tmp_path, monkeypatch):
    for name, body in PROGRAMS.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("replay_study.execution.slurm.POLL_SECONDS", (0.0, 0.0))


def pending_then_cancelled(reason):
    Path("answers").write_text(f"7 PENDING 10:00 {reason}\n" * 6 + "7 CANCELLED 10:00 None\n")


def test_tasks_inherit_nothing_of_the_allocation_that_submits_them(monkeypatch):
    jobs = ["SLURM_JOB_ID", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_RESTART_COUNT"]
    jobs += ["SLURM_CPU_BIND", "SLURM_MEM_PER_CPU", "SLURMD_NODENAME", "SUBMITIT_FOLDER"]
    users = ["SLURM_CONF", "SBATCH_ACCOUNT", "LEVELS"]
    for name in jobs + users:
        monkeypatch.setenv(name, "3")
    replay_study.run(f"{GRID} executor.wait=false")
    assert {*Path("given").read_text().split()} & {*jobs, *users} == {*users}
    assert {os.environ[name] for name in jobs + users} == {"3"}


@pytest.mark.parametrize(
    "reason",
    [
        *("PartitionNodeLimit", "InvalidAccount", "InvalidQOS", "PartitionDown", "Priority"),
        *("QOSMaxJobsPerUserLimit", "AssocGrpCpuLimit", "ReqNodeNotAvail, UnavailableNodes:n1"),
    ],
)
def test_a_command_waits_out_a_reason_that_can_pass_and_says_it_once(reason, capsys):
    pending_then_cancelled(reason)
    replay_study.run(GRID)
    printed = capsys.readouterr().err
    assert printed.count(f"Slurm's reason is {reason}.") == 1
    assert "ended without it (cancelled)" in printed and not Path("cancelled").exists()


@pytest.mark.parametrize(
    "reason",
    [
        *("AccountNotAllowed", "QOSNotAllowed", "MaxMemPerLimit", "DependencyNeverSatisfied"),
        *("QOSMinGRES", "QOSMinCpuNotSatisfied", "AssocMaxMemPerNode", "PartitionTimeLimit"),
        *("QOSMaxWallDurationPerJobLimit", "launch failed requeued held"),
    ],
)
def test_a_command_stops_at_a_reason_that_cannot(reason):
    pending_then_cancelled(reason)
    with pytest.raises(UsageError, match=rf"tasks cannot start \({reason}\)"):
        replay_study.run(GRID)
    assert Path("cancelled").read_text() == "--quiet 7\n"


def test_a_command_that_does_not_watch_says_why_earlier_tasks_wait(capsys):
    pending_then_cancelled("QOSNotAllowed")
    for _ in range(2):
        replay_study.run(f"{GRID} executor.wait=false")
    assert "Slurm's reason is QOSNotAllowed." in capsys.readouterr().err
