"""Which cores this process has, and how many threads it should use on them."""

import contextlib
import functools
import math
import os
import re
import warnings
from pathlib import Path

from jitstride._runtime import openmp
from jitstride._runtime.machine import CGROUP_MEMBERSHIP, CGROUP_ROOT, cgroup_settings

_THREAD_VARIABLES = ("JITSTRIDE_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
_LOCAL_RANK_VARIABLES = (
    "MPI_LOCALNRANKS",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
)
_CORES_AT_IMPORT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def job_cores() -> set[int]:
    """Return the cores that this process was given."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    # The main thread's stand for the process's: the calling thread may have pinned itself.
    return openmp.cores_before_binding(os.sched_getaffinity(os.getpid())) | os.sched_getaffinity(0)


@functools.cache
def thread_limit() -> int:
    """Return the most threads that a kernel may use. It is fixed once it has been asked for."""
    return _positive(os.environ.get("NUMBA_NUM_THREADS", "")) or max(
        len(job_cores()), _CORES_AT_IMPORT
    )


def default_thread_count() -> int:
    """Return the first usable thread variable, or else this process's share of the cores."""
    for name in _THREAD_VARIABLES:
        text = os.environ.get(name, "").strip()
        if not text:
            continue
        # OpenMP takes a list, with one count for each level of nesting.
        if count := _positive(text.split(",")[0] if name == "OMP_NUM_THREADS" else text):
            return count
        message = f"ignoring {name}={text!r}: expected a positive integer"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return _share_of_cores()


def _positive(text: str) -> int:
    """Return the positive integer that a text holds, or 0."""
    with contextlib.suppress(ValueError):
        return max(0, int(text))
    return 0


def _share_of_cores() -> int:
    mine, (variable, ranks) = _affinity(0), _local_ranks()
    shared = _cores_of_all_ranks(mine, variable, ranks) if ranks > 1 else mine
    return max(1, min(mine, math.ceil(min(shared, cgroup_quota())) // ranks))


def _cores_of_all_ranks(mine: int, variable: str, ranks: int) -> int:
    """A launcher that binds its ranks has already divided its own cores among them."""
    promised = ranks * _positive(os.environ.get("SLURM_CPUS_PER_TASK", ""))
    if promised and variable.startswith("SLURM"):
        return promised
    if (launchers := _affinity(_launcher(variable))) >= mine:
        return launchers
    # A daemon that is held to a few cores, as Slurm's can be, tells nothing of the job's.
    return promised or _positive(os.environ.get("SLURM_CPUS_ON_NODE", "")) or _affinity(-1)


def _affinity(process: int) -> int:
    """Return the number of cores of a process: 0 is this one, and -1 one that cannot be seen."""
    if not process:
        return len(job_cores())
    with contextlib.suppress(AttributeError, OSError, ValueError):
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def _local_ranks() -> tuple[str, int]:
    """Return the variable that gives the number of ranks on this node, and that number."""
    for name in _LOCAL_RANK_VARIABLES:
        # Slurm lists every node: "2(x3),1" is three nodes of 2 ranks, then one of 1.
        runs = re.findall(r"([1-9]\d*)(?:\(x(\d+)\))?", os.environ.get(name, ""))
        node = _positive(os.environ.get("SLURM_NODEID", ""))
        for ranks, repeats in runs:
            if (node := node - int(repeats or 1)) < 0:
                return name, int(ranks)
        if runs:
            return name, max(int(ranks) for ranks, _ in runs)
    return "", 1


def _launcher(variable: str, processes: Path = Path("/proc")) -> int:
    """Return the nearest ancestor that is not part of this rank, as a wrapping script is.

    The launcher sets `variable` for its children. In a container it is out of sight: return -1.
    """
    ancestor = os.getppid()
    with contextlib.suppress(OSError):  # another user's process, such as Slurm's
        while ancestor:
            folder = processes / str(ancestor)
            if f"\0{variable}=".encode() not in b"\0" + (folder / "environ").read_bytes():
                break
            ancestor = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
    return ancestor or -1


def cgroup_quota(root: Path = CGROUP_ROOT, membership: Path = CGROUP_MEMBERSHIP) -> float:
    """Return the tightest CPU quota, in cores, on this process's cgroups and their ancestors."""
    files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"]
    settings = cgroup_settings("cpu", files, root, membership)
    return min(
        (pair[0] / pair[1] for pair in settings if pair[1:] and pair[0] > 0), default=math.inf
    )
