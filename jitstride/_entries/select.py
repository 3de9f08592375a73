"""Rows, columns and elements of a matrix, in any order and with repeats. Duplicates stay."""

from typing import Any, TypeGuard

import numpy as np

from jitstride._dtypes import index_dtype, kernel_view, raw_items
from jitstride._entries import convert
from jitstride._entries.build import Target, common_index_dtypes, count_then_fill
from jitstride._entries.entries import Entries
from jitstride._entries.filter import run_filter
from jitstride._entries.pattern import CooPattern, CsrPattern
from jitstride._entries.values import apply
from jitstride._kernels import Array
from jitstride._kernels.sparse import filter as rules
from jitstride._kernels.sparse import take
from jitstride._kernels.sparse.spmv import CHUNK
from jitstride._memory.fresh import empty
from jitstride._passes import gathered
from jitstride._runtime.threads import tasks_for
from jitstride._strided.compute.picking import taken, true_positions

Picks = range | Array  # checked positions; an array is contiguous and of np.intp
_NONE_LISTED = np.empty(0, np.intp)
_LOOKUP_WORK = 8
_FEW_ENTRIES = 2048  # take less time than the calls that would save work on them
_SORT_WORK = 4  # comparisons of a linear search, in the time that it takes to sort an entry


def _stepping(picks: range) -> tuple[int, int]:
    """Return a start and a step that fit a word: the step of a single item can be any size."""
    return picks.start, picks.step if len(picks) > 1 else 1


def _is_run(picks: Picks) -> TypeGuard[range]:
    """Return whether these are one or more consecutive positions."""
    return type(picks) is range and picks.step == 1 and picks.start < picks.stop


def _row_slice(matrix: Entries, rows: range, copies: bool) -> Entries:
    """Return consecutive rows. Unless it `copies` them, their entries stay where they are."""
    pattern, values = matrix
    indptr, cols = pattern.arrays
    indptr = indptr[rows.start : rows.stop + 1]
    start, stop, shape = indptr.item(0), indptr.item(-1), (len(rows), pattern.shape[1])
    cols, values = cols[start:stop], values[start:stop]
    if copies:
        cols, values = gathered(cols), gathered(values)
    indptr = apply(np.subtract, indptr, start)
    return Entries(CsrPattern(indptr, cols, shape, pattern.is_canonical), values)


def _take_rows(matrix: Entries, rows: Picks) -> Entries:
    if _is_run(rows):
        return _row_slice(matrix, rows, copies=True)
    picks = (_NONE_LISTED, *_stepping(rows)) if isinstance(rows, range) else (rows,)
    shape, is_canonical = (len(rows), matrix.shape[1]), matrix.pattern.is_canonical
    target = Target(shape, matrix.dtype, common_index_dtypes(matrix), is_canonical)
    work = len(rows) * matrix.nnz // max(1, matrix.shape[0]) // 4
    source = take.PickedRows(matrix.raw_arrays(), *picks)
    most = matrix.nnz * (1 if isinstance(rows, range) else len(rows))
    return count_then_fill(take.take_rows, source, target, work, None, raw_items, most)


def _link(cols: Array, slots: int, links: Array) -> tuple[Array, bool]:
    tasks = tasks_for(cols.size + slots, per_thread=1)
    firsts, repeats = np.empty(slots, links.dtype), np.empty(tasks, bool)
    take.link_picks(tasks, cols, firsts, links, repeats)
    return firsts, True in repeats.tolist()


def _take_cols(matrix: Entries, cols: Picks) -> Entries:
    cols = cols if len(cols) else range(0)
    keeps_order = (
        cols.step > 0 if type(cols) is range else not np.count_nonzero(cols[1:] < cols[:-1])
    )
    shape, is_canonical = (matrix.shape[0], len(cols)), matrix.pattern.is_canonical and keeps_order
    target = Target(shape, matrix.dtype, common_index_dtypes(matrix), is_canonical)
    if isinstance(cols, range):
        start, step = _stepping(cols)
        if step == 1:
            return run_filter(matrix, rules.in_range, (start, start + len(cols)), target)
        if matrix.shape[1] + _FEW_ENTRIES > matrix.nnz:  # else a table is quicker than dividing
            return run_filter(matrix, rules.in_stepped_range, (start, step, len(cols)), target)
        cols = np.arange(len(cols)) * step + start

    keys, slots, link_dtype = _NONE_LISTED, matrix.shape[1], index_dtype(cols.size)
    if (
        slots > matrix.nnz + matrix.shape[0] + 8 * cols.size + _FEW_ENTRIES
    ):  # a table would dwarf the matrix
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


