"""One level's matrix and near-nullspace, with the smoother's weights."""

import numpy as np

from jitstride._entries import values
from jitstride._entries.diagonal import diagonal_of
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._kernels.multigrid.weights import bounding_weights, find_scales
from jitstride._memory.fresh import empty
from jitstride._passes import gathered
from jitstride._runtime.threads import tasks_for

_DEAD_DIAGONAL = 16  # times eps; a coarse unknown with no more energy is in the null space


def filled(size: int, value: Array) -> Array:
    """Return so many copies of a scalar or an array, written on all threads."""
    return gathered(np.broadcast_to(value, (size, *value.shape)))


class Level:
    """A canonical CSR matrix, whose unknowns come in nodes of `block`.

    Attributes:
        modes: The (rows, k) near-nullspace.
        fields: If given, each unknown's physical quantity. Each quantity is then coarsened on its
            own.
        scaling: The weights of the inner product in which the tentative prolongator is orthonormal.
            They are `abs(diagonal)` on the finest level, and so 1 on all others. A coarse level's
            rounding errors then have a known size, however A is scaled.
        scales, weights: The d and w of `_kernels/multigrid/weights.py`.
    """

    def __init__(
        self,
        matrix: Entries,
        modes: Array,
        block: int,
        fields: Array | None = None,
        is_finest: bool = False,
    ) -> None:
        self.matrix, self.modes, self.block, self.fields = matrix, modes, block, fields
        self.rows, self.eps = matrix.shape[0], float(np.finfo(matrix.dtype).eps)
        self.diagonal = diagonal_of(matrix, 0)
        sizes, tasks = values.apply(np.absolute, self.diagonal), tasks_for(matrix.nnz + self.rows)
        self.scaling = sizes if is_finest else filled(self.rows, np.ones((), sizes.dtype))
        self.scales, self.weights = empty(self.rows, sizes.dtype), empty(self.rows, matrix.dtype)
        floor = 0.0 if is_finest else _DEAD_DIAGONAL * self.eps
        find_scales(tasks_for(self.rows), matrix.arrays(), self.diagonal, floor, self.scales)
        faults = np.empty(tasks, np.intp)
        bounding_weights(tasks, matrix.arrays(), self.diagonal, self.scales, self.weights, faults)
        self.first_fault = int(faults.min())  # `rows`, if every row has a weight
