"""The routes for SciPy's matrices. Each takes the matrix, and then the arguments of its method."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._accelerate.operands import (
    SMALL,
    DeclinedError,
    as_seen,
    check_dtype,
    like,
    own_arrays,
    stored,
    unless_forced,
    unless_threaded,
)
from jitstride._accelerate.tally import note_product
from jitstride._arrays import for_kernel
from jitstride._entries import combine, convert, dense, reduce, select, spgemm
from jitstride._entries.entries import Entries
from jitstride._entries.filter import without_zeros
from jitstride._entries.product import multiply
from jitstride._entries.transposition import transposed_rows
from jitstride._kernels import Array
from jitstride._passes.vectors import vector_dot

_PAGE_BYTES = 4096
_THIN_ROW, _LONG_ROW = 4, 32  # entries
_LEAST_IF_THIN = 1_200_000  # checking such rows takes nearly as long as multiplying by them
_SAMPLE, _BAND = 1024, 4096  # consecutive entries, and the columns that they span
_LEAST_BY_COLUMN = 500_000  # COO is mostly sorted by row, which SciPy turns into CSC quickly


def times_dense(matrix: Any, other: Any) -> Array:
    """Multiply by a vector or a block."""
    if type(other) is not np.ndarray or other.ndim > 2 or other.dtype.char not in "?bBhHiIlLfdFD":
        raise DeclinedError("an unusual dense operand")
    if (matrix.shape[0] == 1 and matrix.format == "coo") or len(other) != matrix.shape[-1]:
        raise DeclinedError("an unusual shape")
    unless_threaded(other.ndim == 1 or other.shape[1] == 1 or matrix.format != "csr")
    is_thin = matrix.data.size < min(_THIN_ROW * max(matrix.shape), _LEAST_IF_THIN)
    unless_forced(is_thin and other.ndim == 1, SMALL)
    entries, dtype = as_seen(matrix), np.promote_types(matrix.dtype, other.dtype)
    result = np.empty((entries.shape[0], *other.shape[1:]), dtype)
    if result.size:
        x, y = for_kernel(other, dtype), result
        x, y = (x[:, 0], y[:, 0]) if x.shape[1:] == (1,) else (x, y)
        multiply(*entries, x, y, 1.0, 0.0)
    note_product()
    return result


def _alike(matrix: Any, other: Any) -> tuple[Any, Any]:
    if other.ndim != 2:
        raise DeclinedError("an unusual shape")
    check_dtype(matrix.dtype)  # before a conversion that SciPy would then repeat
    check_dtype(other.dtype)
    return matrix, type(matrix)(other)


def _is_thin(factor: Any) -> bool:
    """Return whether a factor has under two entries a line, as a scaling or a selection does."""
    return bool(factor.nnz < 2 * min(factor.shape))


def _is_scaling(matrix: Any) -> bool:
    is_plausible = matrix.format in ("csr", "csc", "dia") and matrix.shape == (matrix.nnz,) * 2
    return is_plausible and spgemm.is_diagonal(stored(matrix.tocsr()).pattern)


def times_sparse(matrix: Any, other: Any) -> Any:
    """Multiply two matrices, and drop the zeros."""
    last = other if matrix.format == "csr" else matrix  # whose stored lines are summed
    unless_forced(_is_thin(last) and not _is_scaling(last), "a selection, or the like")
    unless_threaded()
    sources = _alike(matrix, other)
    left, right = map(stored, sources[:: 1 if matrix.format == "csr" else -1])
    for own, factor in (left, right), (right, left):  # SciPy would scale such rows without sorting
        is_slow = not own.pattern.is_canonical and own.nnz > _LONG_ROW * own.shape[0]
        unless_forced(is_slow and _is_thin(factor), "unsorted indices")
    if left.shape[1] != right.shape[0] or not (product := spgemm.multiply(left, right)).nnz:
        raise DeclinedError("an unusual shape")
    return like(sources, without_zeros(product))


def _finite_product(a: Entries, b: Entries) -> Entries:
    if not all(np.isfinite(vector_dot(own.values, own.values)) for own in (a, b)):
        raise DeclinedError("NaN or huge values")  # SciPy multiplies those by absent entries too
    return combine.intersect(a, b)


COMBINERS: dict[str, Callable[[Entries, Entries], Entries]] = {
    "+": lambda a, b: combine.add(a, b, subtracts=False),
    "-": lambda a, b: combine.add(a, b, subtracts=True),
    "*": _finite_product,
}


def combined(matrix: Any, other: Any, sign: str | None) -> Any:
    """Add, subtract or multiply the elements, and drop the zeros."""
    if sign is None or matrix.shape != other.shape:
        raise DeclinedError("another operator")
    unless_threaded()
    unless_forced(not (a := stored(matrix)).pattern.is_canonical, "unsorted indices")
    sources = _alike(matrix, other)
    unless_forced(not (b := stored(sources[1])).pattern.is_canonical, "unsorted indices")
    return like(sources, without_zeros(COMBINERS[sign](a, b)))


def compressed(matrix: Any, is_by_column: bool) -> tuple[Array, Array, Array]:
    """Return the values, the indices and `indptr` of COO as canonical CSR or CSC."""
    unless_forced(is_by_column and matrix.nnz < _LEAST_BY_COLUMN, SMALL)
    rows, cols = (own[matrix.nnz // 2 :][:_SAMPLE] for own in (matrix.row, matrix.col))
    is_by_row = rows.size > 0 and bool((rows[1:] >= rows[:-1]).all())
    unless_threaded(is_by_row)
    unless_forced(is_by_column and is_by_row and np.ptp(cols) < _BAND, "a narrow band, in order")
    entries = stored(matrix).transposed() if is_by_column else stored(matrix)
    return own_arrays(convert.canonical_csr(entries), (matrix,), max(entries.shape[1], entries.nnz))


def other_format(matrix: Any, kind: Any) -> Any:
    """Turn CSR into a `kind` of CSC, or the reverse. Duplicates stay."""
    unless_threaded()
    entries = stored(matrix)
    result = kind(
        own_arrays(transposed_rows(entries), (matrix,), entries.shape[0]), shape=matrix.shape
    )
    result.has_sorted_indices = True
    return result


def sort_in_place(matrix: Any) -> None:
    """Sort each row or column, in the arrays that it has."""
    if matrix.has_sorted_indices:
        return
    if not (matrix.indices.flags.writeable and matrix.data.flags.writeable):
        raise DeclinedError("read-only arrays")
    values, indices, _ = own_arrays(convert.in_order(stored(matrix)), (matrix,))
    matrix.indices[: indices.size], matrix.data[: values.size] = indices, values
    matrix.has_sorted_indices = True


def sum_triplets(matrix: Any) -> None:
    """Sort COO, and sum its duplicates."""
    if not matrix.has_canonical_format:
        values, cols, rows = own_arrays(convert.canonical(stored(matrix)), (matrix,))
        matrix.coords = (
            rows.astype(matrix.row.dtype, copy=False),
            cols.astype(matrix.col.dtype, copy=False),
        )
        matrix.data, matrix.has_canonical_format = values, True


def _positions(index: Any, extent: int) -> Array:
    picks = np.ascontiguousarray(index).ravel()
    if not picks.size or picks.dtype.kind not in "iu" or picks.min() < 0 or picks.max() >= extent:
        raise DeclinedError("an unusual index")
    return for_kernel(picks, np.dtype(np.intp))


def pick_lines(matrix: Any, index: Any) -> Any:
    """Pick the rows of CSR, or the columns of CSC."""
    unless_threaded()
    # Checking all the indices would take longer than copying a few.
    unless_forced(2 * np.size(index) < matrix.indptr.size - 1, "few of its lines")
    entries = stored(matrix)
    picks = _positions(index, entries.shape[0])
    return like((matrix,), select.select(entries, picks, range(entries.shape[1])))


def pick_across(matrix: Any, index: Any) -> Any:
    """Pick the columns of CSR, or the rows of CSC."""
    entries = stored(matrix)
    picks = _positions(index, entries.shape[1])
    return like((matrix,), select.select(entries, range(entries.shape[0]), picks))


def line_sums(matrix: Any, ufunc: np.ufunc, data: Any = None) -> tuple[Array, Array]:
    """Return the rows of CSR, or the columns of CSC, that have entries; and their sums."""
    if ufunc is not np.add or data is not None:
        raise DeclinedError("another reduction")
    unless_threaded(matrix.data.size > _LONG_ROW * matrix.indptr.size)
    totals = reduce.sums(stored(matrix), 1)
    if not np.isfinite(vector_dot(totals, totals)):
        raise DeclinedError("NaN or huge values")  # of which NumPy may warn
    used = np.flatnonzero(matrix.indptr[1:] != matrix.indptr[:-1])
    return used, totals if used.size == totals.size else totals[used]


def to_array(matrix: Any, order: Any = None, out: Any = None) -> Array:
    """Write out all elements, in the order that the format prefers."""
    own_order = "F" if matrix.format == "csc" else "C"
    if out is not None or order not in (None, own_order, own_order.lower()):
        raise DeclinedError("an order or an output of its own")
    if matrix.data.size * _PAGE_BYTES < math.prod(matrix.shape) * matrix.dtype.itemsize:
        raise DeclinedError("pages that stay empty")
    unless_threaded()
    entries, result = stored(matrix), np.empty(matrix.shape, matrix.dtype, own_order)  # type: ignore[call-overload]
    dense.to_dense(entries, result.T if own_order == "F" else result)
    return result
