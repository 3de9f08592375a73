"""Touch new memory on all threads, so that the system clears its pages in parallel."""

from jitstride._kernels import Array
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.scalars import put
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import kernel
from jitstride._runtime.machine import PAGE_BYTES

HUGE_PAGE_BYTES = 2 << 20


@kernel
def touch_pages(task: int, tasks: int, fresh: Array) -> None:
    """Fault in new bytes, a share to each thread, so that no two threads clear the same page."""
    first, stop = even_share(task, tasks, fresh.size)
    for i in range(first, stop, PAGE_BYTES):
        put(fresh, i, 0)


@kernel
def touch_ends(task: int, tasks: int, fresh: Array) -> None:
    """Fault in the bytes before the first whole huge page, and those after the last."""
    head = -address_of(fresh) % HUGE_PAGE_BYTES
    tail = (fresh.size - head) % HUGE_PAGE_BYTES
    first, stop = even_share(task, tasks, head + tail)
    for i in range(first, stop, PAGE_BYTES):
        put(fresh, i if i < head else fresh.size - 1 - (i - head), 0)
