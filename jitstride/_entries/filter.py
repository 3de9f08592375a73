"""Keeping some entries, by their place or by their value."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._dtypes import INT32, INT64, DType, index_dtype, kernel_view, ordered_view, raw_items
from jitstride._entries import convert
from jitstride._entries.build import Target, common_index_dtypes, count_then_fill
from jitstride._entries.dense import holds_nonzero
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CooPattern
from jitstride._entries.scatter import span_starts
from jitstride._entries.values import apply
from jitstride._kernels import Array
from jitstride._kernels.sparse import filter as rules
from jitstride._kernels.sparse.filter import Rule, filter_kernel
from jitstride._kernels.sparse.segments import number_segments
from jitstride._memory.fresh import empty
from jitstride._passes import converted
from jitstride._passes.choice import SLOW_FROM_ITEMS
from jitstride._passes.forms import form_of
from jitstride._runtime.threads import tasks_for
from jitstride._strided.compute.extremes import plan_truth
from jitstride._strided.compute.picking import taken, true_positions

Comparison = Callable[[Any, Any], Any]
_BOOL, _limits = np.dtype(bool), functools.cache(np.iinfo)


def run_filter(
    matrix: Entries, rule: Rule, settings: Any, target: Target, tested: Array | None = None
) -> Entries:
    """Return the entries that a rule of `_kernels/sparse/filter.py` keeps, as CSR.

    For COO input the result's rows mean nothing, but its columns and values are in order.
    """
    pattern, (major, cols) = matrix.pattern, matrix.pattern.arrays
    indptr = major if pattern.is_compressed else span_starts(pattern.nnz)
    if target.shape[0] != indptr.size - 1:
        target = Target((indptr.size - 1, target.shape[1]), *target[1:])
    view = raw_items if target.dtype == matrix.values.dtype else kernel_view
    tested = cols if tested is None else ordered_view(tested)
    source = rules.Source(indptr, major, cols, tested, view(matrix.values), settings)
    builder = filter_kernel(rule, pattern.is_compressed)
    return count_then_fill(builder, source, target, pattern.nnz, indptr, view, pattern.nnz)


def keep(matrix: Entries, rule: Rule, settings: Any, tested: Array | None = None) -> Entries:
    """Return the entries that a rule accepts, in the same shape, format and order."""
    pattern, values = matrix
    if pattern.is_transposed:
        return keep(matrix.transposed(), rule, settings, tested).transposed()
    if values.ndim > 1:
        kept = keep(matrix.with_values(np.arange(matrix.nnz)), rule, settings, tested)
        return kept.with_values(values[kept.values])
    target = Target(matrix.shape, values.dtype, common_index_dtypes(matrix), pattern.is_canonical)
    kept = run_filter(matrix, rule, settings, target, tested)
    if pattern.is_compressed:
        return kept
    rows = pattern.arrays[0]
    kept_rows = run_filter(
        matrix.with_values(rows), rule, settings, target._replace(dtype=rows.dtype), tested
    )
    return Entries(CooPattern(kept_rows.values, kept.pattern.arrays[1], matrix.shape), kept.values)


def keep_nonzero(matrix: Entries, tested: Array) -> Entries:
    """Return the entries for which `tested` holds anything but zeros."""
    tested = tested if tested.ndim == 1 else holds_nonzero(tested, 1)
    return keep(matrix, rules.compares(operator.ne), _threshold(tested.dtype, 0), tested)


def holds_zero(items: Array) -> bool:
    """Return whether some value, or some whole block of them, is zero."""
    if items.ndim > 1:
        return not holds_nonzero(items, 1).all()
    if items.size < SLOW_FROM_ITEMS:
        return int(np.count_nonzero(items)) < items.size
    return not plan_truth(form_of(items), (0,), True).run(items)


def without_zeros(matrix: Entries) -> Entries:
    """Return the entries that are not zero once duplicates have been summed."""
    matrix = convert.without_duplicates(matrix)
    return keep_nonzero(matrix, matrix.values) if holds_zero(matrix.values) else matrix


def nonzero_places(matrix: Entries) -> tuple[Array, Array]:
    """Return new arrays of the rows and columns of the elements other than 0, in C order."""
    is_compressible = not convert.is_hypersparse(matrix.shape[0], matrix.nnz)
    needs_sorting = is_compressible and not matrix.pattern.is_canonical
    pattern = without_zeros(
        (convert.canonical_csr if needs_sorting else convert.canonical)(matrix)
    ).pattern
    major, cols = pattern.arrays
    dtype = index_dtype(max(matrix.shape), max(cols.dtype, INT32))
    if not pattern.is_compressed:
        return converted(major, dtype), converted(cols, dtype)
    number_segments(tasks_for(cols.size + major.size), major, rows := empty(cols.size, dtype))
    return rows, converted(cols, dtype)


def _threshold(dtype: DType, number: Any) -> Any:
    """Return a number that a kernel compares with such values as NumPy compares `number`."""
    if dtype.kind in "biu" and isinstance(number, int | np.integer | np.bool_):
        kind: Any = np.uint8 if dtype.kind == "b" else dtype.type
        limits, number = _limits(kind), int(number)
        beyond = math.inf if number > 0 else -math.inf
        return kind(number) if limits.min <= number <= limits.max else beyond
    if dtype.char == "d" and type(number) in (int, float):
        return float(number)
    with np.errstate(over="ignore"):
        number = np.result_type(dtype, number).type(number)  # a Python float rounds to float32
    return (complex if number.dtype.kind == "c" else float)(number)


def where_true(matrix: Entries, comparison: Comparison, number: Any) -> Entries:
    """Return True at each value for which a comparison holds. It must not hold for 0."""
    matrix = convert.canonical_csr(matrix)
    target = Target(matrix.shape, _BOOL, common_index_dtypes(matrix))
    threshold = _threshold(matrix.dtype, number)
    return run_filter(matrix, rules.compares(comparison), threshold, target, matrix.values)


def band(matrix: Entries, lowest: float, highest: float) -> Entries:
    """Return the diagonals from `lowest` to `highest`."""
    height, width = matrix.shape
    limits = int(max(-height, min(width, lowest))), int(max(-height, min(width, highest)))
    return keep(matrix, rules.in_band, limits)


def diagonal_positions(matrix: Entries, shift: int) -> tuple[Array, Array]:
    """Return where one diagonal's entries are stored, in order, and how far along it each lies."""
    if matrix.pattern.is_transposed:
        return diagonal_positions(matrix.transposed(), -shift)
    shift, (_, cols) = max(-matrix.shape[0], min(matrix.shape[1], shift)), matrix.pattern.arrays
    if not matrix.pattern.is_compressed:
        on_it = apply(np.equal, apply(np.subtract, cols, matrix.pattern.arrays[0]), shift)
        positions = true_positions(on_it)
        return positions, taken(cols, positions) - np.int64(max(0, shift))
    target = Target((matrix.shape[0], matrix.nnz), cols.dtype, (INT64, INT64))
    found = run_filter(matrix.with_values(cols), rules.locate_diagonal, shift, target)
    return found.pattern.arrays[1], found.values - np.int64(max(0, shift))
