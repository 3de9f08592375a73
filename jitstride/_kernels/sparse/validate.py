"""One pass over index arrays, which finds what is needed to check them and to plan products.

The entries are cut into *spans* of SPAN. The report has a row for each: its least and greatest
column (LOW, HIGH) and row (ROW_LOW, ROW_HIGH), and how its entries are out of order (DISORDER).
Each task fills a range of those rows.
"""

from jitstride._kernels import Array
from jitstride._kernels.simd.scalars import get, put
from jitstride._kernels.split import even_share
from jitstride._runtime.jit import kernel

SPAN = 2048  # entries: few enough for a stack buffer, and to be skipped precisely
LOW, HIGH, DISORDER, ROW_LOW, ROW_HIGH, REPORT_WIDTH = range(6)
# The bits of DISORDER. Each says that some entry, compared with the one before it: comes earlier in
# row-major order; is at the same place; has a lower column; has the same column but no higher row.
DESCENTS, REPEATS, COL_DESCENTS, DESCENTS_IN_COL = 1, 2, 4, 8


@kernel
def survey_triplets(task: int, tasks: int, rows: Array, cols: Array, report: Array) -> None:
    """Report each span's least and greatest indices, and how its entries are out of order."""
    first, stop = even_share(task, tasks, report.shape[0])
    for span in range(first, stop):
        start = span * SPAN
        row_low = row_high = get(rows, start)
        low = high = get(cols, start)
        descends = repeats = col_descends = descends_in_col = False
        for k in range(max(start, 1), min(start + SPAN, rows.size)):
            row, col = get(rows, k), get(cols, k)
            row_low, row_high = min(row_low, row), max(row_high, row)
            low, high = min(low, col), max(high, col)
            row_falls, same_row = row < get(rows, k - 1), row == get(rows, k - 1)
            col_falls, same_col = col < get(cols, k - 1), col == get(cols, k - 1)
            descends |= row_falls | (same_row & col_falls)
            col_descends |= col_falls
            descends_in_col |= same_col & (row_falls | same_row)
            repeats |= same_row & same_col
        at = span * REPORT_WIDTH
        put(report, at + LOW, low)
        put(report, at + HIGH, high)
        by_col = col_descends * COL_DESCENTS | descends_in_col * DESCENTS_IN_COL
        put(report, at + DISORDER, descends * DESCENTS | repeats * REPEATS | by_col)
        put(report, at + ROW_LOW, row_low)
        put(report, at + ROW_HIGH, row_high)


@kernel
def survey_compressed(
    task: int, tasks: int, indptr: Array, cols: Array, report: Array, findings: Array
) -> None:
    """Report each span's least and greatest column, trusting nothing in `indptr`.

    `findings` is (tasks, 2). Summed over the tasks, it gives the number of places where `indptr`
    falls, and the number of entries whose column does not exceed the one before it in the same row.
    """
    not_rising = falls = 0
    first, stop = even_share(task, tasks, report.shape[0])
    for span in range(first, stop):
        start = span * SPAN
        low = high = get(cols, start)
        for k in range(max(start, 1), min(start + SPAN, cols.size)):
            low, high = min(low, get(cols, k)), max(high, get(cols, k))
            not_rising += get(cols, k) <= get(cols, k - 1)
        put(report, span * REPORT_WIDTH + LOW, low)
        put(report, span * REPORT_WIDTH + HIGH, high)
    first, stop = even_share(task, tasks, indptr.size - 1)
    for row in range(first, stop):
        start, end = get(indptr, row), get(indptr, row + 1)
        falls += end < start
        if (start > 0) & (start < end) & (start < cols.size):
            not_rising -= get(cols, start) <= get(cols, start - 1)
    put(findings, 2 * task, falls)
    put(findings, 2 * task + 1, not_rising)
