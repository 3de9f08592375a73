"""First touches of new memory."""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import put
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import kernel
from jitstride._runtime.machine import PAGE_BYTES


@kernel
def touch_pages(task: int, tasks: int, fresh: Array) -> None:
    """Fault in new bytes, a share to each thread, so that no two threads clear the same page."""
    first, stop = even_share(task, tasks, fresh.size)
    for i in range(first, stop, PAGE_BYTES):
        put(fresh, i, 0)
