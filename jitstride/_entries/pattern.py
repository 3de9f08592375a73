"""Sparsity patterns: the positions of a matrix's entries, without their values.

A pattern is checked once, never changes, and is shared between matrices. A constructor trusts its
arrays, and `checked` does not. What a pattern caches depends on it alone, so threads that race to
fill a cache store equal values.
"""

import abc
import functools

import numpy as np

from jitstride._arrays import for_kernel, is_borrowed
from jitstride._dtypes import INT32, INT64, index_dtype
from jitstride._entries.checks import out_of_range
from jitstride._entries.locality import scatters_rows
from jitstride._entries.scatter import Scatter, Segments, span_count
from jitstride._kernels import Array
from jitstride._kernels.sparse import validate
from jitstride._kernels.sparse.segments import number_segments
from jitstride._kernels.sparse.spmv import CHUNK
from jitstride._kernels.sparse.validate import HIGH, LOW, ROW_HIGH, ROW_LOW
from jitstride._kernels.split import ROW_COST
from jitstride._passes import gathered
from jitstride._runtime.threads import tasks_for

_SURVEYED_FROM = 1 << 17  # indices; NumPy is quicker with fewer


def _new_report(entries: int) -> Array:
    return np.empty((span_count(entries), validate.REPORT_WIDTH), np.int64)


def _is_outside(bounds: Array, extent: int) -> bool:
    return bounds.size > 0 and (bounds.min() < 0 or bounds.max() >= extent)


