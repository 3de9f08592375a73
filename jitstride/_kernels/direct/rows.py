"""The symbolic factorisation: the border of each front, and where all that it sums must go.

A border is the union of the children's borders and of the pivots' neighbours, less the pivots
themselves: Liu, SIAM Rev. 34 (1992) 82-109. Each task takes a bundle of fronts.
"""

from typing import NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.direct.layout import SLIVER, Bundles, Tree, slivers
from jitstride._kernels.simd.pointers import Pointer, pointers
from jitstride._kernels.simd.scalars import either, free, get, heap_array, offset, put
from jitstride._kernels.sparse.sort import KEY_PADDING, sort_row
from jitstride._runtime.jit import inline, kernel


class Sources(NamedTuple):
    """A symmetric pattern, and the way of its entries into the fronts."""

    indptr: Pointer
    cols: Pointer
    perm: Pointer  # the unknown at each position
    positions: Pointer  # of each unknown
    # For entry (i, j): the row of j in the front that has the pivot i, or -1 if j comes before i.
    front_rows: Pointer


@inline
def _include(row: int, end: int, found: Array, count: int, slots: Array) -> int:
    """List a row once, if it lies beyond the pivots. A slot is believed only if the list confirms
    it."""
    slot = offset(slots, row)
    slot = either((slot >= 0) & (slot < count), slot, count)
    put(found, count, row)
    slot = either(get(found, slot) == row, slot, count)
    if row >= end:
        put(slots, row, slot)
    return count + ((slot == count) & (row >= end))


@inline
def _collect(tree: Tree, sources: Sources, front: int, found: Array, slots: Array) -> int:
    end, child, count = offset(tree.first, front + 1), offset(tree.child, front), 0
    while child >= 0:
        start, joining = offset(tree.rows_at, child), 0
        for k in range(start, start + offset(tree.border, child)):
            joining += get(tree.rows, k) < end
            count = _include(offset(tree.rows, k), end, found, count, slots)
        put(tree.joining, child, joining)
        child = offset(tree.sibling, child)
    for pivot in range(offset(tree.first, front), end):
        unknown = offset(sources.perm, pivot)
        for k in range(offset(sources.indptr, unknown), offset(sources.indptr, unknown + 1)):
            row = offset(sources.positions, get(sources.cols, k))
            put(sources.front_rows, k, either(row >= pivot, row, -1))
            count = _include(max(row, pivot), end, found, count, slots)
    return count


@inline
def _translate(tree: Tree, sources: Sources, front: int, slots: Array) -> None:
    """Turn the positions of a front's entries, and of its children's borders, into its own rows."""
    first, end = offset(tree.first, front), offset(tree.first, front + 1)
    for pivot in range(first, end):
        put(slots, pivot, pivot - first)
    for i in range(offset(tree.border, front)):
        put(slots, get(tree.rows, get(tree.rows_at, front) + i), SLIVER * slivers(end - first) + i)
    child = offset(tree.child, front)
    while child >= 0:
        start = offset(tree.rows_at, child)
        for k in range(start, start + offset(tree.border, child)):
            put(tree.places, k, get(slots, get(tree.rows, k)))
        child = offset(tree.sibling, child)
    for pivot in range(first, end):
        unknown = offset(sources.perm, pivot)
        for k in range(offset(sources.indptr, unknown), offset(sources.indptr, unknown + 1)):
            row = offset(sources.front_rows, k)
            put(sources.front_rows, k, either(row >= 0, offset(slots, max(row, pivot)), -1))


@kernel
def find_borders(
    task: int, tasks: int, fronts: Tree, entries: Sources, bundles: Bundles, chosen: Array
) -> None:
    """Do the chosen bundles, whose children are done. `border` holds bounds, and gets the sizes."""
    tree, sources, size = pointers(fronts), pointers(entries), entries.perm.size
    found, slots = heap_array(size + KEY_PADDING + 1, np.int32), heap_array(size, np.int32)
    for number in range(task, chosen.size, tasks):
        bundle = offset(chosen, number)
        for i in range(offset(bundles.starts, bundle), offset(bundles.starts, bundle + 1)):
            front = offset(bundles.fronts, i)
            count = _collect(tree, sources, front, found, slots)
            if count > get(tree.border, front):
                raise SystemError("a front's border exceeds the ordering's bound")
            put(tree.border, front, count)
            sort_row(found, found, 0, count, fronts.rows, fronts.rows, offset(tree.rows_at, front))
            _translate(tree, sources, front, slots)
    free(found)
    free(slots)
