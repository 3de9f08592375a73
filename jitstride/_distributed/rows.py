"""One rank's rows, as an operator from its slice of x to its slice of y."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from jitstride._dtypes import INT32, accumulator_dtype
from jitstride._entries.build import Target
from jitstride._entries.entries import Entries
from jitstride._entries.filter import run_filter
from jitstride._formats.blocks import BlockRows
from jitstride._kernels import Array, Csr
from jitstride._kernels.sparse import filter as rules
from jitstride._operators.operator import Chooser, Operator, Partition
from jitstride._operators.sparse import Plain

if TYPE_CHECKING:  # the build runs `split_columns` without MPI
    from jitstride._distributed.halo import Halo

_MAX_LOCAL_EXTENT = 2**31 - 1


def split_columns(rows: Entries, own: range) -> tuple[Entries, BlockRows, Array]:
    """Return the block of the own columns, that of the others, and which columns those are."""
    bounds, height = (own.start, own.stop), rows.shape[0]
    target = Target(rows.shape, accumulator_dtype(rows.dtype), (INT32, INT32))
    ghost_indptr, cols, values = run_filter(rows, rules.out_of_range, bounds, target).arrays()
    ghost_cols, renumbered = np.unique(cols, return_inverse=True)
    if max(height, len(own), ghost_cols.size) > _MAX_LOCAL_EXTENT:
        raise ValueError(f"a rank can hold at most {_MAX_LOCAL_EXTENT} rows or columns: use more")
    ghost = BlockRows(
        Csr(ghost_indptr, renumbered, values), 1, ghost_indptr[1:] > ghost_indptr[:-1]
    )
    target = Target((height, len(own)), rows.dtype, (INT32, INT32))
    return run_filter(rows, rules.in_range, bounds, target), ghost, ghost_cols


class OwnRows(Operator):
    """Multiplies the block of the own columns while the other entries of x are on their way."""

    def __init__(
        self, local: Entries, ghost: BlockRows, halo: "Halo", partition: Partition
    ) -> None:
        self._local: Operator = Plain(local)
        self._ghost, self._halo, self._is_optimized = ghost, halo, False
        self.shape, self.dtype, self.partition = local.shape, local.dtype, partition

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        with self._halo.exchange(x) as ghosts:
            self._local.apply(x, y, alpha, beta)
        self._ghost.apply(ghosts, y, alpha, type(alpha)(1))

    def diagonal(self) -> Array | None:
        return self._local.diagonal()

    def own_block(self) -> Operator:
        return self._local

    def with_formats(self, choose: Chooser) -> "OwnRows":
        if self._is_optimized:
            return self
        result = copy.copy(self)
        result._local, result._is_optimized = self._local.with_formats(choose), True
        return result
