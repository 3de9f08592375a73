"""The transpose of a CSR matrix, as CSR."""

from jitstride._copy.fresh import new_array, touched
from jitstride._dtypes import index_dtype, raw_items
from jitstride._entries.build import Target, count_then_fill
from jitstride._entries.entries import Entries
from jitstride._kernels.sparse.by_column import place_cursors, visit_columns
from jitstride._runtime.threads import tasks_for


def transposed_rows(matrix: Entries) -> Entries:
    """Return rows whose columns ascend. Duplicates stay, side by side and in their order."""
    pattern, by_col = matrix.pattern, matrix.pattern.by_col
    like = (pattern.arrays[1].dtype,) * 2
    target = Target(matrix.shape[::-1], matrix.dtype, like, pattern.is_canonical)
    target.check_size(matrix.nnz)
    tasks = tasks_for(matrix.nnz, per_thread=1)
    groups = by_col.free_groups(tasks)
    owners = tasks // groups
    cursors = new_array((groups, matrix.shape[1]), index_dtype(matrix.nnz))
    frame = groups * owners, matrix.raw_arrays(), by_col.bounds, by_col.cuts(owners), cursors
    indptr, cols, values = target.arrays(0, 0)
    visit_columns(*frame, (indptr, cols, raw_items(values)))
    result = count_then_fill(place_cursors, cursors, target, cursors.size, view=raw_items)
    if groups > 1:
        touched(result.pattern.arrays[1])
        touched(result.values)
    visit_columns(*frame, result.raw_arrays())
    return result
