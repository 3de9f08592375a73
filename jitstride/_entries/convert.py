"""Convert entries between CSR and COO, and to *canonical* form.

Canonical entries are sorted by row and then column, and have no duplicates. Duplicates are summed
in their input order, so the result does not depend on the thread count.
"""

from collections.abc import Callable

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType, index_dtype, kernel_view
from jitstride._entries.build import common_index_dtypes
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CooPattern, CsrPattern
from jitstride._entries.sorting import SortedRows, sort_entries
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array, Csr
from jitstride._kernels.sparse import duplicates
from jitstride._kernels.sparse.segments import accumulate, count_up
from jitstride._memory.fresh import empty
from jitstride._passes import gathered
from jitstride._runtime.threads import tasks_for

_HYPERSPARSE_ROWS = 8  # for each entry; beyond this an indptr costs more than sorting the rows
_FEW_ROWS = 4096  # whose indptr costs less than any call of `np.unique`
_MAX_EMPTY_ROWS = 2**27  # a gigabyte of indptr, or half


def distinct_indptr(entries: SortedRows) -> Array:
    """Return the `indptr` that is left when duplicates merge."""
    indptr = empty(entries.indptr.size, entries.indptr.dtype)
    duplicates.count_distinct(tasks_for(entries.cols.size), entries.indptr, entries.cols, indptr)
    accumulate(indptr)
    return indptr


def merged(entries: SortedRows, indptr: Array) -> SortedRows:
    """Return the entries with duplicates summed, given their `distinct_indptr`."""
    cols, values = (empty(indptr[-1], array.dtype) for array in entries[1:3])
    duplicates.merge_duplicates(
        tasks_for(entries.cols.size),
        Csr(entries.indptr, entries.cols, kernel_view(entries.payload)),
        Csr(indptr, cols, kernel_view(values)),
    )
    return SortedRows(indptr, cols, values, False)


class Assembly:
    """The map from a COO pattern's entries to the slots of its canonical CSR form."""

    def __init__(self, pattern: CooPattern) -> None:
        entries = sort_entries(pattern, count_up(empty(pattern.nnz, index_dtype(pattern.nnz))))
        if entries.may_repeat:
            indptr, cols, *_ = merged(entries, distinct_indptr(entries))
            duplicates.mark_duplicates(tasks_for(pattern.nnz), *entries[:3])
        else:
            indptr, cols = entries.indptr, entries.cols
            cols = gathered(cols) if np.may_share_memory(cols, pattern.cols) else cols
        self.pattern = CsrPattern(indptr, cols, pattern.shape, True)
        self._indptr, self._order = entries.indptr, entries.payload
        self.entries = pattern.nnz

    @property
    def nbytes(self) -> int:
        """The bytes of all arrays held."""
        return self.pattern.nbytes + self._indptr.nbytes + self._order.nbytes

    def refill(self, values: Array, out: Array) -> None:
        """Sum one value for each entry into the canonical values."""
        arrays = self._order, kernel_view(values), self.pattern.indptr, kernel_view(out)
        duplicates.refill(tasks_for(self.entries), self._indptr, *arrays)

    def slots(self) -> Array:
        """Return the canonical position of each entry."""
        is_first = self._order >= 0
        slots = np.empty(self.entries, np.intp)
        slots[np.where(is_first, self._order, ~self._order)] = is_first.cumsum() - 1
        return slots


def canonical_csr(matrix: Entries) -> Entries:
    """Return canonical CSR: the argument if it is that already, and else new arrays."""
    pattern, values = matrix
    if pattern.is_compressed and pattern.is_canonical:
        return matrix
    if values.ndim > 1:
        assembly = Assembly(pattern.triplets())
        sums = np.zeros((assembly.pattern.nnz, *values.shape[1:]), values.dtype)
        np.add.at(sums, assembly.slots(), values)
        return Entries(assembly.pattern, sums)
    if pattern.is_transposed and pattern.transposed().is_compressed:
        result = transposed_rows(matrix.transposed())
        if result.pattern.is_canonical:
            return result
        rows = SortedRows(*result.pattern.arrays, result.values)
    else:
        rows = sort_entries(pattern, values)
    if rows.may_repeat and (indptr := distinct_indptr(rows))[-1] < pattern.nnz:
        rows = merged(rows, indptr)
    elif rows.payload is matrix.values:
        rows = rows._replace(cols=gathered(rows.cols), payload=gathered(values))
    return Entries(CsrPattern(rows.indptr, rows.cols, matrix.shape, True), rows.payload)


def with_index_dtypes(matrix: Entries, dtypes: tuple[DType, DType]) -> Entries:
    """Return CSR whose two index arrays have some dtypes, which must hold them."""
    pattern = matrix.pattern
    if pattern.index_dtypes == dtypes:
        return matrix
    indptr, cols = map(for_kernel, pattern.arrays, dtypes)
    return Entries(CsrPattern(indptr, cols, pattern.shape, pattern.is_canonical), matrix.values)


