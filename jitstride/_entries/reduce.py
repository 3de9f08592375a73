"""Sums, means, variances, extremes and norms of a sparse matrix. An absent entry counts as a zero.

`axis` is the one that is reduced, or None for both. A *line* is a row or a column: the elements
that give one item of the result, which is always 1-D.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._dtypes import (
    SAFE_SQUARES,
    DType,
    accumulator_dtype,
    inexact_dtype,
    kernel_view,
    ordered_view,
    real_dtype,
)
from jitstride._entries import convert
from jitstride._entries.entries import Entries
from jitstride._entries.scatter import Segments, span_starts
from jitstride._entries.values import with_dense
from jitstride._kernels import Array
from jitstride._kernels.sparse import reduce as maps
from jitstride._kernels.sparse.arg_extremes import locate_extremes
from jitstride._kernels.sparse.order import larger, smaller
from jitstride._kernels.sparse.softmax import softmax_rows
from jitstride._memory.fresh import empty
from jitstride._passes import converted
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for

_OVER_SPANS: dict[Any, np.ufunc] = {maps.add: np.add, larger: np.maximum, smaller: np.minimum}
_NARROW_SPREAD = 1e-3  # of the mean, whose own rounding error then shows in the variance


def _double(dtype: DType) -> DType:
    return np.dtype(complex if dtype.kind == "c" else float)


def _reduce(
    matrix: Entries,
    axis: int | None,
    mapper: Callable[..., Any],
    start: Any,
    combine: Callable[..., Any] = maps.add,
    extra: Any = (0,),
) -> Array:
    """Map each line's stored values, and combine them in the dtype of `start`."""
    kernels, first = maps.reducing_kernels(mapper, combine), np.array([start])
    inputs = maps.Inputs(
        ordered_view(matrix.values), np.asarray(extra, _double(matrix.dtype)), first
    )
    if axis is None:
        totals = Segments(span_starts(matrix.nnz)).reduce(kernels, inputs)
        if totals.size == 1:
            return totals
        with np.errstate(all="ignore"):
            return _OVER_SPANS[combine].reduce(np.append(first, totals), keepdims=True)
    lines = matrix.shape[1 - axis]
    require_memory(lines * first.itemsize, f"a result of {lines} items")
    return matrix.pattern.lines(1 - axis).reduce(kernels, inputs)


def _line_length(matrix: Entries, axis: int | None) -> int:
    return math.prod(matrix.shape) if axis is None else matrix.shape[axis]


def _absent(matrix: Entries, axis: int | None) -> Array:
    """Return the number of absent entries in each line of a matrix without duplicates."""
    if axis is None:
        return np.array([float(_line_length(matrix, axis) - matrix.nnz)])
    # Any array of the right length will do for the values, and an index array needs no new kernel.
    counts = _reduce(matrix.with_values(matrix.pattern.arrays[1]), axis, maps.one, 0)
    return np.subtract(matrix.shape[axis], counts, out=counts)


def _wide_sums(matrix: Entries, axis: int | None, dtype: DType) -> Array:
    """Return the sums in 64 bits, so that long float32 ones do not drift."""
    wide = _double(dtype) if dtype.kind in "fc" else np.dtype("u8" if dtype.kind == "u" else "i8")
    return _reduce(convert.ready_to_promote(matrix, wide), axis, maps.itself, wide.type(0))


def _rounded(totals: Array, dtype: DType) -> Array:
    if totals.dtype == dtype:
        return totals
    with np.errstate(all="ignore"):
        return totals.astype(dtype)


def sums(matrix: Entries, axis: int | None, dtype: DType | None = None) -> Array:
    """Return the sums in a dtype, by default NumPy's."""
    if dtype is None:
        dtype = np.zeros(0, matrix.dtype).sum().dtype
    elif not np.can_cast(matrix.dtype, dtype, "same_kind"):
        matrix = convert.without_duplicates(matrix)
        matrix = matrix.with_values(converted(matrix.values, dtype))
    return _rounded(_wide_sums(matrix, axis, dtype), dtype)


def _wide_means(matrix: Entries, axis: int | None) -> Array:
    totals = _wide_sums(matrix, axis, _double(matrix.dtype))
    with np.errstate(all="ignore"):  # part by part, or an infinite one would spoil the other
        totals.view(float)[:] /= float(_line_length(matrix, axis))
    return totals


def means(matrix: Entries, axis: int | None, dtype: DType | None = None) -> Array:
    """Return the means; NaN for lines without elements."""
    return _rounded(
        _wide_means(matrix, axis), inexact_dtype(matrix.dtype) if dtype is None else dtype
    )


def _squares_about(matrix: Entries, axis: int | None, centres: Array, absent: Array) -> Array:
    squares = _reduce(matrix, axis, maps.squared_distance, 0.0, extra=centres)
    squares += (np.abs(centres) * np.sqrt(absent)) ** 2
    return squares


def _without_offsets(matrix: Entries, axis: int | None) -> Entries:
    """Subtract from each line its item nearest to 0, if floats would round some of the integers.

    That is 0 itself unless the line is full, so the pattern stays.
    """
    if _extreme_magnitudes(matrix, None, is_max=True)[0] < 2**53:
        return matrix
    least, greatest = (extremes(matrix, axis, is_max) for is_max in (False, True))
    offsets = np.maximum(least, np.minimum(greatest, 0))
    return with_dense(np.subtract, matrix, offsets[:, None] if axis == 1 else offsets)


