"""What the pool's compiled code asks of the operating system. None of it needs the GIL."""

import struct
import sys
from typing import Any

import numpy as np

from jitstride._runtime.atomics import load, store
from jitstride._runtime.calls import c_function, on_stack
from jitstride._runtime.decorators import inline, rare

MASK_WORDS = 64  # of a set of cores: 4096 bits
_MASK_BYTES, _NO_CORES = 8 * MASK_WORDS, (0,) * MASK_WORDS
_IS_WINDOWS, IS_LINUX = sys.platform == "win32", sys.platform == "linux"
_TIME_UTC = 1
_STACK_BYTES, _NO_ATTRIBUTES = 8 << 20, (0,) * 16  # musl would give a user's function 128 KiB
_THREAD_NAME = struct.unpack("2q", b"jitstride".ljust(16, b"\0"))

# CPython's locks are portable semaphores: any thread may release one.
acquire = c_function("PyThread_acquire_lock", 2)
release = c_function("PyThread_release_lock", 1)
give_way = c_function("sched_yield", 0)
_timespec_get = c_function("timespec_get", 2)
_pthread_create = c_function("pthread_create", 4)
_attr_init = c_function("pthread_attr_init", 1)
_attr_set_stack = c_function("pthread_attr_setstacksize", 2)
save_float_mode = c_function("fegetenv", 1)
use_float_mode = c_function("fesetenv", 1)
_beginthread = c_function("_beginthread", 3)
_sched_getcpu = c_function("sched_getcpu", 0)
_get_affinity = c_function("pthread_getaffinity_np", 3)
_set_affinity = c_function("pthread_setaffinity_np", 3)
_set_name = c_function("pthread_setname_np", 2)
_get_cpu_clock = c_function("pthread_getcpuclockid", 2)
_clock_gettime = c_function("clock_gettime", 2)


@inline
def microseconds() -> int:
    """Return the time of day, which may step either way."""
    time = on_stack((0, 0))
    _timespec_get(time, _TIME_UTC)
    return load(time) * 1_000_000 + load(time + 8) // 1000


@inline
def start_thread(handle: int, function: int, argument: int, cores: int) -> bool:
    """Run a C function on a new thread, and store its `handle`; return whether it started."""
    if _IS_WINDOWS:
        return _beginthread(function, _STACK_BYTES, argument) != -1
    attributes = on_stack(_NO_ATTRIBUTES)
    _attr_init(attributes)
    _attr_set_stack(attributes, _STACK_BYTES)
    if np.int32(_pthread_create(handle, attributes, function, argument)):
        return False
    if IS_LINUX:
        _set_affinity(load(handle), _MASK_BYTES, cores)
        _set_name(load(handle), on_stack(_THREAD_NAME))
    return True


@inline
def cpu_nanoseconds(thread: int) -> int:
    """Return how long a thread has run. For Linux only."""
    clock, time = on_stack(0), on_stack((0, 0))
    _get_cpu_clock(thread, clock)
    _clock_gettime(np.int32(load(clock)), time)
    return load(time) * 1_000_000_000 + load(time + 8)


@inline
def current_core() -> Any:
    """Return the core that this thread runs on, or -1."""
    return np.intp(np.int32(_sched_getcpu())) if IS_LINUX else -1


@rare
def move_thread(thread: int, core: int, is_onto: bool) -> None:
    """Move a thread onto a core, or off it, and leave it free to move again. For Linux only."""
    allowed, wanted = on_stack(_NO_CORES), on_stack(_NO_CORES)
    if not np.int32(_get_affinity(thread, _MASK_BYTES, allowed)):
        for word in range(MASK_WORDS):
            bit = 1 << (core & 63) if word == core >> 6 else 0
            store(wanted + 8 * word, load(allowed + 8 * word) & (bit if is_onto else ~bit))
        _set_affinity(thread, _MASK_BYTES, wanted)
        _set_affinity(thread, _MASK_BYTES, allowed)
