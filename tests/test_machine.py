"""Workers fit the machine's limits, and the default path needs nothing of POSIX."""

import errno
import fcntl
import os
import re
import resource
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ENVIRONMENT, command, plan_of

import replay_study
from replay_study import UsageError
from replay_study.planning import machine
from replay_study.planning.backlog import Backlog
from replay_study.planning.machine import Needs, count_workers

MB = 10**6
FUSED, TORCH = Needs(10 * MB, 190 * MB), Needs(10 * MB, 600 * MB)
GRID = ["steps=3000", "seeds=4"]


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Lays out the kernel's files, on a machine of 64 cores where this process holds 200 MB."""
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    own = machine.psutil.Process().memory_info()._replace(rss=200 * MB)
    monkeypatch.setattr(machine.psutil.Process, "memory_info", lambda _: own)

    def lay_out(membership, files):
        groups = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in {"proc/self/cgroup": membership, **groups}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return lay_out


V1_QUOTA = {"cpu,cpuacct/cpu.cfs_quota_us": 300_000, "cpu,cpuacct/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "needs", "workers"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, FUSED, 3),
        ("3:cpu,cpuacct:/docker/unseen", V1_QUOTA, FUSED, 3),
        ("0::/a", {"a/memory.max": 1500 * MB}, FUSED, 6),
        ("0::/a", {"a/memory.max": 1500 * MB}, TORCH, 2),
        ("0::/a", {"a/memory.max": 1500 * MB, "a/memory.stat": f"anon {1000 * MB}"}, FUSED, 2),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": 500 * MB}, FUSED, 1),
        ("0::/a", {"a/pids.max": 30, "a/pids.current": 10}, FUSED, 5),
    ],
)
def test_workers_follow_cgroups(cgroups, membership, files, needs, workers):
    cgroups(membership, files)
    assert count_workers(needs, None) == workers


@pytest.mark.parametrize(
    ("overrides", "needs"),
    [
        ("agent.exploration=examples.persistent:Persistent", FUSED),
        ("agent.loss=examples.losses:squared_error", TORCH),
        ("log.metrics=[examples.losses:action_gap] log.diagnostics_every=100", TORCH),
        ("env=gymnasium env.id=careless:Coin-v0 env.kwargs.toss=torch", TORCH),
    ],
)
def test_a_worker_that_will_import_torch_counts_it(overrides, needs):
    assert Backlog(plan_of(overrides), {}).needs().footprint == needs.footprint


def test_a_sweep_in_a_small_cgroup_has_fewer_workers_or_is_refused(cgroups, capsys):
    cgroups("0::/", {"memory.max": 650 * MB})
    assert len(replay_study.run(GRID).runs) == 4
    assert "4 to run on 2 workers" in capsys.readouterr().err
    with pytest.raises(UsageError, match=r"workers=4: there is room for 2: each needs 19. MB"):
        replay_study.run([*GRID, "tau=2", "workers=4"])
    with pytest.raises(UsageError, match=r"a run needs .* MB, and the limit is 650 MB"):
        replay_study.run("steps=6000000 replay.capacity=6000000 dry_run=true")


@pytest.mark.parametrize(
    ("name", "limit", "more", "status", "words"),
    [
        ("NOFILE", 26, "tau=1", 0, "4 to run on 1 worker"),
        (
            "AS",
            4000 * MB,
            "replay.capacity=60000000 steps=60000000",
            2,
            "ulimit -v allows 4,000 MB",
        ),
        ("AS", 450 * MB, "tau=1", 2, "ulimit -v allows 450 MB"),
        ("CPU", 100, "steps=100000000", 2, "ulimit -t allows 100 s"),
    ],
)
def test_a_sweep_under_a_ulimit_has_fewer_workers_or_is_refused(
    tmp_path, name, limit, more, status, words
):
    def cap():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

    grid = ["seeds=4", *more.split(), *["steps=3000"] * ("steps" not in more)]
    assert words in command(tmp_path, *grid, status=status, preexec_fn=cap)


def refuse_locks(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.filterwarnings("ignore:flock")
def test_a_file_system_without_flock_has_a_lock_file(monkeypatch):
    refuse_locks(monkeypatch, errno.ENOSYS)
    for seeds in (1, 2):
        assert len(replay_study.run(f"steps=10 seeds={seeds} workers=1").runs) == seeds


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_that_refuses_locks_is_named(monkeypatch, number):
    refuse_locks(monkeypatch, number)
    with pytest.raises(UsageError, match=f"cannot lock .*{os.strerror(number)}"):
        replay_study.run("steps=10")


WITHOUT_POSIX = """
import builtins, os, signal, sys, types

HIDDEN = {
    os: "fork forkpty killpg setsid setpgid getpgid getuid geteuid sysconf sched_getaffinity uname"
    " statvfs nice wait mkfifo pread pwrite O_DIRECTORY O_NONBLOCK",
    signal: "SIGKILL SIGHUP SIGUSR1 SIGUSR2 SIGALRM SIGPIPE SIGCHLD alarm setitimer"
    " pthread_sigmask pthread_kill SIG_BLOCK",
    sys: "platform",
}
FAKES = {real.__name__: types.SimpleNamespace(**vars(real)) for real in HIDDEN}
for real, names in HIDDEN.items():
    for name in names.split():
        vars(FAKES[real.__name__]).pop(name, None)
FAKES["os"].name, FAKES["sys"].platform = "nt", "win32"
real_import = builtins.__import__

def guarded(name, globals=None, *rest, **options):
    if (globals or {}).get("__package__") and globals["__package__"].startswith("replay_study"):
        if name in ("fcntl", "resource", "pwd", "grp", "pty", "termios", "tty", "posix"):
            raise ModuleNotFoundError(name)
        if name in FAKES:
            open("guarded", "a").close()
            return FAKES[name]
    return real_import(name, globals, *rest, **options)

builtins.__import__ = guarded
"""


def test_the_default_path_needs_nothing_that_windows_lacks(tmp_path):
    """Our own modules are shown `os`, `signal` and `sys` as they are there. Libraries are not."""
    Path("sitecustomize.py").write_text(WITHOUT_POSIX)
    paths = os.pathsep.join([str(tmp_path), ENVIRONMENT["PYTHONPATH"]])
    no_utf_8 = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    options = {"env": ENVIRONMENT | {"PYTHONPATH": paths} | no_utf_8}
    grid = [*GRID, "agent.hidden=[32,32]", "tau=0.5,1"]
    printed = command(tmp_path, *grid, "workers=2", "draw=true", **options)
    assert "Traceback" not in printed and Path("guarded").exists()
    (study,) = Path("multirun").iterdir()
    assert (study / "report.html").exists()
    expected = replay_study.run([*grid, "workers=1", "store=x"])
    assert replay_study.load(study).episodes.equals(expected.episodes)
    for job, taus in (("drop", "tau=1"), ("export", "tau=0.5")):
        command(tmp_path, job, study, taus, module="replay_study.studies", **options)
    names = [path.name for path in Path("multirun").rglob("*")]
    assert not [name for name in names if re.search(r'[<>:"\\|?*]|[. ]$', name)]


def test_a_windows_path_keeps_its_backslashes(monkeypatch):
    monkeypatch.setattr(replay_study, "os", SimpleNamespace(name="nt"))
    study = replay_study.run(r"store=a\b 'study=c d' steps=10")
    assert study.path == Path(r"a\b", "c d").absolute()
