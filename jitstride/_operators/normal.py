"""`A^H A` for a sparse matrix with long columns, whose product with a block takes a single pass."""

from typing import Any

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType
from jitstride._entries.convert import canonical_csr
from jitstride._kernels import Array, Csr, vector
from jitstride._kernels.sparse.normal import normal_kernel
from jitstride._kernels.sparse.reduce import add, combining_kernel
from jitstride._memory.fresh import aligned
from jitstride._operators import tall
from jitstride._operators.centred import LessRankOne
from jitstride._operators.composed import Composed
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import SparseOperator
from jitstride._passes import copy_into
from jitstride._passes.vectors import vector_tasks
from jitstride._runtime.scratch import scratch
from jitstride._runtime.threads import tasks_for

ROW_BYTES = 32  # of a block
_ENTRIES_PER_COPY, _MAX_GROUPS = 32, 64  # for each row of a group's result


class Normal(Composed):
    """`forward` is A: a sparse matrix, or a centred one.

    Only blocks whose rows have ROW_BYTES take the fused kernel. Others take two products.
    """

    def __init__(self, forward: Operator, dtype: DType) -> None:
        super().__init__(forward.adjoint(), forward)
        self._left = self._right = np.empty(0, dtype)
        if isinstance(forward, LessRankOne):
            self._left, self._right, forward = forward.left, forward.right, forward.base
        assert isinstance(forward, SparseOperator)
        pattern, values = canonical_csr(forward.entries())
        self._matrix = Csr(*pattern.arrays, for_kernel(values, dtype))
        affordable = pattern.nnz // (_ENTRIES_PER_COPY * pattern.shape[1])
        self._groups = 1 << max(2, min(_MAX_GROUPS, affordable)).bit_length() - 1

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if x.shape[1] * x.itemsize != ROW_BYTES:
            super().apply_block(x, y, alpha, beta)
            return
        room = scratch(self, (self._groups + 1, len(x) + 1, x.shape[1]), x.dtype, aligned)
        longer, sums = room[0], room[1:]
        copy_into(longer[:-1], x)
        if self._left.size:
            longer[-1:] = -tall.gram(self._right[:, None], x)
        tasks = min(self._groups, tasks_for(2 * self._matrix.cols.size))
        normal_kernel(x.shape[1])(tasks, self._matrix, self._left, longer, sums)
        flat = sums.reshape(self._groups, -1)
        combining_kernel(add)(tasks_for(flat.size // 2), flat[0], flat[1:])
        if self._left.size:
            tall.combine(self._right[:, None], -sums[0, -1:], sums[0, :-1], adds=True)
        vector.scale_and_add(vector_tasks(y.size), alpha, flat[0, : y.size], beta, y.ravel())
