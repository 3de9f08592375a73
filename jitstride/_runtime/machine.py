"""Facts about this machine, and the limits that cgroups put on this process."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

LINE_BYTES, PAGE_BYTES = 64, 4096
CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class TooLargeError(MemoryError, ValueError):
    """A result that no allocation could hold, refused before one is tried."""


def cgroup_settings(
    controller: str, versions: tuple[list[str], list[str]], root: Path, membership: Path
) -> Iterator[list[int]]:
    """Yield the numbers in a controller's files, for this process's cgroups and their ancestors.

    `versions` has the names of the files in version 1, and in version 2.
    """
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                groups.update((group, *group.parents))
    for group in groups:
        for folder, names in zip((root / controller / group, root / group), versions, strict=True):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _physical_bytes() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its own size, then the total
        if ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            return int(status[1])
    else:
        with contextlib.suppress(ValueError, OSError):
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return 2**47


@functools.cache
def memory_bytes(root: Path = CGROUP_ROOT, membership: Path = CGROUP_MEMBERSHIP) -> int:
    """Return the most memory that this process may use."""
    files = ["memory.limit_in_bytes"], ["memory.max"]
    settings = cgroup_settings("memory", files, root, membership)
    return min(
        [_physical_bytes(), *(limit for numbers in settings for limit in numbers if limit > 0)]
    )


def require_memory(nbytes: int, what: str) -> None:
    """Refuse to build something larger than the memory that this process may use."""
    if nbytes > memory_bytes():
        raise TooLargeError(
            f"{what} needs {nbytes} bytes ({nbytes / 2**30:.3g} GiB), and this process may use "
            f"{memory_bytes() / 2**30:.3g} GiB of memory"
        )
