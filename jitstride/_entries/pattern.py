"""Sparsity patterns: the positions of a matrix's entries, without their values.

A pattern is checked once, never changes, and is shared between matrices. A constructor trusts its
arrays, and `checked` does not. What a pattern caches depends on it alone, so threads that race to
fill a cache store equal values.
"""

import abc
from typing import NamedTuple

import numpy as np

from jitstride._arrays import is_borrowed
from jitstride._dtypes import INT64, DType, index_dtype
from jitstride._entries.checks import out_of_range
from jitstride._entries.locality import irregularity, scatters_rows
from jitstride._entries.scatter import Scatter, span_count
from jitstride._kernels import Array
from jitstride._kernels.sparse import validate
from jitstride._kernels.sparse.segments import number_segments
from jitstride._kernels.sparse.spmv import CHUNK
from jitstride._kernels.sparse.validate import SPAN
from jitstride._kernels.split import ROW_COST
from jitstride._memory.fresh import empty
from jitstride._passes import gathered
from jitstride._runtime.lazy import on_demand
from jitstride._runtime.threads import tasks_for

_FEW_CHUNKS = 16 * CHUNK  # entries; sharing a hub among so few would not repay a second launch
_ROWS_PER_LISTED_ENTRY = 4  # with more, walking the rows costs more than listing each entry's


def _new_bounds(entries: int) -> Array:
    return np.empty((span_count(entries), 2), np.int64)


