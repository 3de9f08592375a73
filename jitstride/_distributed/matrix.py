"""The DistributedCSR class."""

import contextlib
import copy
import itertools
import operator
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._distributed.communicator import MPI, agreed, private_copy, together
from jitstride._distributed.halo import Halo
from jitstride._interop.importing import as_csr
from jitstride._kernels import Array
from jitstride._optional import require
from jitstride._solvers.system import Partitioned
from jitstride._sparse.arrays import INT32, index_dtype, value_dtype
from jitstride._sparse.csr import CSRTensor
from jitstride._sparse.formats.blocks import Groups
from jitstride._sparse.pattern import CsrPattern
from jitstride._sparse.products import Multipliable, accumulator_dtype

_MAX_LOCAL_EXTENT = 2**31 - 1


class _OwnRows(Multipliable):
    """This rank's rows, as a map from its slice of x to its slice of y."""

    def __init__(self, local: Multipliable, ghost: Groups, halo: Halo) -> None:
        self.local, self._ghost, self._halo = local, ghost, halo
        self._shape, self._dtype = local.shape, local.dtype

    def _multiply(self, x: Array, y: Array, alpha: Any, beta: Any, transposed: bool) -> None:
        with self._halo.exchange(x) as ghosts:
            self.local._multiply(x, y, alpha, beta, False)
        self._ghost.multiply(ghosts, y, alpha, type(alpha)(1))


def _split_columns(rows: CSRTensor, own: range) -> tuple[CSRTensor, Groups, Array]:
    """Return the block of the own columns, that of the others, and which columns those are."""
    pattern, values = rows._pattern, rows._values
    is_own = (pattern.cols >= own.start) & (pattern.cols < own.stop)
    ghosts = np.flatnonzero(~is_own)
    ghost_indptr = np.searchsorted(ghosts, pattern.indptr)
    ghost_cols, renumbered = np.unique(pattern.cols[ghosts], return_inverse=True)
    if max(pattern.shape[0], len(own), ghost_cols.size) > _MAX_LOCAL_EXTENT:
        raise ValueError(f"a rank can hold at most {_MAX_LOCAL_EXTENT} rows or columns: use more")
    indptr = (pattern.indptr - ghost_indptr).astype(index_dtype(pattern.nnz))
    cols = (pattern.cols[is_own] - np.int64(own.start)).astype(INT32)
    local = CsrPattern(indptr, cols, (pattern.shape[0], len(own)), True)
    lengths = np.diff(ghost_indptr)
    tops = np.flatnonzero(lengths)
    entries = renumbered, values[ghosts].astype(accumulator_dtype(values.dtype))
    ghost = Groups(1, INT32, (tops, ghost_indptr[tops], lengths[tops]), entries)
    return CSRTensor._trusted(local, values[is_own]), ghost, ghost_cols


def _checked_root(root: Any, comm: Any) -> int:
    if not 0 <= operator.index(root) < comm.size:
        raise ValueError(f"root is {root}, expected a rank from 0 to {comm.size - 1}")
    return int(root)


class DistributedCSR(Partitioned):
    """A sparse matrix of which each rank holds a block of consecutive rows, in rank order.

    `local_rows` has this rank's rows, with global column numbers; it is copied. Every rank must
    make each call, in the same order. A square matrix divides x as it divides its rows, and any
    other divides x evenly.
    """

    __module__ = "jitstride.mpi"
    __array_ufunc__ = None

    def __init__(self, local_rows: Any, comm: Any) -> None:
        self._comm = comm = private_copy(comm)
        with together(comm):
            rows = as_csr(local_rows, "local_rows")
            rows = CSRTensor._trusted(*rows._canonical_arrays())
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
            values = rows._values.astype(dtype, copy=False) if rows.nnz else np.empty(0, dtype)
            rows = CSRTensor._trusted(rows._pattern, values)
            local, ghost, ghost_cols = _split_columns(rows, self._col_range)
            self._local_diagonal = local.diagonal()
        self._rows = _OwnRows(local, ghost, Halo(comm, ghost_cols, col_starts))

    @classmethod
    def scatter(cls, A: Any, comm: Any, root: int = 0) -> "DistributedCSR":
        """Divide the matrix that `root` holds into blocks of about equal numbers of entries.

        The other ranks' `A` is ignored.
        """
        private = private_copy(comm)
        with together(private):
            root = _checked_root(root, private)
            whole = as_csr(A, "A") if private.rank == root else None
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

    def mv(self, x: Any, *, out: Any = None, alpha: Any = 1, beta: Any = 0) -> Any:
        """Return this rank's slice of `alpha * A @ x + beta * out`, given its slices of those.

        Bad input raises on this rank alone: launch with `python -m mpi4py` to end the job then.
        """
        return self._rows.mv(x, out=out, alpha=alpha, beta=beta)

    def __matmul__(self, x: Any) -> Any:
        return self._rows.mv(x)

    def optimize(self) -> "DistributedCSR":
        """Return the same matrix, with each rank's own block in its fastest format."""
        result = copy.copy(self)
        if isinstance(self._rows.local, CSRTensor):
            result._rows = copy.copy(self._rows)
            result._rows.local = self._rows.local.optimize()
        return result

    def gather(self, y: Any) -> Array:
        """Return, on every rank, the whole vector of which `y` is the slice over `row_range`."""
        with together(self._comm):
            part, length = as_ndarray(y, "y"), len(self.row_range)
            if part.shape not in ((length,), (length, 1)):
                raise ValueError(f"y has shape {part.shape}, expected this rank's ({length},)")
            dtype = value_dtype(part.dtype, "y")
        dtype = np.result_type(*self._comm.allgather(dtype))
        whole = np.empty((self._shape[0], *part.shape[1:]), dtype)
        item = MPI.BYTE.Create_contiguous(dtype.itemsize).Commit()
        try:
            counts = np.diff(self._row_starts)
            self._comm.Allgatherv([for_kernel(part, dtype), item], [whole, counts, item])
        finally:
            item.Free()
        return whole

    def __repr__(self) -> str:
        return f"DistributedCSR(shape={self._shape}, dtype={self.dtype}, rows={self.row_range})"

    def _multiply(self, x: Array, y: Array, alpha: Any, beta: Any, transposed: bool) -> None:
        self._rows._multiply(x, y, alpha, beta, transposed)

    def _diagonal(self) -> Array:
        return self._local_diagonal

    def _local_size(self) -> int:
        if self._rows.shape[0] != self._rows.shape[1]:
            raise ValueError(f"expected a square matrix, got shape {self._shape}")
        return self._rows.shape[0]

    def _combine(self, number: Any) -> Any:
        total = np.array([number])
        self._comm.Allreduce(MPI.IN_PLACE, total)
        return total.item()

    def _gather_all(self, value: Any) -> list[Any]:
        return list(self._comm.allgather(value))

    def _together(self) -> contextlib.AbstractContextManager[None]:
        return together(self._comm)


def _balanced_cuts(indptr: Array, parts: int) -> list[int]:
    """Return the row boundaries nearest to equal shares of the entries."""
    rows = indptr.size - 1
    work = indptr + np.linspace(0, 0.5, rows + 1)  # the fraction spreads empty rows
    shares = np.arange(1, parts) * (work[-1] / parts)
    return [0, *np.searchsorted((work[:-1] + work[1:]) / 2, shares).tolist(), rows]
