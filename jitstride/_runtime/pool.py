"""The process's teams of worker threads. A worker is started when a job first needs it."""

import ctypes
import os

from jitstride._runtime import cores, loader, team
from jitstride._runtime.native import MASK_WORDS
from jitstride._runtime.team import HEADER_BYTES, LINE, SEAT_BYTES, run_job, serve

_started: dict[None, int] = {}


def _allocate(function: str, *arguments: int) -> int:
    """Call an allocator of Python's C API. Nothing is freed: workers outlive the interpreter."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_size_t] * len(arguments))
    if not (address := prototype((function, ctypes.pythonapi))(*arguments)):
        raise MemoryError("no memory is left for the thread pool")
    return int(address)


def _store(address: int, fields: dict[int, int]) -> None:
    for offset, word in fields.items():
        ctypes.c_uint64.from_address(address + offset).value = word


def _new_team(seats: int, fields: dict[int, int]) -> int:
    address = _allocate("PyMem_RawCalloc", 1, LINE + HEADER_BYTES + seats * SEAT_BYTES)
    address += -address % LINE
    _store(address, {team.SEATS: seats, **fields})
    for number in range(seats):
        lock = _allocate("PyThread_allocate_lock")
        ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 0)
        _store(address + HEADER_BYTES + number * SEAT_BYTES, {team.LOCK: lock, team.TEAM: address})
    return address


def _start() -> int:
    run, worker_entry = loader.address_of(run_job), loader.address_of(serve)
    mask, bits = _allocate("PyMem_RawCalloc", MASK_WORDS, 8), sum(1 << c for c in cores.job_cores())
    _store(mask, {8 * word: bits >> 64 * word for word in range(MASK_WORDS)})
    shared = {team.WORKER_ENTRY: worker_entry, team.CORES: mask}
    # The nth team is used only while n callers are at work, so it gets an nth of the threads.
    first, limit = 0, min(cores.thread_limit(), team.MAX_THREADS)
    for callers in range(limit // 2, 0, -1):
        first = _new_team(limit // callers, {team.NEXT_TEAM: first, **shared})
    _store(pair := _allocate("PyMem_RawCalloc", 2, 8), {0: run, 8: first})
    return pair


def address() -> int:
    """Return where the addresses of `run_job` and of the first team are kept."""
    # Of threads that race to be first, all but one drop their teams before any worker has started.
    return _started.get(None) or _started.setdefault(None, _start())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_started.clear)  # the child has none of the workers
