"""Reading and writing one diagonal."""

from typing import Any

import numpy as np

from jitstride._dtypes import index_dtype, kernel_view, raw_items
from jitstride._entries.convert import without_duplicates
from jitstride._entries.entries import Entries
from jitstride._entries.filter import diagonal_positions
from jitstride._entries.pattern import CooPattern
from jitstride._kernels import Array
from jitstride._kernels.sparse.segments import count_up
from jitstride._kernels.sparse.take import put_at, sum_diagonal
from jitstride._memory.fresh import empty
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for
from jitstride._strided.compute.picking import taken, true_positions
from jitstride._strided.joining import concatenated


def diagonal_length(shape: tuple[int, int], shift: int) -> int:
    """Return the number of elements on a diagonal; a positive shift is above the main one."""
    rows, cols = shape
    return max(0, min(rows, cols - shift) if shift >= 0 else min(rows + shift, cols))


def diagonal_of(matrix: Entries, shift: int) -> Array:
    """Return a diagonal, with duplicates summed in their order."""
    if (pattern := matrix.pattern).is_transposed:
        return diagonal_of(matrix.transposed(), -shift)
    length, dtype = diagonal_length(pattern.shape, shift), matrix.values.dtype
    if length and pattern.is_compressed:
        result, corner = np.empty(length, dtype), (0, shift) if shift >= 0 else (-shift, 0)
        tasks = tasks_for(
            length * (3 if pattern.is_canonical else 1 + pattern.nnz // pattern.shape[0])
        )
        sum_diagonal(tasks, matrix.arrays(), pattern.is_canonical, *corner, kernel_view(result))
        return result
    require_memory(length * dtype.itemsize, f"a diagonal of {length} elements")
    result = np.zeros(length, dtype)
    if length:
        positions, places = diagonal_positions(matrix, shift)
        with np.errstate(all="ignore"):
            np.add.at(result, places, matrix.values[positions])
    return result


def trace(matrix: Entries, shift: int) -> Any:
    """Return the sum of a diagonal, in NumPy's dtype, however long the diagonal is."""
    pattern = matrix.pattern
    if pattern.is_compressed or diagonal_length(pattern.shape, shift) <= pattern.nnz:
        return np.add.reduce(diagonal_of(matrix, shift))
    matrix = without_duplicates(matrix)
    return matrix.values[diagonal_positions(matrix, shift)[0]].sum()


def stored_zeros(like: Entries, shift: int) -> Entries:
    """Return a whole diagonal of zeros as COO, in another matrix's shape and dtypes."""
    length = diagonal_length(like.shape, shift)
    dtype = index_dtype(length + abs(shift), like.pattern.arrays[1].dtype)
    rows, cols = (count_up(empty(length, dtype), max(0, start)) for start in (-shift, shift))
    return Entries(CooPattern(rows, cols, like.shape), np.zeros(length, like.dtype))


def with_missing_zeros(matrix: Entries, shift: int) -> Entries:
    """Return COO with a zero appended for each element of a diagonal that it does not store."""
    (pattern, zeros), places = stored_zeros(matrix, shift), diagonal_positions(matrix, shift)[1]
    is_missing = np.ones(zeros.size, bool)
    is_missing[places] = False
    missing = true_positions(is_missing)
    rows, cols, items = (
        concatenated((own, taken(added, missing)), 0)
        for own, added in zip(matrix.raw_arrays(), (*pattern.arrays, raw_items(zeros)), strict=True)
    )
    return Entries(CooPattern(rows, cols, matrix.shape), items.view(matrix.dtype))


def try_set_diagonal(matrix: Entries, new: Array, shift: int) -> bool:
    """Write a diagonal if all of it is stored, and say so. Of duplicates, the others become 0.

    `new` is contiguous, and apart from the values.
    """
    positions, places = diagonal_positions(matrix, shift)
    if places.size < new.size:
        return False
    if not matrix.pattern.is_canonical:
        firsts = np.full(new.size, -1)
        firsts[places[::-1]] = positions[::-1]
        if np.count_nonzero(firsts < 0):
            return False
        matrix.values[positions], positions = 0, firsts
    put_at(tasks_for(4 * new.size), positions, raw_items(new), raw_items(matrix.values))
    return True
