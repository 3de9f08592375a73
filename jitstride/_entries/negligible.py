"""Drop the rounding noise that finite-element assembly stores where terms cancel.

On regular meshes, that is often a third of all entries.
"""

import numpy as np

from jitstride._entries.entries import Entries
from jitstride._entries.filter import keep
from jitstride._kernels import Array
from jitstride._kernels.sparse.filter import above_limits
from jitstride._kernels.sparse.negligible import negligible_limits
from jitstride._runtime.threads import tasks_for

_SAMPLED_ROWS = 256
_LEAST_SHARE = 0.15
_COST = 20  # in products; a pattern with holes may also lose its blocks


def _limits_and_share(matrix: Entries, stride: int) -> tuple[Array, float]:
    tasks = tasks_for(2 * matrix.nnz // stride)
    limits, counts = np.empty(-(-matrix.shape[0] // stride)), np.empty((tasks, 2), np.int64)
    negligible_limits(tasks, matrix.arrays(), stride, limits, counts)
    seen, small = counts.sum(0)
    return limits, small / max(1, seen)


def without_negligible(matrix: Entries, products: float) -> Entries:
    """Return square, canonical CSR less its negligible entries, or itself if that would not repay.

    An entry must be negligible both in its row and in its column's row. So symmetry is kept, a
    penalty row hides nothing, and a product changes about as much as by its own rounding.
    """
    if matrix.dtype.char not in "fdFD":
        return matrix
    _, share = _limits_and_share(matrix, matrix.shape[0] // _SAMPLED_ROWS | 1)
    if share < max(_LEAST_SHARE, _COST / products):
        return matrix
    kept = keep(matrix, above_limits, _limits_and_share(matrix, 1)[0], matrix.values)
    return kept if kept.nnz < (1 - _LEAST_SHARE / 2) * matrix.nnz else matrix
