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
_SURELY_FITS = 2**20  # entries and rows
_MOST_UNCOUNTED = 2**15 - 1  # entries; so few cost little if unused, and fit any index dtype


class Target(NamedTuple):
    """What is to be built. Index dtypes are the least to use, and grow as needed."""

    shape: tuple[int, int]
    dtype: DType
    index_dtypes: tuple[DType, DType]
    is_canonical: bool = True

    def check_size(self, nnz: int) -> None:
        """Refuse a result that memory cannot hold."""
        if nnz + self.shape[0] < _SURELY_FITS:
            return
        (rows, cols), (for_indptr, for_cols) = self.shape, self.index_dtypes
        entry_bytes = index_dtype(cols - 1, for_cols).itemsize + self.dtype.itemsize
        nbytes = (rows + 1) * index_dtype(nnz, for_indptr).itemsize + nnz * entry_bytes
        require_memory(nbytes, f"a result of {rows} rows and {nnz} entries or more")

    def arrays(self, pointers: int, nnz: int) -> tuple[Array, Array, Array]:
        """Return an uninitialised `indptr`, columns and values."""
        (_, width), dtype, (for_indptr, for_cols), _ = self
        return (
            empty(pointers, index_dtype(nnz, for_indptr)),
            empty(nnz, index_dtype(width - 1, for_cols)),
            empty(nnz, dtype),
        )

    def allocate(self, nnz: int) -> Entries:
        """Return the result, of which only `indptr[0]` is set."""
        self.check_size(nnz)
        indptr, cols, values = self.arrays(self.shape[0] + 1, nnz)
        indptr[0] = 0
        return Entries(CsrPattern(indptr, cols, self.shape, self.is_canonical), values)


def common_index_dtypes(*matrices: Entries) -> tuple[DType, DType]:
    """Return the widest dtypes of some matrices' two index arrays."""
    first, second = matrices[0].pattern.index_dtypes
    for pattern, _ in matrices[1:]:
        if (own := pattern.index_dtypes) != (first, second):
            first, second = max(first, own[0]), max(second, own[1])
    return first, second


def _fill_alone(
    builder: kernel, source: Any, target: Target, balance: Any, view: Any, most: int
) -> Entries:
    """Fill room for `most` entries on this thread, and give back what was not used."""
    rows = target.shape[0]
    indptr, cols, values = target.arrays(rows + 1, most)
    indptr[0], balance = 0, indptr if balance is None else balance
    builder(1, source, rows, balance, np.array((0, most)), 1, Csr(indptr, cols, view(values)))
    if (nnz := indptr.item(rows)) < most:
        cols.resize(nnz, refcheck=False)  # no view of them is left
        values.resize(nnz, refcheck=False)
    return Entries(CsrPattern(indptr, cols, target.shape, target.is_canonical), values)


def count_then_fill(
    builder: kernel,
    source: Any,
    target: Target,
    work: int,
    balance: Array | None = None,
    view: Callable[[Array], Array] = kernel_view,
    most: int = _SURELY_FITS,
) -> Entries:
    """Run a builder, allocating only the result and a word for each chunk of rows.

    Args:
        source: What the builder's functions read.
        work: About how many entries the count reads.
        balance: An `indptr` of how that work is spread over the rows, if it is known.
        view: Gives the result's values the dtype that the builder writes.
        most: A bound on the result's entries, if one is known. A small one saves the count.
    """
    rows = target.shape[0]
    tasks = tasks_for(work + rows)
    if tasks == 1 and most <= _MOST_UNCOUNTED and rows < _SURELY_FITS:
        return _fill_alone(builder, source, target, balance, view, most)
    target.check_size(0)
    chunks = 1 if tasks == 1 else tasks * _CHUNKS_PER_TASK
    ends = np.zeros(chunks + 1, np.int64)
    indptr, cols, values = target.arrays(0, 0)
    frame = source, rows, indptr if balance is None else balance, ends
    builder(tasks, *frame, 0, Csr(indptr, cols, view(values)))
    nnz = (ends if chunks == 1 else np.add.accumulate(ends, out=ends)).item(-1)
    result = target.allocate(nnz)
    out = Csr(*result.pattern.arrays, view(result.values))
    builder(min(chunks, tasks_for(work + rows + nnz)), *frame, 1 + (work + rows) // chunks, out)
    return result