def alike(a: Entries, b: Entries) -> tuple[Entries, Entries]:
    """Return both as canonical CSR with the same index dtypes, which saves compiling each mix."""
    a, b = canonical_csr(a), canonical_csr(b)
    if a.pattern.index_dtypes == b.pattern.index_dtypes:
        return a, b
    dtypes = common_index_dtypes(a, b)
    return with_index_dtypes(a, dtypes), with_index_dtypes(b, dtypes)


def as_csr(matrix: Entries) -> Entries:
    """Return CSR as it is, and anything else as canonical CSR."""
    return matrix if matrix.pattern.is_compressed else canonical_csr(matrix)


def owned(result: Entries, source: Entries) -> Entries:
    """Return a result with a copy of its values, if they are still those of its source."""
    return result.with_values(gathered(result.values)) if result.values is source.values else result


def as_stored(matrix: Entries) -> Entries:
    """Return CSR or COO as it is. Write out a transposed view in the format of its base."""
    if not matrix.pattern.is_transposed:
        return matrix
    return canonical_csr(matrix) if matrix.transposed().pattern.is_compressed else matrix.triplets()


def is_hypersparse(rows: int, nnz: int) -> bool:
    """Return whether an `indptr` would be out of all proportion to the entries."""
    return rows > _HYPERSPARSE_ROWS * nnz + _FEW_ROWS


def without_empty_rows(matrix: Entries) -> tuple[Array, Entries]:
    """Return the rows that have entries, and the COO matrix of just those."""
    rows, cols = matrix.pattern.triplets().arrays
    used_rows, rows = np.unique(rows, return_inverse=True)
    packed = CooPattern(rows, cols, (used_rows.size, matrix.shape[1]))
    return used_rows, Entries(packed, matrix.values)


def with_rows_numbered(packed: Entries, rows: Array, height: int) -> Entries:
    """Undo `without_empty_rows`: return COO of some height, with packed row i as row `rows[i]`."""
    pattern, values = packed.triplets()
    shape = height, packed.shape[1]
    return Entries(CooPattern(rows[pattern.arrays[0]], pattern.arrays[1], shape), values)


def _as_triplets(matrix: Entries, to_csr: Callable[[Entries], Entries]) -> Entries:
    """Pass COO through a conversion to CSR, however many rows it has."""
    if not is_hypersparse(matrix.shape[0], matrix.nnz):
        return to_csr(matrix).triplets()
    used_rows, packed = without_empty_rows(matrix)
    return with_rows_numbered(to_csr(packed), used_rows, matrix.shape[0])


def canonical(matrix: Entries) -> Entries:
    """Return the canonical form, as CSR or COO like the argument; the argument, if it is that."""
    matrix = as_stored(matrix)
    if matrix.pattern.is_canonical:
        return matrix
    if matrix.pattern.is_compressed:
        return canonical_csr(matrix)
    return _as_triplets(matrix, canonical_csr)


def compact(matrix: Entries) -> Entries:
    """Return canonical CSR, unless that would be a new, huge `indptr` of empty rows: then COO."""
    rows = matrix.shape[0]
    is_tall = rows > _MAX_EMPTY_ROWS and is_hypersparse(rows, matrix.nnz)
    if is_tall and not matrix.pattern.is_compressed:
        return canonical(matrix.triplets())
    return canonical_csr(matrix)


def _sorted_csr(matrix: Entries) -> Entries:
    has_blocks = matrix.values.ndim > 1
    payload = np.arange(matrix.nnz) if has_blocks else matrix.values
    rows = sort_entries(matrix.pattern, payload)
    is_canonical = not rows.may_repeat or bool(distinct_indptr(rows)[-1] == matrix.nnz)
    pattern = CsrPattern(*rows[:2], matrix.shape, is_canonical)
    return Entries(pattern, matrix.values[rows.payload] if has_blocks else rows.payload)


def in_order(matrix: Entries) -> Entries:
    """Return CSR or COO sorted by row and column, with duplicates left in their order."""
    if matrix.pattern.is_canonical:
        return matrix
    if matrix.pattern.is_compressed:
        return _sorted_csr(matrix)
    return _as_triplets(matrix, _sorted_csr)


def without_duplicates(matrix: Entries) -> Entries:
    """Return the argument if no entry is repeated, and else the same format with them summed."""
    pattern = matrix.pattern
    if pattern.is_transposed:
        return without_duplicates(matrix.transposed()).transposed()
    if pattern.is_canonical or pattern.has_duplicates is False:
        return matrix
    stays_listed = not pattern.is_compressed and is_hypersparse(matrix.shape[0], pattern.nnz)
    result = canonical(matrix) if stays_listed else canonical_csr(matrix)
    pattern.has_duplicates = result.pattern.nnz < pattern.nnz
    if not pattern.has_duplicates:
        return matrix
    return result if pattern.is_compressed else result.triplets()


def ready_to_promote(matrix: Entries, dtype: DType) -> Entries:
    """Sum bool and integer duplicates first if they would add differently in `dtype`."""
    is_changed = matrix.dtype.kind in "biu" and matrix.dtype != dtype
    return without_duplicates(matrix) if is_changed else matrix