class Pattern(abc.ABC):
    """The places of a list of entries."""

    shape: tuple[int, int]
    nnz: int
    arrays: tuple[Array, Array]  # as stored: `indptr` or the rows, then the columns
    by_col: Scatter  # how work on the stored columns is shared out
    listed: "CooPattern | None" = None  # see `CsrPattern`
    is_compressed = False  # CSR
    is_transposed = False  # a view of one of the other two
    is_canonical = False  # sorted by row and column, without duplicates
    has_duplicates: bool | None = None  # until a conversion finds out

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """The bytes of the index arrays and the caches."""

    @abc.abstractmethod
    def lines(self, axis: int) -> Scatter | None:
        """Return how work on the rows (axis 0) or the columns (axis 1) is shared out.

        Return None for compressed lines, which `arrays[0]` delimits.
        """

    @abc.abstractmethod
    def triplets(self) -> "CooPattern":
        """Return the same entries, in their order, with a row and a column each."""

    @property
    def index_dtypes(self) -> tuple[DType, DType]:
        """The dtypes of the two arrays."""
        major, cols = self.arrays
        return major.dtype, cols.dtype

    def transposed(self) -> "Pattern":
        """Return the pattern of the transpose, with the entries in the same order."""
        return _Transposed(self)

    def owned(self) -> "Pattern":
        """Return itself, or a copy if its arrays were lent by someone who may change them."""
        major, cols = self.arrays
        if not (is_borrowed(major) or is_borrowed(cols)):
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
    def by_col(self) -> Scatter:  # type: ignore[override]
        return self._base.by_col

    def lines(self, axis: int) -> Scatter | None:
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
    _hub_chunks: Array | None = None
    _col_bounds: Array | None = None

    def __init__(
        self, indptr: Array, cols: Array, shape: tuple[int, int], is_canonical: bool
    ) -> None:
        self.indptr, self.cols, self.shape, self.is_canonical = indptr, cols, shape, is_canonical
        self.nnz = nnz = cols.size
        self.arrays, self.work = (indptr, cols), nnz + ROW_COST * shape[0]

    @classmethod
    def checked(cls, indptr: Array, cols: Array, shape: tuple[int, int]) -> "CsrPattern":
        """Return the pattern of 1-D index arrays, or raise ValueError for their first fault."""
        if indptr.size != shape[0] + 1:
            raise ValueError(
                f"indptr has {indptr.size} items, expected shape[0] + 1 = {shape[0] + 1}"
            )
        if indptr.item(0):
            raise ValueError(f"indptr[0] is {indptr[0]}, expected 0")
        pattern = cls(indptr, cols, shape, False)
        falls, outside, not_rising = pattern._survey()
        if falls:
            row = int(np.argmax(indptr[1:] < indptr[:-1]))
            raise ValueError(
                f"indptr[{row + 1}] is {indptr[row + 1]}, expected at least "
                f"indptr[{row}] = {indptr[row]}: indptr must not decrease"
            )
        if indptr.item(-1) != cols.size:
            raise ValueError(
                f"indptr[{shape[0]}] is {indptr[-1]}, expected the number of indices, {cols.size}"
            )
        if outside:
            raise out_of_range(cols, "indices", shape[1])
        pattern.is_canonical = not not_rising
        return pattern

    def _over(self, major: Array, cols: Array) -> Pattern:
        return CsrPattern(major, cols, self.shape, self.is_canonical)

    def _survey(self) -> list[int]:
        bounds, findings = _new_bounds(self.nnz), np.zeros(3, INT64)
        tasks, width = tasks_for(self.work // 4), self.shape[1]
        validate.survey_compressed(tasks, self.indptr, self.cols, width, bounds, findings)
        self._col_bounds = bounds
        return findings.tolist()

    @on_demand
    def by_col(self) -> Scatter:
        if self._col_bounds is None:
            self._survey()
        return Scatter(self.cols, self._col_bounds, self.shape[1])  # type: ignore[arg-type]

    @property
    def nbytes(self) -> int:
        arrays = self.indptr, self.cols, self._hub_chunks, self._col_bounds
        listed = vars(self).get("listed")
        own = sum(array.nbytes for array in arrays if array is not None)
        return own + (listed.nbytes - self.cols.nbytes if listed else 0)

    def lines(self, axis: int) -> Scatter | None:
        return self.by_col if axis else None

    def triplets(self) -> "CooPattern":
        rows = empty(self.nnz, index_dtype(self.shape[0] - 1, self.cols.dtype))
        number_segments(tasks_for(self.work // 2), self.indptr, rows)
        pattern = CooPattern(rows, self.cols, self.shape)
        if self.is_canonical:
            pattern.is_canonical = True
        return pattern

    @on_demand
    def listed(self) -> "CooPattern | None":
        """The same entries as COO, if most of many rows are empty: products then skip those."""
        is_worth_it = self.shape[0] > max(SPAN, _ROWS_PER_LISTED_ENTRY * self.nnz)
        return self.triplets() if is_worth_it else None

    @on_demand
    def is_scattered(self) -> bool:
        """Whether a product with a block should prefetch its rows."""
        return scatters_rows(self.cols, self.shape[1])

    @on_demand
    def is_regular(self) -> bool:
        """Whether most rows are as long as the next, so that the CPU predicts a loop's exits."""
        return irregularity(self.indptr) < 0.5

    def has_hubs(self, tasks: int) -> bool:
        """Return whether long rows hold more than a task's share of the entries."""
        is_shared = tasks > 1 and self.nnz > _FEW_CHUNKS
        return is_shared and self.hub_chunks().size * CHUNK * tasks > self.nnz

    def hub_chunks(self) -> Array:
        """Return the chunks of entries that lie within a single row."""
        if self._hub_chunks is None:
            starts = np.arange(0, self.nnz - CHUNK + 1, CHUNK).astype(self.indptr.dtype)
            row_ends = self.indptr[np.searchsorted(self.indptr, starts, "right")]
            self._hub_chunks = np.flatnonzero(row_ends - starts >= CHUNK)
        return self._hub_chunks


class Survey(NamedTuple):
    """What `validate.survey_triplets` finds. The last six are its findings, in its order."""

    row_bounds: Array
    col_bounds: Array
    bad_rows: int
    bad_cols: int
    descents: int
    repeats: int
    col_descents: int
    descents_in_col: int


class CooPattern(Pattern):
    """A row and a column for each entry. `pairs` is the (nnz, 2) array they lie in, if any."""

    def __init__(
        self, rows: Array, cols: Array, shape: tuple[int, int], pairs: Array | None = None
    ) -> None:
        self.rows, self.cols, self.shape, self._pairs = rows, cols, shape, pairs
        self.nnz, self.arrays = rows.size, (rows, cols)

    @on_demand
    def survey(self) -> Survey:
        """The range and the order of the indices."""
        bounds, findings = (_new_bounds(self.nnz), _new_bounds(self.nnz)), np.zeros(6, INT64)
        validate.survey_triplets(
            tasks_for(self.nnz // 2), self.arrays, self.shape, bounds, findings
        )
        survey = Survey(*bounds, *findings.tolist())
        if not (survey.col_descents or survey.descents_in_col):
            self.has_duplicates = False
        return survey

    @on_demand
    def is_canonical(self) -> bool:
        return not (self.survey.descents or self.survey.repeats)

    @on_demand
    def by_row(self) -> Scatter:
        """How work on the rows is shared out."""
        return Scatter(self.rows, self.survey.row_bounds, self.shape[0])

    @on_demand
    def by_col(self) -> Scatter:
        return Scatter(self.cols, self.survey.col_bounds, self.shape[1])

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
        if (survey := pattern.survey).bad_rows or survey.bad_cols:
            axis = 0 if survey.bad_rows else 1
            name, suffix = (
                (("rows", "cols")[axis], "") if pairs is None else ("indices", f", {axis}")
            )
            raise out_of_range(pattern.arrays[axis], name, shape[axis], suffix)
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
        arrays = [self.rows, self.cols, self.survey.row_bounds, self.survey.col_bounds]
        if self._pairs is not None and not np.may_share_memory(self._pairs, self.rows):
            arrays.append(self._pairs)
        return sum(array.nbytes for array in arrays)

    def lines(self, axis: int) -> Scatter:
        return self.by_col if axis else self.by_row

    def triplets(self) -> "CooPattern":
        return self
