"""The transpose of a CSR matrix, as CSR."""

from jitstride._dtypes import index_dtype, raw_items
from jitstride._entries.build import Target, count_then_fill
from jitstride._entries.entries import Entries
from jitstride._kernels.sparse.by_column import count_columns, place_cursors, place_entries
from jitstride._memory.fresh import new_array, touched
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
    shares = by_col.division(groups, owners), cursors
    count_columns(groups * owners, pattern.arrays[1], *shares)
    result = count_then_fill(place_cursors, cursors, target, cursors.size, view=raw_items)
    if groups > 1:
        touched(result.pattern.arrays[1])
        touched(result.values)
    place_entries(groups * owners, matrix.raw_arrays(), *shares, result.raw_arrays())
    return result
