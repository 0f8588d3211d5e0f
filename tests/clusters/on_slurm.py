"""On a one-node Slurm, tasks are cancelled, requeued, timed out and left by their command."""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from scenario import QUICK, SLOW, raise_loopback, stored
from support import ENVIRONMENT, command, start, wait_until

from replay_study.store.index import read_index

HERE = Path.cwd()
SWEEP = [*QUICK, "executor=slurm", "executor.task_minutes=1e-6", "workers=1", "study=cluster"]
DETACHED = ["executor=slurm", "executor.wait=false", "study=s"]
FILTERS = {"SQUEUE_PARTITION": "other", "SQUEUE_ACCOUNT": "other", "SBATCH_JOB_NAME": "mine"}
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
GresTypes=gpu
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=6 RealMemory=16000 Gres=gpu:1
PartitionName=main Nodes=ALL MaxTime=60 Default=YES Hidden=YES State=UP
"""


def output(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, check=False).stdout.split()


def queue(field, folder, states="RUNNING"):
    """Of the tasks that were submitted from this folder."""
    words = output(
        "squeue",
        "--all",
        "--array",
        "--noheader",
        f"--states={states}",
        f"--Format={field}:99,WorkDir:999",
    )
    return [value for value, own in zip(words[::2], words[1::2], strict=True) if own == str(folder)]


def slow_folder(name):
    (folder := HERE / name).mkdir()
    (folder / "slow").touch()
    return folder


def starts(folder):
    """How many runs have passed their 300th step."""
    return len(list(folder.glob("passed_300_*")))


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
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null")
    os.environ["SLURM_CONF"] = ENVIRONMENT["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"socket": "munge", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    daemon("munged", "--foreground", "--force", *(f"--{k}={folder / v}" for k, v in files.items()))
    wait_until((folder / "munge").exists)
    daemon("slurmctld", "-D")
    daemon("slurmd", "-D")
    stack.callback(subprocess.run, ["scancel", "--me"])
    wait_until(lambda: output("sinfo", "--all", "--noheader", "--format=%t") == ["idle"])


def refusals():
    (folder := HERE / "refused").mkdir()
    refusal = command(folder, *SWEEP, "executor.kwargs.partition=nowhere", status=2)
    assert "partition" in refusal.splitlines()[-1]
    refusal = command(folder, *SWEEP, "executor.kwargs.time=61", status=2)
    assert "tasks cannot start (Partition" in refusal, refusal


def what_is_asked_for():
    """A run of 14 hours is cut to the partition's hour, and a GPU's run is given one."""
    folder = slow_folder("asked")
    held = "executor.kwargs.additional_parameters={hold:true}"
    command(folder, *SLOW, "steps=10000000", "device=cpu,cuda", held, *DETACHED)
    asked = [
        queue(field, folder, "PENDING") for field in ("tres-per-node", "MinMemory", "TimeLimit")
    ]
    (gpu, gpu_memory, _), (cpu, cpu_memory, limit) = sorted(zip(*asked, strict=True), reverse=True)
    assert "gpu" in gpu and "gpu" not in cpu, asked
    assert int(gpu_memory.rstrip("M")) > int(cpu_memory.rstrip("M")) + 3000, asked
    assert int(limit.partition("-")[0]) >= 2, asked  # Days: four times the 14 hours, at least.
    (task, *_) = [
        t for t, g in zip(queue("JobArrayID", folder, "PENDING"), asked[0], strict=True) if g == cpu
    ]
    subprocess.run(["scontrol", "release", task], check=True)
    wait_until(lambda: queue("TimeLimit", folder) == ["1:00:00"])
    subprocess.run(["scancel", *queue("JobArrayID", folder, "PENDING,RUNNING")], check=True)


def cancel_a_task_and_kill_the_command():
    sweep = start(HERE, *SWEEP)
    wait_until(lambda: queue("JobArrayID", HERE))
    subprocess.run(["scancel", queue("JobArrayID", HERE)[0]], check=True)
    _, errors = sweep.communicate(timeout=200)
    assert sweep.returncode == 1, errors
    assert "ended without it (cancelled)" in errors
    assert stored("cluster") == 4

    held = "executor.kwargs.additional_parameters={hold:true}"
    sweep = start(HERE, *SWEEP, held)
    assert any(line.startswith("Submitted") for line in sweep.stderr)
    sweep.kill()
    sweep.communicate()
    sweep = start(HERE, *SWEEP)
    assert any("of an earlier command" in line for line in sweep.stderr)
    subprocess.run(
        ["scontrol", "release", ",".join(queue("JobArrayID", HERE, "PENDING"))], check=True
    )
    assert "Submitted" not in sweep.communicate(timeout=200)[1]
    assert sweep.returncode == 0


def requeue():
    """The first run is not done again, and the second goes on from where it was stopped."""
    folder = slow_folder("requeued")
    command(folder, *SLOW, "steps=1500", "seeds=2", *DETACHED)
    before = starts(folder)
    wait_until(lambda: starts(folder) == before + 2)
    subprocess.run(["scontrol", "requeue", *queue("JobArrayID", folder)], check=True)
    wait_until(lambda: queue("JobArrayID", folder, "PENDING"))
    assert stored("s", folder) == 1
    (folder / "slow").unlink()
    wait_until(lambda: stored("s", folder) == 2)
    assert starts(folder) == before + 2
    assert not read_index(folder / "multirun/s").superseded


def time_out_with_no_command():
    folder = slow_folder("saved")
    grid = [*SLOW, "steps=30000", "executor.kwargs.time=1", *DETACHED]
    command(folder, *grid)
    before = starts(folder)
    wait_until(lambda: queue("RestartCnt", folder, "all") == ["1"])
    (folder / "slow").unlink()
    wait_until(lambda: stored("s", folder))
    assert starts(folder) == before + 1
    assert "1 already stored" in command(folder, *grid)


def time_out_with_no_checkpoint():
    folder = slow_folder("unsaved")
    grid = [*SLOW, "steps=30000", "executor.kwargs.time=1", "checkpoint_seconds=null"]
    sweep = start(folder, *grid, "executor=slurm", "study=s")
    wait_until(lambda: len(queue("TimeLimit", folder, "all")) == 2)
    (folder / "slow").unlink()
    first, second = sorted(int(t.split(":")[0]) for t in queue("TimeLimit", folder, "all"))
    assert (first, second >= 2) == (1, True)
    _, errors = sweep.communicate(timeout=200)
    assert sweep.returncode == 0, errors


if __name__ == "__main__":
    raise_loopback()
    ENVIRONMENT.update(FILTERS)
    with ExitStack() as daemons:
        start_slurm(daemons)
        with ThreadPoolExecutor(3) as pool:  # They mostly wait.
            scenarios = (
                time_out_with_no_command,
                time_out_with_no_checkpoint,
                cancel_a_task_and_kill_the_command,
            )
            for result in [
                pool.submit(s) for s in (*scenarios, requeue, what_is_asked_for, refusals)
            ]:
                result.result()
