"""Passes over contiguous vectors, which need no plan."""

from typing import Any

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._runtime.threads import tasks_for

_ITEMS_PER_WORK = 2
_FEW_BLOCKS = 32  # Python adds so many before a kernel has been called


def vector_tasks(size: int) -> int:
    """Return the number of tasks for a pass over vectors."""
    return tasks_for(size // _ITEMS_PER_WORK)


def total_of(sums: Array) -> Any:
    """Return the sum of the blocks' sums that a kernel of `_kernels/vector.py` has written."""
    if (blocks := sums.size) <= _FEW_BLOCKS:
        return sums.item() if blocks == 1 else sum(sums.tolist(), 0.0)
    vector.add_up(sums, total := np.empty(1, sums.dtype))
    return total.item()


def vector_dot(x: Array, y: Array) -> Any:
    """Return the sum of `conj(x) * y` in double precision, for floats or complex numbers."""
    sums = np.empty(-(-x.size // vector.BLOCK), complex if x.dtype.kind == "c" else float)
    vector.block_dots(tasks_for(x.size // _ITEMS_PER_WORK), x, y, sums)
    return total_of(sums)


def unscaled_room(y: Array, beta: Any) -> Array:
    """Return the array for a product that `scale_into` will then scale: y itself, unless beta reads
    it."""
    return y if beta == 0 else np.empty_like(y)


def scale_into(y: Array, product: Array, alpha: Any, beta: Any) -> None:
    """Set `y = alpha product + beta y`."""
    if alpha != 1 or beta != 0:
        vector.scale_and_add(vector_tasks(y.size), alpha, product.reshape(-1), beta, y.reshape(-1))
