"""The cores that an OpenMP runtime, such as PyTorch's, hid by binding the calling thread."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_RUNTIME = re.compile(rb"/.*/lib(gomp|i?omp)[^/\n]*\.so[^/\s]*$", re.MULTILINE)


def _gnu_places(path: str) -> list[set[int]]:
    runtime = ctypes.CDLL(path, os.RTLD_NOLOAD)
    places = []
    for place in range(runtime.omp_get_num_places()):
        members = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, members)
        places.append(set(members))
    return places


def _cores_of_all_threads() -> set[int]:
    cores: set[int] = set()
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):  # it has ended
            cores |= os.sched_getaffinity(int(thread))
    return cores


def cores_before_binding(own: set[int]) -> set[int]:
    """Return the cores that the process had, given those that this thread has now."""
    if not any(os.environ.get(name) for name in _BINDING_VARIABLES):
        return own
    cores = set(own)
    with contextlib.suppress(OSError):
        mapped = _RUNTIME.finditer(Path("/proc/self/maps").read_bytes())
        for path, family in {(os.fsdecode(match[0]), match[1]) for match in mapped}:
            if family != b"gomp":
                # Asking LLVM's or Intel's would start it. It binds only as it starts its threads.
                cores |= _cores_of_all_threads()
                continue
            with contextlib.suppress(OSError, AttributeError):
                places = _gnu_places(path)  # GNU's binds as it is loaded
                if own in places:  # else the program chose these cores itself
                    cores.update(*places)
    return cores
