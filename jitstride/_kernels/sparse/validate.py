"""One pass over index arrays, which finds what is needed to check them and to plan products.

The entries are cut into *spans* of SPAN. Each task takes a range of spans, and writes the least and
the greatest index of each to a row of `bounds`. What the tasks count is summed in `findings`.
"""

from jitstride._kernels import Array, Pair
from jitstride._kernels.simd.scalars import get, lowest_bit, put
from jitstride._kernels.split import ROWS_IN_A_MASK, even_share, nonempty_rows, tally
from jitstride._runtime.jit import inline, kernel

SPAN = 2048  # entries: few enough for a stack buffer, and to be skipped precisely
_ALL_ROWS = 2**ROWS_IN_A_MASK - 1


@inline
def _note_bounds(bounds: Array, span: int, low: int, high: int, extent: int) -> bool:
    """Return whether some index is out of range."""
    put(bounds, 2 * span, low)
    put(bounds, 2 * span + 1, high)
    return (low < 0) | (high >= extent)


@kernel
def survey_triplets(
    task: int, tasks: int, indices: Pair, shape: tuple[int, int], bounds: Pair, findings: Array
) -> None:
    """Survey the rows and the columns of COO.

    The six findings count the spans with a row out of range, and those with such a column; and the
    entries that, compared with the one before: come earlier in row-major order; are at the same
    place; have a lower column; have the same column but no higher row.
    """
    (rows, cols), (row_bounds, col_bounds) = indices, bounds
    bad_row = bad_col = descends = repeats = col_descends = descends_in_col = 0
    first, stop = even_share(task, tasks, len(row_bounds))
    for span in range(first, stop):
        start = span * SPAN
        row_low = row_high = get(rows, start)
        low = high = get(cols, start)
        for k in range(max(start, 1), min(start + SPAN, rows.size)):
            row, col = get(rows, k), get(cols, k)
            row_low, row_high = min(row_low, row), max(row_high, row)
            low, high = min(low, col), max(high, col)
            row_falls, same_row = row < get(rows, k - 1), row == get(rows, k - 1)
            col_falls, same_col = col < get(cols, k - 1), col == get(cols, k - 1)
            descends += row_falls | (same_row & col_falls)
            col_descends += col_falls
            descends_in_col += same_col & (row_falls | same_row)
            repeats += same_row & same_col
        bad_row += _note_bounds(row_bounds, span, row_low, row_high, shape[0])
        bad_col += _note_bounds(col_bounds, span, low, high, shape[1])
    for at, found in enumerate(
        (bad_row, bad_col, descends, repeats, col_descends, descends_in_col)
    ):
        tally(findings, at, found)


@inline
def _all_start_inside(indptr: Array, top: int, entries: int) -> bool:
    """Return whether a mask's rows follow one another, after the first entry and up to the last."""
    falls = 0
    for row in range(top, top + ROWS_IN_A_MASK):
        falls += get(indptr, row + 1) < get(indptr, row)
    return (falls == 0) & (get(indptr, top) > 0) & (get(indptr, top + ROWS_IN_A_MASK) <= entries)


@kernel
def survey_compressed(
    task: int, tasks: int, indptr: Array, cols: Array, width: int, bounds: Array, findings: Array
) -> None:
    """Survey the columns of CSR, trusting nothing in `indptr`.

    The three findings count the places where `indptr` falls, the spans with a column out of range,
    and the entries whose column does not exceed the one before it in the same row.
    """
    not_rising = falls = outside = 0
    first, stop = even_share(task, tasks, len(bounds))
    for span in range(first, stop):
        start = span * SPAN
        low = high = get(cols, start)
        for k in range(max(start, 1), min(start + SPAN, cols.size)):
            low, high = min(low, get(cols, k)), max(high, get(cols, k))
            not_rising += get(cols, k) <= get(cols, k - 1)
        outside += _note_bounds(bounds, span, low, high, width)
    first, stop = even_share(task, tasks, indptr.size - 1)
    for top in range(first, stop, ROWS_IN_A_MASK):
        rows = nonempty_rows(indptr, top, stop)
        if rows == _ALL_ROWS and _all_start_inside(indptr, top, cols.size):
            for row in range(top, top + ROWS_IN_A_MASK):
                not_rising -= get(cols, get(indptr, row)) <= get(cols, get(indptr, row) - 1)
            continue
        while rows:
            row, rows = top + lowest_bit(rows), rows & rows - 1
            start = get(indptr, row)
            falls += get(indptr, row + 1) < start
            if (start > 0) & (start < cols.size):
                not_rising -= get(cols, start) <= get(cols, start - 1)
    for at, count in enumerate((falls, outside, not_rising)):
        tally(findings, at, count)
