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
    sum_dtype,
)
from jitstride._entries import convert
from jitstride._entries.entries import Entries
from jitstride._entries.scatter import reduce_segments, span_starts
from jitstride._entries.values import with_dense
from jitstride._kernels import Array
from jitstride._kernels.sparse import reduce as maps
from jitstride._kernels.sparse.arg_extremes import locate_extremes
from jitstride._kernels.sparse.order import larger, smaller
from jitstride._kernels.sparse.softmax import softmax_rows
from jitstride._memory.fresh import LARGE_BYTES, empty
from jitstride._passes import converted
from jitstride._passes.choice import SLOW_FROM_ITEMS
from jitstride._passes.forms import form_of, planner
from jitstride._passes.vectors import vector_dot
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for
from jitstride._strided.compute.extremes import extreme, plan_located

_OVER_SPANS: dict[Any, np.ufunc] = {maps.add: np.add, larger: np.maximum, smaller: np.minimum}
_WIDEST = {
    kind: np.dtype(code)
    for kind, code in zip("biufc", ("i8", "i8", "u8", "f8", "c16"), strict=True)
}
_COUNTED_FLAGS = 2**20  # NumPy counts so many booleans before our workers could start
_NARROW_SPREAD = 1e-3  # of the mean, whose own rounding error then shows in the variance


def _double(dtype: DType) -> DType:
    return _WIDEST["c" if dtype.kind == "c" else "f"]


@planner
def _reducer(
    mapper: Callable[..., Any], combine: Callable[..., Any], start: Any, dtype: DType
) -> tuple[maps.ReducingKernels, Array, Array]:
    """Return the kernels, and the last two of their `Inputs` for a map without parameters."""
    first = np.array([start])
    kernels = maps.reducing_kernels(mapper, combine, first.dtype.kind in "iu")
    return kernels, np.zeros(1, _double(dtype)), first


def _reduce(
    matrix: Entries,
    axis: int | None,
    mapper: Callable[..., Any],
    start: Any,
    combine: Callable[..., Any] = maps.add,
    extra: Any = None,
) -> Array:
    """Map each line's stored values, and combine them in the dtype of `start`."""
    pattern, values = matrix
    kernels, no_extra, first = _reducer(mapper, combine, start, values.dtype)
    extra = no_extra if extra is None else np.asarray(extra, no_extra.dtype)
    inputs = maps.Inputs(ordered_view(values), extra, first)
    if axis is None:
        totals = reduce_segments(span_starts(pattern.nnz), kernels, inputs)
        if totals.size == 1:
            return totals
        with np.errstate(all="ignore"):
            return _OVER_SPANS[combine].reduce(totals, keepdims=True)
    if (lines := pattern.shape[1 - axis]) > LARGE_BYTES:
        require_memory(lines * first.itemsize, f"a result of {lines} items")
    if (scatter := pattern.lines(1 - axis)) is None:
        return reduce_segments(pattern.arrays[0], kernels, inputs)
    return scatter.reduce(kernels, inputs)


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
    wide = _WIDEST[dtype.kind]
    return _reduce(convert.ready_to_promote(matrix, wide), axis, maps.itself, wide.type(0))


_quietly_converted = np.errstate(all="ignore")(converted)


def _rounded(totals: Array, dtype: DType) -> Array:
    if totals.dtype == dtype:
        return totals
    return _quietly_converted(totals, dtype)


def sums(matrix: Entries, axis: int | None, dtype: DType | None = None) -> Array:
    """Return the sums in a dtype, by default NumPy's."""
    if dtype is None:
        dtype = sum_dtype(matrix.values.dtype)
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
    pattern, values = matrix
    is_never_full = pattern.nnz < _line_length(matrix, axis)
    if axis is None and is_never_full and values.dtype.kind != "c":
        ufunc = np.maximum if is_max else np.minimum
        if values.size < SLOW_FROM_ITEMS:
            return ufunc.reduce(values, initial=0, keepdims=True)
        return ufunc(extreme(values, (0,), not is_max), np.zeros(1, values.dtype))
    dtype: DType = (
        np.dtype(np.uint8) if values.dtype.kind == "b" else accumulator_dtype(values.dtype)
    )
    combine = larger if is_max else smaller
    if is_never_full or np.count_nonzero(absent := _absent(matrix, axis)) == absent.size:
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
    if axis is None and values.size and values.dtype.kind != "c":
        at = int(plan_located(form_of(values), None, not is_max, False).run(values)[0])
        if not (values[at] <= 0 if is_max else values[at] >= 0):  # it beats any absent entry
            indptr, cols = pattern.arrays
            row = int(indptr.searchsorted(indptr.dtype.type(at), "right")) - 1
            return np.array([row * width + cols.item(at)])
    places, rows, bests = (
        empty(height, np.intp),
        np.empty(tasks, int),
        np.empty(tasks, values.dtype),
    )
    arrays, leaders = (*pattern.arrays, ordered_view(values)), (rows, ordered_view(bests))
    locate_extremes(tasks, arrays, width, is_max, places, leaders)
    if axis is not None:
        return places
    if tasks > 1:
        rows, bests = rows[rows >= 0], bests[rows >= 0]
    row = rows.item(bests.argmax() if is_max else bests.argmin())
    return np.array([row * width + int(places[row])])


def nonzero_counts(matrix: Entries, axis: int | None) -> Array:
    """Return the numbers of elements other than 0."""
    return _reduce(convert.without_duplicates(matrix), axis, maps.is_nonzero, 0)


def nonzero_count(matrix: Entries) -> np.int64:
    """Return the number in the whole matrix."""
    pattern, values = matrix if matrix.pattern.is_canonical else convert.without_duplicates(matrix)
    if pattern.nnz < (_COUNTED_FLAGS if values.dtype.kind == "b" else SLOW_FROM_ITEMS):
        return np.int64(np.count_nonzero(values))
    count: np.int64 = nonzero_counts(Entries(pattern, values), None)[0]
    return count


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
    if order == 2 and axis is None and matrix.values.dtype.char in "fdFD":
        total = vector_dot(matrix.values, matrix.values).real
        if SAFE_SQUARES[0] < total < SAFE_SQUARES[1]:
            return np.array([math.sqrt(total)])
    if order == 2:
        squares, (least, most) = _reduce(matrix, axis, maps.square, 0.0), SAFE_SQUARES
        if not np.count_nonzero(((squares > 0) & (squares < least)) | (squares > most)):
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
