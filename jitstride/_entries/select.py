"""Rows, columns and elements of a matrix, in any order and with repeats. Duplicates stay."""

import numpy as np

from jitstride._dtypes import index_dtype, raw_items
from jitstride._entries import convert
from jitstride._entries.build import Target, common_index_dtypes, count_then_fill
from jitstride._entries.entries import Entries
from jitstride._entries.filter import run_filter
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array
from jitstride._kernels.sparse import filter as rules
from jitstride._kernels.sparse import take
from jitstride._memory.fresh import empty
from jitstride._runtime.threads import tasks_for

Picks = range | Array  # checked positions; an array is contiguous and of np.intp
_NONE_LISTED = np.empty(0, np.intp)
_LOOKUP_WORK = 8


def _stepping(picks: range) -> tuple[int, int]:
    """Return a start and a step that fit a word: the step of a single item can be any size."""
    return picks.start, picks.step if len(picks) > 1 else 1


def _take_rows(matrix: Entries, rows: Picks) -> Entries:
    picks = (_NONE_LISTED, *_stepping(rows)) if isinstance(rows, range) else (rows,)
    shape, is_canonical = (len(rows), matrix.shape[1]), matrix.pattern.is_canonical
    target = Target(shape, matrix.dtype, common_index_dtypes(matrix), is_canonical)
    work = len(rows) * matrix.nnz // max(1, matrix.shape[0]) // 4
    source = take.PickedRows(matrix.raw_arrays(), *picks)
    return count_then_fill(take.take_rows, source, target, work, view=raw_items)


def _link(cols: Array, slots: int, links: Array) -> tuple[Array, bool]:
    tasks = tasks_for(cols.size + slots, per_thread=1)
    firsts, repeats = np.empty(slots, links.dtype), np.empty(tasks, bool)
    take.link_picks(tasks, cols, firsts, links, repeats)
    return firsts, bool(repeats.any())


def _take_cols(matrix: Entries, cols: Picks) -> Entries:
    cols = cols if len(cols) else range(0)
    keeps_order = cols.step > 0 if isinstance(cols, range) else not (cols[1:] < cols[:-1]).any()
    shape, is_canonical = (matrix.shape[0], len(cols)), matrix.pattern.is_canonical and keeps_order
    target = Target(shape, matrix.dtype, common_index_dtypes(matrix), is_canonical)
    if isinstance(cols, range):
        start, step = _stepping(cols)
        if step == 1:
            return run_filter(matrix, rules.in_range, (start, start + len(cols)), target)
        if matrix.shape[1] > matrix.nnz:  # else a table is quicker than dividing
            return run_filter(matrix, rules.in_stepped_range, (start, step, len(cols)), target)
        cols = np.arange(len(cols)) * step + start

    keys, slots, link_dtype = _NONE_LISTED, matrix.shape[1], index_dtype(cols.size)
    if slots > matrix.nnz + matrix.shape[0] + 8 * cols.size:  # a table would dwarf the matrix
        keys, cols = np.unique(cols, return_inverse=True)
        slots = keys.size
    else:
        table, has_repeats = _link(cols, slots, np.empty(0, link_dtype))
        if not has_repeats:
            return run_filter(matrix, rules.in_table, table, target)
    links = np.zeros(2 + 2 * cols.size, link_dtype)
    source = take.PickedColumns(matrix.raw_arrays(), keys, _link(cols, slots, links)[0], links)
    indptr = matrix.pattern.arrays[0]
    return count_then_fill(take.take_linked_cols, source, target, matrix.nnz, indptr, raw_items)


def _row_slice(matrix: Entries, rows: range) -> Entries:
    """Return consecutive rows without copying their entries."""
    indptr, cols = matrix.pattern.arrays
    indptr = indptr[rows.start : rows.stop + 1]
    own, shape = slice(indptr[0], indptr[-1]), (len(rows), matrix.shape[1])
    pattern = CsrPattern(indptr - indptr[0], cols[own], shape, matrix.pattern.is_canonical)
    return Entries(pattern, matrix.values[own])


def select(matrix: Entries, rows: Picks, cols: Picks) -> Entries:
    """Return new CSR entries: those in the picked rows and the picked columns."""
    if matrix.values.ndim > 1:
        picked = select(matrix.with_values(np.arange(matrix.nnz)), rows, cols)
        return picked.with_values(matrix.values[picked.values])
    height, width = matrix.shape
    if isinstance(cols, range) and cols == range(width):
        return _take_rows(matrix, rows)
    if isinstance(rows, range) and rows.step == 1 and len(rows):
        return _take_cols(matrix if len(rows) == height else _row_slice(matrix, rows), cols)
    if len(rows) * width <= len(cols) * height:  # the smaller intermediate result first
        return _take_cols(_take_rows(matrix, rows), cols)
    return _take_rows(_take_cols(matrix, cols), rows)


def _among(used: Array, picks: Array) -> tuple[Array, Array]:
    """Return which picks are in a sorted list, and their places in it."""
    places = np.searchsorted(used, picks)
    is_found = np.append(used, -1)[places] == picks
    return np.flatnonzero(is_found), places[is_found]


def select_triplets(matrix: Entries, rows: Picks, cols: Picks) -> Entries:
    """Select from COO, into COO, in time and memory that do not depend on its empty rows."""
    used, packed = convert.without_empty_rows(matrix)
    if isinstance(rows, range):
        start, step = _stepping(rows)
        new_rows, rest = np.divmod(used.astype(np.int64) - start, step)
        places = np.flatnonzero((rest == 0) & (new_rows >= 0) & (new_rows < len(rows)))
        new_rows = new_rows[places]
    else:
        new_rows, places = _among(used, rows)
    taken = select(convert.canonical_csr(packed), places, cols)
    return convert.with_rows_numbered(taken, new_rows, len(rows))


def elements(matrix: Entries, rows: Array, cols: Array) -> Array:
    """Return the element at each pair of a row and a column, with duplicates summed."""
    if not matrix.pattern.is_compressed and convert.is_hypersparse(matrix.shape[0], matrix.nnz):
        used, packed = convert.without_empty_rows(matrix)
        result, (found, places) = np.zeros(rows.size, matrix.dtype), _among(used, rows)
        result[found] = elements(convert.canonical_csr(packed), places, cols[found])
        return result
    matrix = convert.canonical_csr(matrix)
    if matrix.values.ndim > 1:
        numbers = elements(matrix.with_values(np.arange(1, matrix.nnz + 1)), rows, cols)
        blocks = np.zeros((rows.size, *matrix.values.shape[1:]), matrix.dtype)
        blocks[numbers > 0] = matrix.values[numbers[numbers > 0] - 1]
        return blocks
    result, tasks = empty(rows.size, matrix.dtype), tasks_for(_LOOKUP_WORK * rows.size)
    take.take_elements(tasks, matrix.raw_arrays(), rows, cols, raw_items(result))
    return result


def element(matrix: Entries, row: int, col: int) -> Array:
    """Return one element of CSR or COO entries, with its duplicates summed in their order."""
    (major, cols), values = matrix.pattern.arrays, matrix.values
    if matrix.pattern.is_compressed:
        own = slice(*major[row : row + 2])
        found = values[own][cols[own] == col]
    else:
        indices = common_index_dtypes(matrix)
        rows, found = (
            run_filter(m, rules.in_range, (col, col + 1), Target((0, 1), m.dtype, indices)).values
            for m in (matrix.with_values(major), matrix)
        )
        found = found[rows == row]
    total = np.zeros(values.shape[1:], values.dtype)
    with np.errstate(all="ignore"):
        for value in found:
            total += value
    return total
