"""Build a CSR result in two passes of a kernel from `_kernels/sparse/build.py`: count, then
fill."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitstride._dtypes import DType, index_dtype, kernel_view
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array, Csr
from jitstride._memory.fresh import empty
from jitstride._runtime.jit import kernel
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for

_CHUNKS_PER_TASK = 8  # so that the fill can be balanced by what the count found


class Target(NamedTuple):
    """What is to be built. Index dtypes are the least to use, and grow as needed."""

    shape: tuple[int, int]
    dtype: DType
    index_dtypes: tuple[DType, DType]
    is_canonical: bool = True

    def check_size(self, nnz: int) -> None:
        """Refuse a result that memory cannot hold."""
        (rows, cols), (for_indptr, for_cols) = self.shape, self.index_dtypes
        entry_bytes = index_dtype(cols - 1, for_cols).itemsize + self.dtype.itemsize
        nbytes = (rows + 1) * index_dtype(nnz, for_indptr).itemsize + nnz * entry_bytes
        require_memory(nbytes, f"a result of {rows} rows and {nnz} entries or more")

    def arrays(self, pointers: int, nnz: int) -> tuple[Array, Array, Array]:
        """Return an uninitialised `indptr`, columns and values."""
        return (
            empty(pointers, index_dtype(nnz, self.index_dtypes[0])),
            empty(nnz, index_dtype(self.shape[1] - 1, self.index_dtypes[1])),
            empty(nnz, self.dtype),
        )

    def allocate(self, nnz: int) -> Entries:
        """Return the result, of which only `indptr[0]` is set."""
        self.check_size(nnz)
        indptr, cols, values = self.arrays(self.shape[0] + 1, nnz)
        indptr[0] = 0
        return Entries(CsrPattern(indptr, cols, self.shape, self.is_canonical), values)


def common_index_dtypes(*matrices: Entries) -> tuple[DType, DType]:
    """Return the widest dtypes of some matrices' two index arrays."""
    firsts, seconds = zip(*(matrix.pattern.arrays for matrix in matrices), strict=True)
    first, second = (max({a.dtype for a in arrays}) for arrays in (firsts, seconds))
    return first, second


def count_then_fill(
    builder: kernel,
    source: Any,
    target: Target,
    work: int,
    balance: Array | None = None,
    view: Callable[[Array], Array] = kernel_view,
) -> Entries:
    """Run a builder, allocating only the result and a word for each chunk of rows.

    Args:
        source: What the builder's functions read.
        work: About how many entries the count reads.
        balance: An `indptr` of how that work is spread over the rows, if it is known.
        view: Gives the result's values the dtype that the builder writes.
    """
    target.check_size(0)
    rows = target.shape[0]
    tasks = tasks_for(work + rows)
    chunks = 1 if tasks == 1 else tasks * _CHUNKS_PER_TASK
    ends = np.zeros(chunks + 1, np.int64)
    indptr, cols, values = target.arrays(0, 0)
    frame = source, rows, indptr if balance is None else balance, ends
    builder(tasks, *frame, 0, Csr(indptr, cols, view(values)))
    nnz = int(ends.cumsum(out=ends)[-1])
    result = target.allocate(nnz)
    out = Csr(*result.pattern.arrays, view(result.values))
    builder(min(chunks, tasks_for(work + rows + nnz)), *frame, 1 + (work + rows) // chunks, out)
    return result
