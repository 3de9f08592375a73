"""The strided copy between ndarrays of one shape and dtype."""

import numpy as np

from jitstride._copy.plan import plan_copy
from jitstride._kernels import Array
from jitstride._kernels.blocks import LINE_BYTES
from jitstride._kernels.transpose import touch_pages
from jitstride._runtime.threads import tasks_for

_PLANNED_FROM_BYTES = 8 * 1024  # NumPy finishes a smaller copy before a kernel could start
_ALIGNED_FROM_BYTES = 8 << 20
_BYTES_PER_WORK = 16  # copying this much takes about as long as multiplying a sparse entry


def gather_into(target: Array, source: Array, fresh_memory: Array | None = None) -> None:
    """Copy bit for bit between arrays that share no memory."""
    nbytes = target.nbytes
    plan = None
    if nbytes >= _PLANNED_FROM_BYTES:
        plan = plan_copy(target.shape, target.strides, source.strides, target.itemsize)
    if plan is None:
        if target.dtype.names:  # NumPy would skip the padding between fields
            raw = np.dtype((np.void, target.itemsize))
            target, source = target.view(raw), source.view(raw)
        target[...] = source
        return
    run, table, is_scattered = plan
    tasks = tasks_for(nbytes // _BYTES_PER_WORK)
    if is_scattered and fresh_memory is not None:
        touch_pages(tasks, fresh_memory)
    run(tasks, table, id(target), id(source))


def gathered(source: Array) -> Array:
    """Return a C-contiguous copy."""
    if source.nbytes < _ALIGNED_FROM_BYTES:
        memory, target = None, np.empty(source.shape, source.dtype)
    else:
        # NumPy's allocator asks for huge pages, but does not align to cache lines.
        memory = np.empty(source.nbytes + LINE_BYTES, np.uint8)
        target = np.ndarray(source.shape, source.dtype, memory, -memory.ctypes.data % LINE_BYTES)
    gather_into(target, source, memory)
    return target


def copy_into(target: Array, source: Array) -> None:
    """Copy bit for bit, as if the whole source were read before the target is written."""
    gather_into(target, gathered(source) if np.may_share_memory(target, source) else source)
