"""Reading and writing one diagonal."""

from typing import Any

import numpy as np

from jitstride._dtypes import index_dtype, kernel_view, raw_items
from jitstride._entries import values
from jitstride._entries.convert import without_duplicates
from jitstride._entries.entries import Entries
from jitstride._entries.filter import diagonal_positions
from jitstride._entries.pattern import CooPattern
from jitstride._kernels import Array
from jitstride._kernels.sparse.segments import count_up
from jitstride._kernels.sparse.take import put_at, sum_diagonal
from jitstride._memory.fresh import empty
from jitstride._passes import gathered
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for


def diagonal_length(shape: tuple[int, int], shift: int) -> int:
    """Return the number of elements on a diagonal; a positive shift is above the main one."""
    return max(0, min(shape[0] + min(0, shift), shape[1] - max(0, shift)))


def diagonal_of(matrix: Entries, shift: int) -> Array:
    """Return a diagonal, with duplicates summed in their order."""
    if matrix.pattern.is_transposed:
        return diagonal_of(matrix.transposed(), -shift)
    length = diagonal_length(matrix.shape, shift)
    require_memory(length * matrix.dtype.itemsize, f"a diagonal of {length} elements")
    result = np.zeros(length, matrix.dtype)
    if length and matrix.pattern.is_compressed:
        corner = max(0, -shift), max(0, shift)
        sum_diagonal(tasks_for(matrix.nnz + length), matrix.arrays(), *corner, kernel_view(result))
    elif length:
        positions, places = diagonal_positions(matrix, shift)
        with np.errstate(all="ignore"):
            np.add.at(result, places, matrix.values[positions])
    return result


def trace(matrix: Entries, shift: int) -> Any:
    """Return the sum of a diagonal, in NumPy's dtype, however long the diagonal is."""
    if diagonal_length(matrix.shape, shift) <= matrix.nnz:
        return diagonal_of(matrix, shift).sum()
    matrix = without_duplicates(matrix)
    return matrix.values[diagonal_positions(matrix, shift)[0]].sum()


def stored_zeros(like: Entries, shift: int) -> Entries:
    """Return a whole diagonal of zeros as COO, in another matrix's shape and dtypes."""
    length = diagonal_length(like.shape, shift)
    count = length + abs(shift)
    places = empty(length, index_dtype(count, like.pattern.arrays[1].dtype))
    count_up(tasks_for(length // 4), places)
    rows, cols = (values.apply(np.add, places, max(0, start)) for start in (-shift, shift))
    return Entries(CooPattern(rows, cols, like.shape), np.zeros(length, like.dtype))


def try_set_diagonal(matrix: Entries, new: Array, shift: int) -> bool:
    """Write a diagonal if all of it is stored, and say so. Of duplicates, the others become 0."""
    positions, places = diagonal_positions(matrix, shift)
    if places.size < new.size:
        return False
    if not matrix.pattern.is_canonical and not (places[1:] > places[:-1]).all():
        stored, firsts = np.unique(places, return_index=True)
        if stored.size < new.size:
            return False
        matrix.values[positions], positions = 0, positions[firsts]
    put_at(tasks_for(4 * new.size), positions, raw_items(gathered(new)), raw_items(matrix.values))
    return True
