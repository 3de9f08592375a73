"""Passes over contiguous vectors, which need no plan."""

from typing import Any

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._runtime.threads import tasks_for

_ITEMS_PER_WORK = 2


def vector_tasks(size: int) -> int:
    """Return the number of tasks for a pass over vectors."""
    return tasks_for(size // _ITEMS_PER_WORK)


def unscaled_room(y: Array, beta: Any) -> Array:
    """Return the array for a product that `scale_into` will then scale: y itself, unless beta reads
    it."""
    return y if beta == 0 else np.empty_like(y)


def scale_into(y: Array, product: Array, alpha: Any, beta: Any) -> None:
    """Set `y = alpha product + beta y`."""
    if alpha != 1 or beta != 0:
        vector.scale_and_add(vector_tasks(y.size), alpha, product.reshape(-1), beta, y.reshape(-1))
