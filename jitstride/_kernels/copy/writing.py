"""Two ways to write a row out of a buffer."""

from jitstride._kernels.simd.memory import memcpy, move, prefetch_address, stream_line
from jitstride._runtime.jit import inline
from jitstride._runtime.machine import LINE_BYTES


@inline
def write_cached(target: int, source: int, size: int, later_target: int) -> None:
    """Write through the cache, and fetch a later row meanwhile."""
    if size < LINE_BYTES:
        memcpy(target, source, size)
        return
    last = size - LINE_BYTES
    for offset in range(0, last, LINE_BYTES):
        prefetch_address(later_target + offset + LINE_BYTES - 1)
        move(target + offset, source + offset, LINE_BYTES)
    move(target + last, source + last, LINE_BYTES)


@inline
def write_streamed(target: int, source: int, size: int, later_target: int) -> None:
    """Write whole lines past the cache, which saves reading them. Finish with `fence`."""
    prefetch_address(later_target)  # the partial lines at its ends
    prefetch_address(later_target + size - 1)
    head = min(size, -target % LINE_BYTES)
    tail = size - (size - head) % LINE_BYTES
    if head:
        memcpy(target, source, head)
    for offset in range(head, tail, LINE_BYTES):
        stream_line(target + offset, source + offset)
    if tail < size:
        memcpy(target + tail, source + tail, size - tail)
