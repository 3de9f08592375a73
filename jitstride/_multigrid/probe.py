"""Recognise the matrix that a hierarchy was built from, by its product with one random vector.

With `S = diag(abs(w) ** 0.5)` for the smoother's weights w, the rows of `S A S` have 1-norms of
about 1. So two matrices whose `S A S z` agree to a few rounding errors are equal in each row to
that row's own precision, however the unknowns are scaled.
"""

import numpy as np

from jitstride._entries import values
from jitstride._kernels import Array, vector
from jitstride._memory.fresh import empty
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import SparseOperator
from jitstride._passes import converted
from jitstride._passes.vectors import vector_tasks
from jitstride._runtime.scratch import scratch
from jitstride._strided.compute.extremes import extreme

_ROUNDING = 32  # times eps


class Probe:
    """The vectors `S z` and `A S z` of one matrix."""

    def __init__(self, matrix: Operator, weights: Array) -> None:
        roots = values.apply(np.sqrt, values.apply(np.absolute, weights))
        self._scales, self._tasks = converted(roots, weights.dtype), vector_tasks(weights.size)
        self._vector, self._image = (empty(weights.size, weights.dtype) for _ in range(2))
        vector.fill_noise(self._tasks, 0, self._vector.view(roots.dtype))
        # An item near 0 would hide a column.
        values.apply(np.add, self._vector, 2, out=self._vector)
        vector.scale_rows(self._tasks, 1.0, self._scales, self._vector, self._vector)
        matrix.apply(self._vector, self._image, 1.0, 0.0)

    def matches(self, other: Operator) -> bool:
        """Return whether an operator of the same shape is that matrix, to rounding."""
        size, dtype = self._vector.size, self._vector.dtype
        if not isinstance(other, SparseOperator) or not np.can_cast(other.dtype, dtype):
            return False
        other.apply(self._vector, error := scratch(self, size, dtype), 1.0, 0.0)
        vector.scale_and_add(self._tasks, 1.0, self._image, -1.0, error)
        vector.scale_rows(self._tasks, 1.0, self._scales, error, error)
        worst = extreme(values.apply(np.absolute, error), (0,), False)
        return bool(worst <= _ROUNDING * np.finfo(dtype).eps)
