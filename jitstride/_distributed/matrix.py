"""The DistributedCSR class."""

import copy
import itertools
import operator
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._distributed.communicator import Ranks, agreed, item_type, private_copy, together
from jitstride._distributed.halo import Halo
from jitstride._distributed.rows import OwnRows, split_columns
from jitstride._dtypes import Number, value_dtype
from jitstride._entries.convert import as_csr, canonical_csr
from jitstride._formats.tuning import optimized
from jitstride._formats.use import OPEN_ENDED
from jitstride._kernels import Array
from jitstride._operators.operator import HoldsOperator, Operator, Partition
from jitstride._optional import require
from jitstride._sparse.linear import entries_of
from jitstride._sparse.matrices import Sparse, matrix_of
from jitstride._sparse.products import times_vector
from jitstride._strided.copying import Out
from jitstride._strided.tensor import Tensor


def _checked_root(root: Any, comm: Any) -> int:
    if not 0 <= operator.index(root) < comm.size:
        raise ValueError(f"root is {root}, expected a rank from 0 to {comm.size - 1}")
    return int(root)


class DistributedCSR(HoldsOperator):
    """A sparse matrix of which each rank holds a block of consecutive rows, in rank order.

    `local_rows` has this rank's rows, with global column numbers; it is copied. Every rank must
    make each call, in the same order. A square matrix divides x as it divides its rows, and any
    other divides x evenly.
    """

    __module__ = "jitstride.mpi"
    __array_ufunc__ = None

    def __init__(self, local_rows: Sparse, comm: Any) -> None:
        self._comm = comm = private_copy(comm)
        with together(comm):
            rows = canonical_csr(entries_of(local_rows, "local_rows"))
        heights, widths, counts, dtypes = zip(
            *comm.allgather((*rows.shape, rows.nnz, rows.dtype)), strict=True
        )
        self._shape = sum(heights), agreed(list(widths), "the number of columns")
        self._nnz = sum(counts)
        self._row_starts = col_starts = np.cumsum([0, *heights])
        if self._shape[0] != self._shape[1]:
            col_starts = np.array([self._shape[1] * r // comm.size for r in range(comm.size + 1)])
        self._col_range = range(*col_starts[comm.rank : comm.rank + 2].tolist())
        # The dtype of a block without entries is often just a default.
        used = [dtype for dtype, count in zip(dtypes, counts, strict=True) if count]
        dtype = np.result_type(*(used or dtypes))
        with together(comm):
            values = rows.values.astype(dtype, copy=False) if rows.nnz else np.empty(0, dtype)
            local, ghost, ghost_cols = split_columns(rows.with_values(values), self._col_range)
        halo, ranks = Halo(comm, ghost_cols, col_starts), Ranks(comm, self.row_range.start)
        self._rows = OwnRows(local, ghost, halo, ranks)

    @classmethod
    def scatter(cls, A: Sparse | None, comm: Any, root: int = 0) -> "DistributedCSR":
        """Divide the matrix that `root` holds into blocks of about equal numbers of entries.

        The other ranks' `A` is ignored.
        """
        private = private_copy(comm)
        with together(private):
            root = _checked_root(root, private)
            whole = matrix_of(as_csr(entries_of(A, "A"))) if private.rank == root else None
        agreed(private.allgather(root), "root")
        blocks = None
        with together(private):
            if whole is not None:
                cuts = _balanced_cuts(whole.indptr, private.size)
                blocks = [whole[first:stop] for first, stop in itertools.pairwise(cuts)]
        # Unlike the plain communicator, this one can send a block of more than 2 GiB.
        block = require("mpi4py.util.pkl5", "mpi").Intracomm(private).scatter(blocks, root)
        return cls(block, comm)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the whole matrix."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the values, promoted over all ranks."""
        return self._rows.dtype

    @property
    def nnz(self) -> int:
        """The number of entries on all ranks together."""
        return self._nnz

    @property
    def row_range(self) -> range:
        """The rows, and so the items of a product, that this rank holds."""
        rank = self._comm.rank
        return range(*self._row_starts[rank : rank + 2].tolist())

    @property
    def col_range(self) -> range:
        """The items of x that this rank holds."""
        return self._col_range

    @overload
    def mv(self, x: ArrayLike, *, out: Out, alpha: Number = 1, beta: Number = 0) -> Out: ...
    @overload
    def mv(self, x: Tensor, *, alpha: Number = 1) -> Tensor: ...
    @overload
    def mv(self, x: ArrayLike, *, alpha: Number = 1) -> Array: ...
    def mv(
        self, x: Any, *, out: Out | None = None, alpha: Number = 1, beta: Number = 0
    ) -> Out | Tensor | Array:
        """Return this rank's slice of `alpha * A @ x + beta * out`, given its slices of those.

        Bad input raises on this rank alone: launch with `python -m mpi4py` to end the job then.
        """
        return times_vector(self._rows, x, out, alpha, beta)

    @overload
    def __matmul__(self, x: Tensor) -> Tensor: ...
    @overload
    def __matmul__(self, x: ArrayLike) -> Array: ...
    def __matmul__(self, x: Any) -> Any:
        return self.mv(x)

    def optimize(self) -> "DistributedCSR":
        """Return the same matrix, with each rank's own block in its fastest format."""
        result = copy.copy(self)
        result._rows = optimized(self._rows, OPEN_ENDED)
        return result

    def gather(self, y: ArrayLike) -> Array:
        """Return, on every rank, the whole vector of which `y` is the slice over `row_range`."""
        with together(self._comm):
            part, length = as_ndarray(y, "y"), len(self.row_range)
            if part.shape not in ((length,), (length, 1)):
                raise ValueError(f"y has shape {part.shape}, expected this rank's ({length},)")
            dtype = value_dtype(part.dtype, "y")
        dtype = np.result_type(*self._comm.allgather(dtype))
        whole = np.empty((self._shape[0], *part.shape[1:]), dtype)
        item, counts = item_type(dtype.itemsize), np.diff(self._row_starts)
        self._comm.Allgatherv([for_kernel(part, dtype), item], [whole, counts, item])
        return whole

    def __repr__(self) -> str:
        return f"DistributedCSR(shape={self._shape}, dtype={self.dtype}, rows={self.row_range})"

    def _for_solver(self) -> Operator:
        return self._rows

    def _partition(self) -> Partition:
        return self._rows.partition


def _balanced_cuts(indptr: Array, parts: int) -> list[int]:
    """Return the row boundaries nearest to equal shares of the entries."""
    rows = indptr.size - 1
    work = indptr + np.linspace(0, 0.5, rows + 1)  # the fraction spreads empty rows
    shares = np.arange(1, parts) * (work[-1] / parts)
    return [0, *np.searchsorted((work[:-1] + work[1:]) / 2, shares).tolist(), rows]
