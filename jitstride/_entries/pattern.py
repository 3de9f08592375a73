"""Where a sparse matrix's entries are: immutable, checked once, and shared between tensors.

A constructor trusts its arrays and `checked` does not. Caches depend on the pattern alone, and
threads that race to fill one store equal values.
"""

import abc
import enum
from typing import Any

import numpy as np

from jitstride._arrays import is_borrowed
from jitstride._copy import gathered
from jitstride._dtypes import index_dtype, kernel_view
from jitstride._entries.checks import out_of_range
from jitstride._entries.scatter import Scatter, Segments, scale_into, span_count, unscaled_room
from jitstride._kernels import Array
from jitstride._kernels.sparse import validate
from jitstride._kernels.sparse.densify import densify_compressed, densify_triplets
from jitstride._kernels.sparse.segments import number_segments
from jitstride._kernels.sparse.spmm import PANEL_BYTES, block_product_kernel
from jitstride._kernels.sparse.spmv import CHUNK, csr_product, sum_chunks
from jitstride._kernels.sparse.validate import DESCENTS, HIGH, LOW, REPEATS, ROW_HIGH, ROW_LOW
from jitstride._kernels.split import ROW_COST
from jitstride._runtime.machine import LINE_BYTES
from jitstride._runtime.threads import tasks_for

_TASKS_AROUND_HUBS = 4  # times the usual number, since those that hold a hub have little left to do
_FEW_CHUNKS = 16 * CHUNK  # entries; sharing so few would not repay a second launch
_SAMPLED_ROWS = 256
CACHED_BYTES = 512 * 1024  # of a vector, in a typical L2
_WINDOW_ENTRIES = 8192  # about as many as the lines that L2 remembers
_WINDOWS = 4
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


def irregularity(indptr: Array) -> float:
    """Return the share of rows, in a sample, whose length differs from the next one's."""
    if indptr.size < 3:
        return 0.0
    step = (indptr.size - 1) // _SAMPLED_ROWS | 1
    starts, middles, ends = indptr[:-2:step], indptr[1:-1:step], indptr[2::step]
    return np.count_nonzero(middles - starts != ends - middles) / starts.size


def fetch_rates(cols: Array, extent: int, itemsize: int) -> tuple[float, float]:
    """Return the shares of entries, in a sample, that fetch a new line when they index a vector.

    The first share misses the cache. The second follows another line, and so is prefetched.
    """
    if extent * itemsize <= CACHED_BYTES or not cols.size:
        return 0.0, 0.0
    starts = (2 * np.arange(_WINDOWS) + 1) * max(0, cols.size - _WINDOW_ENTRIES) // (2 * _WINDOWS)
    per_line = LINE_BYTES // itemsize
    lines = [np.sort(cols[start : start + _WINDOW_ENTRIES] // per_line) for start in starts]
    gaps, size = np.diff(lines), sum(map(len, lines))
    return np.count_nonzero(gaps > 1) / size, np.count_nonzero(gaps == 1) / size


def miss_rate(cols: Array, extent: int, itemsize: int) -> float:
    """Return the share of entries, in a sample, that miss the cache when they index a vector."""
    return fetch_rates(cols, extent, itemsize)[0]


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
        """Return the same pattern in other arrays."""

    @abc.abstractmethod
    def multiply(self, values: Array, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        """Set `y = alpha A x + beta y`, for vectors or blocks of columns."""

    @abc.abstractmethod
    def densify(self, values: Array, dense: Array, is_fresh: bool) -> None:
        """Write the matrix to a contiguous, non-empty array."""


class _Transposed(Pattern):
    is_transposed = True

    def __init__(self, base: Pattern) -> None:
        self._base, self.shape, self.nnz, self.arrays = (
            base,
            base.shape[::-1],
            base.nnz,
            base.arrays,
        )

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

    def multiply(self, values: Array, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self.by_col.multiply(self.arrays[0], self._base.is_compressed, values, x, y, alpha, beta)

    def densify(self, values: Array, dense: Array, is_fresh: bool) -> None:
        self.triplets().densify(values, dense, is_fresh)


class CsrPattern(Pattern):
    """Compressed rows. `is_canonical` promises that each row's columns rise."""

    is_compressed = True

    def __init__(
        self, indptr: Array, cols: Array, shape: tuple[int, int], is_canonical: bool
    ) -> None:
        self.indptr, self.cols, self.shape, self.is_canonical = indptr, cols, shape, is_canonical
        self.nnz, self.arrays = cols.size, (indptr, cols)
        self._work = cols.size + ROW_COST * shape[0]
        self._by_col: Scatter | None = None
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
        tasks = tasks_for(self._work // 2)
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
        number_segments(tasks_for(self._work), self.indptr, rows)
        return CooPattern(rows, self.cols, self.shape)

    def _chunks_within_a_row(self) -> Array:
        if self._hub_chunks is None:
            starts = np.arange(0, self.nnz - CHUNK + 1, CHUNK).astype(self.indptr.dtype)
            row_ends = self.indptr[np.searchsorted(self.indptr, starts, "right")]
            self._hub_chunks = np.flatnonzero(row_ends - starts >= CHUNK)
        return self._hub_chunks

    def multiply(self, values: Array, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if x.ndim == 2:
            self._multiply_block(values, x, product := unscaled_room(y, beta))
            scale_into(y, product, alpha, beta)
            return
        tasks, chunk_sums = tasks_for(self._work), _NO_CHUNKS[y.dtype]
        values = kernel_view(values)
        if (
            self.nnz > _FEW_CHUNKS
            and tasks > 1
            and (hubs := self._chunks_within_a_row()).size * CHUNK * tasks > self.nnz
        ):
            chunk_sums = np.empty(self.nnz // CHUNK, y.dtype)
            sum_chunks(tasks, hubs, self.cols, values, x, chunk_sums)
            tasks *= _TASKS_AROUND_HUBS
        csr_product(tasks, self.indptr, self.cols, values, x, y, alpha, beta, chunk_sums)

    def _multiply_block(self, values: Array, x: Array, y: Array) -> None:
        if y.dtype.kind == "c" and values.dtype.kind != "c":
            x, y = x.view(y.real.dtype), y.view(y.real.dtype)
        width = y.shape[1]
        panel = min(1 << (width.bit_length() - 1), PANEL_BYTES // max(y.itemsize, 4))
        tasks = tasks_for(self._work * (1 + width // 4))
        block_product_kernel(panel)(tasks, self.indptr, self.cols, kernel_view(values), x, y)

    def densify(self, values: Array, dense: Array, is_fresh: bool) -> None:
        dense = kernel_view(dense).reshape(*self.shape, -1)
        tasks = tasks_for(values.size + dense.size // 4, per_thread=1)
        entries = self.indptr, self.cols, kernel_view(values).reshape(-1)
        densify_compressed(tasks, *entries, dense, is_fresh)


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
        descends, repeats = report[:, DESCENTS].any(), report[:, REPEATS].any()
        self.order = Order.ANY if descends else Order.SORTED if repeats else Order.CANONICAL
        self.is_canonical = self.order is Order.CANONICAL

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

    def multiply(self, values: Array, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self.by_row.multiply(self.cols, False, values, x, y, alpha, beta)

    def densify(self, values: Array, dense: Array, is_fresh: bool) -> None:
        tasks = tasks_for(self.nnz + dense.size // 4, per_thread=1)
        entries = self.rows, self.cols, kernel_view(values), self.by_row.bounds
        densify_triplets(tasks, *entries, kernel_view(dense), is_fresh)