def select(matrix: Entries, rows: Picks, cols: Picks) -> Entries:
    """Return new CSR entries: those in the picked rows and the picked columns."""
    if matrix.values.ndim > 1:
        picked = select(matrix.with_values(np.arange(matrix.nnz)), rows, cols)
        return picked.with_values(matrix.values[picked.values])
    height, width = matrix.shape
    if isinstance(cols, range) and cols == range(width):
        return _take_rows(matrix, rows)
    if _is_run(rows):
        return _take_cols(matrix if len(rows) == height else _row_slice(matrix, rows, False), cols)
    if len(rows) * width <= len(cols) * height:  # the smaller intermediate result first
        return _take_cols(_take_rows(matrix, rows), cols)
    return _take_rows(_take_cols(matrix, cols), rows)


def _among(used: Array, picks: Array) -> tuple[Array, Array]:
    """Return which picks are in a sorted list, and their places in it."""
    places = np.searchsorted(used, picks)
    is_found = np.append(used, -1)[places] == picks
    return np.flatnonzero(is_found), places[is_found]


def narrowed(matrix: Entries, rows: Picks, cols: Picks) -> tuple[Entries, Picks, Picks]:
    """Cut COO down to a short run of picked rows or columns, so that only that need be sorted."""
    picks = [rows, cols]
    for axis, run in enumerate(picks):
        if _is_run(run) and 2 * len(run) <= matrix.shape[axis]:
            indices, shape = [*matrix.pattern.arrays], [*matrix.shape]
            if len(run) == 1:
                is_kept = apply(np.equal, indices[axis], run.start)
            else:
                is_kept = apply(np.greater_equal, indices[axis], run.start)
                apply(np.logical_and, is_kept, apply(np.less, indices[axis], run.stop), out=is_kept)
            positions = true_positions(is_kept)
            indices = [taken(own, positions) for own in indices]
            if positions.size:  # else the start might not fit the dtype
                apply(np.subtract, indices[axis], run.start, out=indices[axis])
            shape[axis], picks[axis] = len(run), range(len(run))
            pattern = CooPattern(indices[0], indices[1], (shape[0], shape[1]))
            matrix = Entries(pattern, taken(matrix.values, positions))
    return matrix, picks[0], picks[1]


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


def _has_long_rows(pattern: Any) -> bool:
    return not pattern.is_canonical and pattern.nnz > CHUNK and pattern.hub_chunks().size > 0


def elements(matrix: Entries, rows: Array, cols: Array) -> Array:
    """Return the element at each pair of a row and a column, with duplicates summed."""
    if not matrix.pattern.is_compressed and convert.is_hypersparse(matrix.shape[0], matrix.nnz):
        used, packed = convert.without_empty_rows(matrix)
        result, (found, places) = np.zeros(rows.size, matrix.dtype), _among(used, rows)
        result[found] = elements(convert.canonical_csr(packed), places, cols[found])
        return result
    is_sort_repaid = rows.size > _SORT_WORK * matrix.shape[0] or matrix.values.ndim > 1
    if is_sort_repaid or not matrix.pattern.is_compressed or _has_long_rows(matrix.pattern):
        matrix = convert.canonical_csr(matrix)
    if matrix.values.ndim > 1:
        numbers = elements(matrix.with_values(np.arange(1, matrix.nnz + 1)), rows, cols)
        blocks = np.zeros((rows.size, *matrix.values.shape[1:]), matrix.dtype)
        blocks[numbers > 0] = matrix.values[numbers[numbers > 0] - 1]
        return blocks
    result, tasks = empty(rows.size, matrix.dtype), tasks_for(_LOOKUP_WORK * rows.size)
    take.take_elements(
        tasks, matrix.arrays(), matrix.pattern.is_canonical, rows, cols, kernel_view(result)
    )
    return result


def _total(items: Array) -> Array:
    total = np.zeros(items.shape[1:], items.dtype)
    for at in range(len(items)):
        total += items[at, ...]
    return total


_quiet_total = np.errstate(all="ignore")(_total)


def element(matrix: Entries, row: int, col: int) -> Array:
    """Return one element of CSR or COO entries, with its duplicates summed in their order."""
    (major, cols), values = matrix.pattern.arrays, matrix.values
    if matrix.pattern.is_compressed:
        start, stop = major.item(row), major.item(row + 1)
        found = values[start:stop][cols[start:stop] == col]
    else:
        positions = true_positions(apply(np.equal, major, row))
        found = values[positions[cols[positions] == col]]
    return (_quiet_total if len(found) > 1 else _total)(found)
