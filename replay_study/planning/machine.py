"""How many workers this machine has room for, within its cgroups and `ulimit`s."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from replay_study.messages.errors import UsageError

ROOT = Path("/")
_THREADS_PER_WORKER, _FILES_PER_WORKER, _SPARE_FILES = 4, 2, 24
_LEAST = {"AS": 800e6, "DATA": 400e6}
"""With less, the libraries crash or hang as they load."""


class Needs(NamedTuple):
    """Of the most demanding run."""

    memory: float
    footprint: float
    """Of a process, before it has a run."""


def count_workers(needs: Needs, asked: int | None) -> int:
    """One per core as far as there is room, or as many as were asked for if they can fit."""
    refuse_beyond_ulimits(needs.memory + needs.footprint / 2)
    each, own = needs.memory + needs.footprint, psutil.Process().memory_info().rss
    limit = memory_limit()
    if own + needs.memory > limit:
        raise UsageError(
            f"a run needs {_size(own + needs.memory)}, and the limit is {_size(limit)}"
        )
    room = {
        f"each needs {_size(each)} of the {_size(limit)} of memory": (limit - own) // each,
        "the limit on processes (ulimit -u, or pids.max)": _spare_threads() / _THREADS_PER_WORKER,
        "the limit on open files (ulimit -n)": (_ulimit("NOFILE") - _SPARE_FILES)
        / _FILES_PER_WORKER,
    }
    reason = min(room, key=room.__getitem__)
    most = max(int(room[reason]), 1)
    if asked and asked > most:
        raise UsageError(f"workers={asked}: there is room for {most}: {reason}")
    return asked or max(min(cores(), most, int(_free_memory() // each)), 1)


def processor_time_limit() -> float:
    """The seconds after which the system kills a process, as login nodes often do."""
    return _ulimit("CPU")


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [float(usable or 1)]
    for group in _cgroups("cpu"):
        quota, period, *_ = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quotas.append(quota / (period if period < math.inf else 1))
    return math.ceil(min(quotas))


def memory_limit() -> float:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_groups())])


def _free_memory() -> float:
    free = (limit - used for limit, used in _memory_groups())
    return min([psutil.virtual_memory().available, *free])


def _memory_groups() -> Iterator[tuple[float, float]]:
    """Each one's limit, and its use without the file cache, which the kernel would give back."""
    for group in _cgroups("memory"):
        limit = _numbers(group, "memory.max", "memory.limit_in_bytes")[0]
        words = _words(group / "memory.stat")
        uses = dict(zip(words[::2], words[1::2], strict=True))
        yield limit, int(uses.get("anon") or uses.get("total_rss") or 0)


def _spare_threads() -> float:
    spare = [math.inf]
    for group in _cgroups("pids"):
        limit, used, *_ = _numbers(group, "pids.max", "pids.current")
        spare += [limit - used] if limit < math.inf else []
    # Only Linux counts threads against it, and counting them is too slow to do for no reason.
    if sys.platform == "linux" and (limit := _ulimit("NPROC")) < 10_000:
        user, processes = (
            psutil.Process().username(),
            psutil.process_iter(["username", "num_threads"]),
        )
        used = sum(p.info["num_threads"] or 1 for p in processes if p.info["username"] == user)
        spare.append(limit - used)
    return min(spare)


def refuse_beyond_ulimits(more_memory: float = 0.0) -> None:
    """These limits hold for each process, so fewer workers would not help."""
    own = psutil.Process().memory_info()
    for flag, name, used in (("-v", "AS", own.vms), ("-d", "DATA", getattr(own, "data", 0))):
        if (total := max(used + more_memory, _LEAST[name])) > (limit := _ulimit(name)):
            raise UsageError(f"a run needs {_size(total)}, and ulimit {flag} allows {_size(limit)}")


def _ulimit(name: str) -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    limit, _ = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's groups and their ancestors, whose limits all hold, in version 1 or 2."""
    with suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount, own = ROOT / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
                yield from (mount / group for group in (own, *own.parents))


def _numbers(group: Path, *files: str) -> list[float]:
    """All in these files, followed by infinities. `max` and -1 mean that there is no limit."""
    words = [word for file in files for word in _words(group / file)]
    return [int(word) if word.isdigit() else math.inf for word in words] + [math.inf] * 2


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []


def _size(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
