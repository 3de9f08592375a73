"""How many threads this process should use when its user has not said."""

import contextlib
import math
import os
import re
import warnings
from pathlib import Path

_THREAD_VARIABLES = ("JITSTRIDE_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
_LOCAL_RANK_VARIABLES = (
    "MPI_LOCALNRANKS",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
)


def default_thread_count() -> int:
    """Return the first usable thread variable, or else this process's share of the cores."""
    for name in _THREAD_VARIABLES:
        text = os.environ.get(name, "").strip()
        if not text:
            continue
        # OpenMP takes a list, with one count for each level of nesting.
        outermost = text.split(",")[0] if name == "OMP_NUM_THREADS" else text
        with contextlib.suppress(ValueError):
            if int(outermost) > 0:
                return int(outermost)
        message = f"ignoring {name}={text!r}: expected a positive integer"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return _share_of_cores()


def _share_of_cores() -> int:
    mine = _affinity(0)
    # A launcher that binds its ranks has already divided its own cores among them.
    shared = min(max(mine, _affinity(os.getppid())), cgroup_quota())
    return max(1, min(mine, math.ceil(shared) // _local_ranks()))


def _affinity(process: int) -> int:
    try:
        return len(os.sched_getaffinity(process))
    except (AttributeError, OSError):
        return os.cpu_count() or 1


def _local_ranks() -> int:
    for name in _LOCAL_RANK_VARIABLES:
        if found := re.match(r"[1-9]\d*", os.environ.get(name, "")):
            return int(found.group())
    return 1


def cgroup_quota(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> float:
    """Return the tightest CPU quota, in cores, on this process's cgroups and their ancestors."""
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                groups.update((group, *group.parents))
    quotas = [math.inf]
    for group in groups:
        version_2 = [root / group / "cpu.max"]
        version_1 = [root / "cpu" / group / f"cpu.cfs_{part}_us" for part in ("quota", "period")]
        for files in (version_2, version_1):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                quota, period = map(int, " ".join(map(Path.read_text, files)).split())
                if quota > 0:
                    quotas.append(quota / period)
    return min(quotas)
