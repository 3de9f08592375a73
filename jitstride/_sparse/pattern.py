"""Where a sparse matrix's entries are: immutable, checked once, and shared between tensors.

A constructor trusts its arrays and `checked` does not. Caches depend on the pattern alone, and
threads that race to fill one store equal values.
"""

import enum
from typing import Any

import numpy as np

from jitstride._arrays import kernel_view
from jitstride._kernels import Array, validate
from jitstride._kernels.densify import densify_compressed, densify_triplets
from jitstride._kernels.segments import number_segments
from jitstride._kernels.spmm import PANEL_BYTES, block_product_kernel
from jitstride._kernels.spmv import CHUNK, csr_product, sum_chunks
from jitstride._kernels.validate import DESCENTS, HIGH, LOW, REPEATS, ROW_HIGH, ROW_LOW
from jitstride._runtime.threads import tasks_for
from jitstride._sparse.arrays import index_dtype, out_of_range
from jitstride._sparse.scatter import Scatter, span_count

_TASKS_AROUND_HUBS = 4  # times the usual number, since those that hold a hub have little left to do
_SAMPLED_ROWS = 256
_NO_CHUNKS = {np.dtype(code): np.empty(0, code) for code in "?bhiqBHIQfdFD"}


class Order(enum.Enum):
    """How triplets lie, in row-major terms."""

    CANONICAL = enum.auto()
    SORTED = enum.auto()  # with duplicates
    ANY = enum.auto()


def _new_report(entries: int) -> Array:
    return np.empty((span_count(entries), validate.REPORT_WIDTH), np.int64)


def _is_outside(bounds: Array, extent: int) -> bool:
    return bounds.size > 0 and (bounds.min() < 0 or bounds.max() >= extent)


