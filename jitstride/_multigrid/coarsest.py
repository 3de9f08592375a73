"""The dense inverse of the coarsest level.

It is computed here because LAPACK's rounding would depend on its number of threads.
"""

import numpy as np

from jitstride._entries.dense import from_dense, to_dense
from jitstride._entries.entries import Entries
from jitstride._multigrid.level import Level

MAX_ROWS = 100
_NOISE = 4  # times eps, for each row


def inverse_of(level: Level) -> Entries:
    """Invert by Gauss-Jordan elimination with diagonal pivoting, which preserves any symmetry.

    For a singular matrix, a pivot that is only rounding noise is replaced by the original diagonal
    entry.
    """
    dtype, rows = level.matrix.dtype, level.rows
    scales = level.scaling.astype(float) ** -0.5
    table = scales[:, None] * to_dense(level.matrix) * scales
    spares = np.where(level.diagonal != 0, table.diagonal(), 1)
    is_left = np.ones(rows, bool)
    with np.errstate(all="ignore"):
        for _ in range(rows):
            k = np.where(is_left, abs(table.diagonal()), -1).argmax()
            pivot = table[k, k] if abs(table[k, k]) > _NOISE * rows * level.eps else spares[k]
            row, col = table[k] / pivot, table[:, k].copy()
            table -= col[:, None] * row
            table[k], table[:, k], table[k, k], is_left[k] = row, col / -pivot, 1 / pivot, False
        return from_dense((scales[:, None] * table * scales).astype(dtype), "A")
