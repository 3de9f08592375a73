"""The transpose of a CSR matrix, as CSR."""

from jitstride._dtypes import index_dtype, raw_items
from jitstride._entries.build import Target, count_then_fill
from jitstride._entries.entries import Entries
from jitstride._kernels.sparse.by_column import count_columns, place_cursors, place_entries
from jitstride._memory.fresh import new_array, touched
from jitstride._runtime.threads import tasks_for

_GAP = 32  # items between the cursors of two groups, which must not share a cache line


def transposed_rows(matrix: Entries) -> Entries:
    """Return rows whose columns ascend. Duplicates stay, side by side and in their order."""
    pattern, values = matrix
    (height, width), nnz, cols, by_col = (
        pattern.shape,
        pattern.nnz,
        pattern.arrays[1],
        pattern.by_col,
    )
    target = Target((width, height), values.dtype, (cols.dtype, cols.dtype), pattern.is_canonical)
    target.check_size(nnz)
    tasks = tasks_for(nnz, 1)
    groups = by_col.free_groups(tasks)
    owners = tasks // groups
    cursors = new_array((groups, width + _GAP), index_dtype(nnz))
    shares = by_col.division(groups, owners), cursors
    count_columns(groups * owners, cols, *shares)
    result = count_then_fill(place_cursors, cursors, target, groups * width, None, raw_items, nnz)
    if groups > 1:
        touched(result.pattern.arrays[1])
        touched(result.values)
    place_entries(groups * owners, matrix.raw_arrays(), *shares, result.raw_arrays())
    return result