class CsrPattern:
    """Compressed rows. `is_canonical` promises that each row's columns rise."""

    def __init__(
        self, indptr: Array, cols: Array, shape: tuple[int, int], is_canonical: bool
    ) -> None:
        self.indptr, self.cols, self.shape, self.is_canonical = indptr, cols, shape, is_canonical
        self.nnz = cols.size
        self._work = cols.size + shape[0]
        self._by_col: Scatter | None = None
        self._hub_chunks: Array | None = None
        self.has_duplicates: bool | None = None  # until a conversion finds out

    @classmethod
    def checked(cls, indptr: Array, cols: Array, shape: tuple[int, int]) -> "CsrPattern":
        """Return the pattern of 1-D index arrays, or raise ValueError for their first fault."""
        if indptr.size != shape[0] + 1:
            raise ValueError(
                f"indptr has {indptr.size} items, expected shape[0] + 1 = {shape[0] + 1}"
            )
        if indptr[0] != 0:
            raise ValueError(f"indptr[0] is {indptr[0]}, expected 0")
        pattern = cls(indptr, cols, shape, False)
        bounds, falls, not_rising = pattern._survey()
        if falls:
            row = int(np.argmax(indptr[1:] < indptr[:-1]))
            raise ValueError(
                f"indptr[{row + 1}] is {indptr[row + 1]}, expected at least "
                f"indptr[{row}] = {indptr[row]}: indptr must not decrease"
            )
        if indptr[-1] != cols.size:
            raise ValueError(
                f"indptr[{shape[0]}] is {indptr[-1]}, expected the number of indices, {cols.size}"
            )
        if _is_outside(bounds, shape[1]):
            raise out_of_range(cols, "indices", shape[1])
        pattern.is_canonical = not not_rising
        pattern._by_col = Scatter(cols, bounds, shape[1])
        return pattern

    def _survey(self) -> tuple[Array, int, int]:
        tasks = tasks_for(self._work // 2)
        report, findings = _new_report(self.nnz), np.empty((tasks, 2), np.int64)
        validate.survey_compressed(tasks, self.indptr, self.cols, report, findings)
        falls, not_rising = findings.sum(axis=0).tolist()
        return report[:, LOW : HIGH + 1], falls, not_rising

    @property
    def by_col(self) -> Scatter:
        """The plan of a transposed product."""
        if self._by_col is None:
            self._by_col = Scatter(self.cols, self._survey()[0], self.shape[1])
        return self._by_col

    @property
    def nbytes(self) -> int:
        """The bytes of the index arrays and the caches."""
        arrays = self.indptr, self.cols, self._hub_chunks, getattr(self._by_col, "bounds", None)
        return sum(array.nbytes for array in arrays if array is not None)

    def triplets(self) -> "CooPattern":
        """Return the same entries with a row index each."""
        rows = np.empty(self.nnz, index_dtype(self.shape[0] - 1, self.cols.dtype))
        number_segments(tasks_for(self._work), self.indptr, rows)
        return CooPattern(rows, self.cols, self.shape)

    def irregularity(self) -> float:
        """Return the share of rows, in a sample, whose length differs from the next one's."""
        if self.shape[0] < 2:
            return 0.0
        step = self.shape[0] // _SAMPLED_ROWS | 1
        starts, middles, ends = self.indptr[:-2:step], self.indptr[1:-1:step], self.indptr[2::step]
        return np.count_nonzero(middles - starts != ends - middles) / starts.size

    def _chunks_within_a_row(self) -> Array:
        if self._hub_chunks is None:
            starts = np.arange(0, self.nnz - CHUNK + 1, CHUNK).astype(self.indptr.dtype)
            row_ends = self.indptr[np.searchsorted(self.indptr, starts, "right")]
            self._hub_chunks = np.flatnonzero(row_ends - starts >= CHUNK)
        return self._hub_chunks

    def multiply(self, values: Array, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        """Set `y = alpha A x + beta y` for vectors."""
        tasks, chunk_sums = tasks_for(self._work), _NO_CHUNKS[y.dtype]
        values = kernel_view(values)
        if tasks > 1 and (hubs := self._chunks_within_a_row()).size * CHUNK * tasks > self.nnz:
            chunk_sums = np.empty(self.nnz // CHUNK, y.dtype)
            sum_chunks(tasks, hubs, self.cols, values, x, chunk_sums)
            tasks *= _TASKS_AROUND_HUBS
        csr_product(tasks, self.indptr, self.cols, values, x, y, alpha, beta, chunk_sums)

    def multiply_block(self, values: Array, x: Array, y: Array) -> None:
        """Set `y = A x` for blocks of columns."""
        if y.dtype.kind == "c" and values.dtype.kind != "c":
            x, y = x.view(y.real.dtype), y.view(y.real.dtype)
        width = y.shape[1]
        panel = min(1 << (width.bit_length() - 1), PANEL_BYTES // max(y.itemsize, 4))
        tasks = tasks_for(self._work * (1 + width // 4))
        block_product_kernel(panel)(tasks, self.indptr, self.cols, kernel_view(values), x, y)

    def multiply_transposed(self, values: Array, x: Array, y: Array) -> None:
        """Set `y = A.T x` for vectors or blocks."""
        self.by_col.multiply(self.indptr, True, values, x, y)

    def densify(self, values: Array, dense: Array, is_fresh: bool) -> None:
        """Write the matrix to a contiguous, non-empty array."""
        dense = kernel_view(dense).reshape(*self.shape, -1)
        tasks = tasks_for(values.size + dense.size // 4, per_thread=1)
        entries = self.indptr, self.cols, kernel_view(values).reshape(-1)
        densify_compressed(tasks, *entries, dense, is_fresh)


class CooPattern:
    """A row and a column for each entry. `pairs` is the (nnz, 2) array they lie in, if any."""

    def __init__(
        self, rows: Array, cols: Array, shape: tuple[int, int], pairs: Array | None = None
    ) -> None:
        self.rows, self.cols, self.shape, self._pairs = rows, cols, shape, pairs
        self.nnz = rows.size
        report = _new_report(self.nnz)
        validate.survey_triplets(tasks_for(self.nnz // 2), rows, cols, report)
        self.by_row = Scatter(rows, report[:, ROW_LOW : ROW_HIGH + 1], shape[0])
        self.by_col = Scatter(cols, report[:, LOW : HIGH + 1], shape[1])
        descends, repeats = report[:, DESCENTS].any(), report[:, REPEATS].any()
        self.order = Order.ANY if descends else Order.SORTED if repeats else Order.CANONICAL
        self.is_canonical = self.order is Order.CANONICAL
        self.has_duplicates: bool | None = None  # until a conversion finds out

    @classmethod
    def checked(
        cls, rows: Array, cols: Array, shape: tuple[int, int], pairs: Array | None = None
    ) -> "CooPattern":
        """Return the pattern of 1-D index arrays, or raise ValueError for their first fault."""
        if rows.size != cols.size:
            raise ValueError(
                f"rows has {rows.size} items and cols has {cols.size}: expected as many"
            )
        pattern = cls(rows, cols, shape, pairs)
        sides = ("rows", rows, pattern.by_row), ("cols", cols, pattern.by_col)
        for axis, (name, indices, scatter) in enumerate(sides):
            if _is_outside(scatter.bounds, shape[axis]):
                if pairs is None:
                    raise out_of_range(indices, name, shape[axis])
                raise out_of_range(indices, "indices", shape[axis], f", {axis}")
        return pattern

    @property
    def pairs(self) -> Array:
        """The indices as one (nnz, 2) array."""
        if self._pairs is None:
            self._pairs = np.stack([self.rows, self.cols]).T
        return self._pairs

    @property
    def nbytes(self) -> int:
        """The bytes of the index arrays and the caches."""
        arrays = [self.rows, self.cols, self.by_row.bounds, self.by_col.bounds]
        if self._pairs is not None and not np.may_share_memory(self._pairs, self.rows):
            arrays.append(self._pairs)
        return sum(array.nbytes for array in arrays)

    def triplets(self) -> "CooPattern":
        """Return `self`, as a CSR pattern would return its triplets."""
        return self

    def transposed(self) -> "CooPattern":
        """Return the pattern of the transpose, with the entries in the same order."""
        return CooPattern(self.cols, self.rows, self.shape[::-1])

    def multiply_block(self, values: Array, x: Array, y: Array) -> None:
        """Set `y = A x` for vectors or blocks."""
        self.by_row.multiply(self.cols, False, values, x, y)

    def multiply_transposed(self, values: Array, x: Array, y: Array) -> None:
        """Set `y = A.T x` for vectors or blocks."""
        self.by_col.multiply(self.rows, False, values, x, y)

    def densify(self, values: Array, dense: Array, is_fresh: bool) -> None:
        """Write the matrix to a contiguous, non-empty array."""
        tasks = tasks_for(self.nnz + dense.size // 4, per_thread=1)
        entries = self.rows, self.cols, kernel_view(values), self.by_row.bounds
        densify_triplets(tasks, *entries, kernel_view(dense), is_fresh)


Pattern = CsrPattern | CooPattern