def index_range(indices: Array) -> tuple[int, int]:
    """Return the least and the greatest of some integers."""
    if indices.size < _SURVEYED_FROM or indices.dtype not in (INT32, INT64):
        return int(indices.min()), int(indices.max())
    indices, report = for_kernel(indices, indices.dtype), _new_report(indices.size)
    validate.survey_triplets(tasks_for(indices.size // 2), indices, indices, report)
    return int(report[:, LOW].min()), int(report[:, HIGH].max())


class Pattern(abc.ABC):
    """The places of a list of entries."""

    shape: tuple[int, int]
    nnz: int
    arrays: tuple[Array, Array]  # as stored: `indptr` or the rows, then the columns
    is_compressed = False  # CSR
    is_transposed = False  # a view of one of the other two
    is_canonical = False  # sorted by row and column, without duplicates
    has_duplicates: bool | None = None  # until a conversion finds out

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """The bytes of the index arrays and the caches."""

    @property
    @abc.abstractmethod
    def by_col(self) -> Scatter:
        """How work on the stored columns is shared out."""

    @abc.abstractmethod
    def lines(self, axis: int) -> Segments | Scatter:
        """Return how work on the rows (axis 0) or the columns (axis 1) is shared out."""

    @abc.abstractmethod
    def triplets(self) -> "CooPattern":
        """Return the same entries, in their order, with a row and a column each."""

    def transposed(self) -> "Pattern":
        """Return the pattern of the transpose, with the entries in the same order."""
        return _Transposed(self)

    def owned(self) -> "Pattern":
        """Return itself, or a copy if its arrays were lent by someone who may change them."""
        if not any(map(is_borrowed, self.arrays)):
            return self
        return self._over(*(gathered(a) if is_borrowed(a) else a for a in self.arrays))

    @abc.abstractmethod
    def _over(self, major: Array, cols: Array) -> "Pattern":
        """Return the same pattern, held in copies of its arrays."""


class _Transposed(Pattern):
    is_transposed = True

    def __init__(self, base: Pattern) -> None:
        self._base, self.shape = base, base.shape[::-1]
        self.nnz, self.arrays = base.nnz, base.arrays

    @property
    def nbytes(self) -> int:
        return self._base.nbytes

    @property
    def by_col(self) -> Scatter:
        return self._base.by_col

    def lines(self, axis: int) -> Segments | Scatter:
        return self._base.lines(1 - axis)

    def triplets(self) -> "CooPattern":
        rows, cols = self._base.triplets().arrays
        return CooPattern(cols, rows, self.shape)

    def transposed(self) -> Pattern:
        return self._base

    def _over(self, major: Array, cols: Array) -> Pattern:
        return self._base._over(major, cols).transposed()


class CsrPattern(Pattern):
    """Compressed rows. `is_canonical` promises that each row's columns rise."""

    is_compressed = True

    def __init__(
        self,
        indptr: Array,
        cols: Array,
        shape: tuple[int, int],
        is_canonical: bool,
        by_col: Scatter | None = None,
    ) -> None:
        self.indptr, self.cols, self.shape, self.is_canonical = indptr, cols, shape, is_canonical
        self.nnz, self.arrays = cols.size, (indptr, cols)
        self.work = cols.size + ROW_COST * shape[0]
        self._by_col = by_col
        self._hub_chunks: Array | None = None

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

    def _over(self, major: Array, cols: Array) -> Pattern:
        return CsrPattern(major, cols, self.shape, self.is_canonical)

    def _survey(self) -> tuple[Array, int, int]:
        tasks = tasks_for(self.work // 2)
        report, findings = _new_report(self.nnz), np.empty((tasks, 2), np.int64)
        validate.survey_compressed(tasks, self.indptr, self.cols, report, findings)
        falls, not_rising = findings.sum(axis=0).tolist()
        return report[:, LOW : HIGH + 1].copy(), falls, not_rising

    @property
    def by_col(self) -> Scatter:
        if self._by_col is None:
            self._by_col = Scatter(self.cols, self._survey()[0], self.shape[1])
        return self._by_col

    @property
    def nbytes(self) -> int:
        arrays = self.indptr, self.cols, self._hub_chunks, getattr(self._by_col, "bounds", None)
        return sum(array.nbytes for array in arrays if array is not None)

    def lines(self, axis: int) -> Segments | Scatter:
        return self.by_col if axis else Segments(self.indptr)

    def triplets(self) -> "CooPattern":
        rows = np.empty(self.nnz, index_dtype(self.shape[0] - 1, self.cols.dtype))
        number_segments(tasks_for(self.work), self.indptr, rows)
        return CooPattern(rows, self.cols, self.shape)

    @functools.cached_property
    def is_scattered(self) -> bool:
        """Whether a product with a block should prefetch its rows."""
        return scatters_rows(self.cols, self.shape[1])

    def hub_chunks(self) -> Array:
        """Return the chunks of entries that lie within a single row."""
        if self._hub_chunks is None:
            starts = np.arange(0, self.nnz - CHUNK + 1, CHUNK).astype(self.indptr.dtype)
            row_ends = self.indptr[np.searchsorted(self.indptr, starts, "right")]
            self._hub_chunks = np.flatnonzero(row_ends - starts >= CHUNK)
        return self._hub_chunks


class CooPattern(Pattern):
    """A row and a column for each entry. `pairs` is the (nnz, 2) array they lie in, if any."""

    def __init__(
        self, rows: Array, cols: Array, shape: tuple[int, int], pairs: Array | None = None
    ) -> None:
        self.rows, self.cols, self.shape, self._pairs = rows, cols, shape, pairs
        self.nnz, self.arrays = rows.size, (rows, cols)
        report = _new_report(self.nnz)
        validate.survey_triplets(tasks_for(self.nnz // 2), rows, cols, report)
        self.by_row = Scatter(rows, report[:, ROW_LOW : ROW_HIGH + 1], shape[0])
        self._by_col = Scatter(cols, report[:, LOW : HIGH + 1], shape[1])
        disorder = np.bitwise_or.reduce(report[:, validate.DISORDER])
        self.is_sorted = not disorder & validate.DESCENTS
        self.is_canonical = self.is_sorted and not disorder & validate.REPEATS
        self.is_sorted_by_col = not disorder & validate.COL_DESCENTS
        if self.is_sorted_by_col and not disorder & validate.DESCENTS_IN_COL:
            self.has_duplicates = False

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

    def _over(self, major: Array, cols: Array) -> Pattern:
        return CooPattern(major, cols, self.shape)

    @property
    def pairs(self) -> Array:
        """The indices as one (nnz, 2) array."""
        if self._pairs is None:
            self._pairs = np.stack([self.rows, self.cols]).T
        return self._pairs

    @property
    def nbytes(self) -> int:
        arrays = [self.rows, self.cols, self.by_row.bounds, self.by_col.bounds]
        if self._pairs is not None and not np.may_share_memory(self._pairs, self.rows):
            arrays.append(self._pairs)
        return sum(array.nbytes for array in arrays)

    @property
    def by_col(self) -> Scatter:
        return self._by_col

    def lines(self, axis: int) -> Scatter:
        return self._by_col if axis else self.by_row

    def triplets(self) -> "CooPattern":
        return self
