"""Start a one-node Slurm, cancel a task of a sweep, kill the command, and finish the study."""

import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from scenario import GRID, raise_loopback, stored, wait_until
from support import ENVIRONMENT, command, start

HERE = Path.cwd()
SWEEP = [*GRID, "executor=slurm", "executor.task_minutes=0.003", "study=cluster"]
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL MaxTime=60 Default=YES State=UP
"""


def output(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, check=False).stdout.split()


def running_tasks():
    return output("squeue", "--noheader", "--states=RUNNING", "--format=%i")


def start_slurm(stack):
    def daemon(*arguments):
        process = stack.enter_context(subprocess.Popen(arguments))
        stack.callback(process.terminate)

    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    folder = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
    (folder / "key").write_bytes(os.urandom(64))
    (folder / "slurm.conf").write_text(
        CONFIG.format(folder=folder, host=socket.gethostname().split(".")[0])
    )
    os.environ["SLURM_CONF"] = ENVIRONMENT["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"socket": "munge", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    daemon("munged", "--foreground", "--force", *(f"--{k}={folder / v}" for k, v in files.items()))
    wait_until((folder / "munge").exists)
    daemon("slurmctld", "-D")
    daemon("slurmd", "-D")
    stack.callback(subprocess.run, ["scancel", "--me"])
    wait_until(lambda: output("sinfo", "--noheader", "--format=%t") == ["idle"])


def cancel_a_task_and_kill_the_command():
    refusal = command(HERE, *SWEEP, "executor.kwargs.partition=nowhere", status=2)
    assert "partition" in refusal.splitlines()[-1]
    refusal = command(HERE, *SWEEP, "executor.kwargs.time=61", status=2)
    assert "tasks cannot start (Partition" in refusal, refusal

    sweep = start(HERE, *SWEEP)
    wait_until(running_tasks)
    subprocess.run(["scancel", running_tasks()[0]], check=True)
    _, errors = sweep.communicate(timeout=200)
    assert sweep.returncode == 1, errors
    assert "ended without it" in errors
    assert stored("cluster") == 40

    sweep = start(HERE, *SWEEP)
    wait_until(running_tasks)
    sweep.kill()
    sweep.communicate()
    command(HERE, *SWEEP)
    wait_until(lambda: not output("squeue", "--noheader"))


if __name__ == "__main__":
    raise_loopback()
    with ExitStack() as daemons:
        start_slurm(daemons)
        cancel_a_task_and_kill_the_command()