def variances(matrix: Entries, axis: int | None, ddof: float, dtype: DType | None) -> Array:
    """Return the variances, from a second pass over the distances from the means."""
    matrix, length = convert.without_duplicates(matrix), float(_line_length(matrix, axis))
    if matrix.dtype.kind in "iu" and matrix.dtype.itemsize == 8 and matrix.nnz:
        matrix = _without_offsets(matrix, axis)
    centres, absent = _wide_means(matrix, axis), _absent(matrix, axis)
    with np.errstate(all="ignore"):
        squares = _squares_about(matrix, axis, centres, absent)
        spreads = np.sqrt(squares / length)
        if ((spreads < _NARROW_SPREAD * np.abs(centres)) | (spreads == math.inf)).any():
            gaps = _reduce(matrix, axis, maps.distance, centres.dtype.type(0), extra=centres)
            centres += (gaps - absent * centres) / length
            squares = _squares_about(matrix, axis, centres, absent)
        squares /= max(0.0, length - ddof)
    return _rounded(squares, real_dtype(matrix.dtype) if dtype is None else dtype)


def _refuse_empty(matrix: Entries, axis: int | None) -> None:
    if not _line_length(matrix, axis):
        raise ValueError(f"shape {matrix.shape} has no elements to take an extreme of")


def extremes(matrix: Entries, axis: int | None, is_max: bool) -> Array:
    """Return the maxima or the minima. NaN wins, as in NumPy."""
    _refuse_empty(matrix, axis)
    matrix = convert.without_duplicates(matrix)
    dtype: DType = (
        np.dtype(np.uint8) if matrix.dtype.kind == "b" else accumulator_dtype(matrix.dtype)
    )
    combine, absent = larger if is_max else smaller, _absent(matrix, axis)
    if absent.all():
        return _rounded(_reduce(matrix, axis, maps.itself, dtype.type(0), combine), matrix.dtype)
    start: Any = -math.inf if is_max else math.inf
    if dtype.kind in "iu":
        start = np.iinfo(dtype).min if is_max else np.iinfo(dtype).max
    start = dtype.type(complex(start, start) if dtype.kind == "c" else start)
    totals = _reduce(matrix, axis, maps.itself, start, combine)
    with np.errstate(all="ignore"):
        _OVER_SPANS[combine](totals, 0, out=totals, where=absent > 0)
    return _rounded(totals, matrix.dtype)


def extreme_places(matrix: Entries, axis: int | None, is_max: bool) -> Array:
    """Return where the first maximum or minimum lies: in each line, or in C order."""
    _refuse_empty(matrix, axis)
    pattern, values = convert.canonical_csr(matrix.transposed() if axis == 0 else matrix)
    (height, width), tasks = pattern.shape, tasks_for(pattern.nnz + pattern.shape[0])
    places, rows, bests = (
        empty(height, np.intp),
        np.empty(tasks, int),
        np.empty(tasks, values.dtype),
    )
    arrays, leaders = (*pattern.arrays, ordered_view(values)), (rows, ordered_view(bests))
    locate_extremes(tasks, arrays, width, is_max, places, leaders)
    if axis is not None:
        return places
    row = int(rows[rows >= 0][(np.argmax if is_max else np.argmin)(bests[rows >= 0])])
    return np.array([row * width + int(places[row])])


def nonzero_counts(matrix: Entries, axis: int | None) -> Array:
    """Return the numbers of elements other than 0."""
    return _reduce(convert.without_duplicates(matrix), axis, maps.is_nonzero, 0)


def empty_rows(matrix: Entries) -> Array:
    """Return whether each row holds nothing but zeros."""
    return nonzero_counts(matrix, 1) == 0


def _extreme_magnitudes(matrix: Entries, axis: int | None, is_max: bool) -> Array:
    start, combine = (0.0, larger) if is_max else (math.inf, smaller)
    return _reduce(matrix, axis, maps.magnitude, start, combine)


def _scaled_norms(matrix: Entries, axis: int | None, order: float) -> Array:
    """Divide by each line's dominant entry first, so that no power leaves the range of floats."""
    scales = _extreme_magnitudes(matrix, axis, order > 0)
    scales[(scales == 0) | ~np.isfinite(scales)] = 1
    powers = _reduce(matrix, axis, maps.scaled_power, 0.0, extra=np.append(scales, order))
    return scales * powers ** (1 / order)


def vector_norms(matrix: Entries, axis: int | None, order: float) -> Array:
    """Return each line's p-norm, in double precision."""
    matrix = convert.without_duplicates(matrix)
    if order == 0:
        return nonzero_counts(matrix, axis).astype(float)
    if order == 1:
        return _reduce(matrix, axis, maps.magnitude, 0.0)
    if order == 2:
        squares, (least, most) = _reduce(matrix, axis, maps.square, 0.0), SAFE_SQUARES
        if not (((squares > 0) & (squares < least)) | (squares > most)).any():
            return np.sqrt(squares)
    if order == -math.inf:
        _refuse_empty(matrix, axis)
    with np.errstate(all="ignore"):
        if math.isinf(order):
            norms = _extreme_magnitudes(matrix, axis, order > 0)
        else:
            norms = _scaled_norms(matrix, axis, order)
        return (
            np.minimum(norms, 0, out=norms, where=_absent(matrix, axis) > 0) if order < 0 else norms
        )


def softmax(matrix: Entries) -> Entries:
    """Return the softmax of each row's stored entries, as canonical CSR."""
    if matrix.dtype.kind == "c":
        raise TypeError(f"softmax needs real values, got {matrix.dtype}")
    matrix, dtype = convert.canonical_csr(matrix), inexact_dtype(matrix.dtype)
    out, tasks = np.empty(matrix.nnz, accumulator_dtype(dtype)), tasks_for(4 * matrix.nnz)
    softmax_rows(tasks, matrix.pattern.arrays[0], kernel_view(matrix.values), out)
    return matrix.with_values(_rounded(out, dtype))
