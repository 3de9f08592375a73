"""Sum the matrix's entries and the children's updates into some slivers of one plane of a front.

The second is the extend-add operation. The rows of a child that fall in one sliver of its parent
form a *run*, which one load spreads over the lanes where the CPU can. Elsewhere each row is a run.
"""

from typing import Any

from jitstride._kernels.direct.layout import SLIVER, column_at, item_at, sliver_at, slivers
from jitstride._kernels.direct.rows import Sources
from jitstride._kernels.direct.tiles import has_expanding_loads, parts_of, vexpand
from jitstride._kernels.simd.pointers import Pointer, at
from jitstride._kernels.simd.scalars import either, get, offset, put
from jitstride._kernels.simd.vectors import vadd, vget, vput, vzero
from jitstride._runtime.jit import inline, subroutine

RUN_WORDS = 3  # its first row in the child, its place in a column of the parent, and its mask


@inline
def start_front(
    plane: Pointer,
    k: int,
    rows: Any,
    sources: Sources,
    first: int,
    values: Pointer,
    imaginary_sign: float,
) -> None:
    """Set a range of slivers to the matrix's entries, given those of each row or of each column."""
    (top, bottom), place = rows, sliver_at(rows[0], k)
    while place < sliver_at(bottom, k):
        vput(plane, place, vzero(plane, SLIVER))
        place += SLIVER
    for col in range(min(k, bottom * SLIVER)):
        unknown = offset(sources.perm, first + col)
        for entry in range(offset(sources.indptr, unknown), offset(sources.indptr, unknown + 1)):
            row = offset(sources.front_rows, entry)
            if (row >= top * SLIVER) & (row < bottom * SLIVER):
                value = get(values, entry)
                put(plane, item_at(row, col, k), value.conjugate() if imaginary_sign < 0 else value)


@inline
def _find_runs(
    places: Pointer, child_rows: Any, rows: Any, k: int, to_update: bool, runs: Pointer, parts: int
) -> int:
    """List the runs of a range of a child's rows that fall in a range of slivers, and count
    them."""
    count, previous, mask, start, stop = 0, -1, 0, 0, child_rows[0]
    for i in range(child_rows[0], child_rows[1]):
        place = offset(places, i)
        sliver, lane = place >> 3, place & 7
        if (sliver >= rows[0]) & (sliver < rows[1]):
            is_new = (sliver != previous) | (not has_expanding_loads())
            count, previous, start, stop = count + is_new, sliver, either(is_new, i, start), i + 1
            mask = either(is_new, 0, mask) | ((1 << parts) - 1) << parts * lane
            target = (sliver - slivers(k)) * SLIVER if to_update else sliver_at(sliver, k)
            put(runs, RUN_WORDS * count - 3, start)
            put(runs, RUN_WORDS * count - 2, target if has_expanding_loads() else target + lane)
            put(runs, RUN_WORDS * count - 1, mask)
    put(runs, RUN_WORDS * count, stop)
    return count


@subroutine
def extend_add(
    targets: Any,
    k: int,
    height: int,
    rows: Any,
    sources: Any,
    places: Pointer,
    border: int,
    columns: Any,
    runs: Pointer,
) -> None:
    """Add a range of `columns` of a child's update, to a range of slivers of its parent.

    `targets` and `sources` have a pointer for each of the two planes, and then the number of
    planes. `height` is the slivers of the parent's update if that is the target, and else 0.
    """
    count = _find_runs(
        places, (columns[0], border), rows, k, height > 0, runs, parts_of(targets[0])
    )
    stop, own_height, beyond = (
        min(columns[1], offset(runs, RUN_WORDS * count)),
        slivers(border),
        SLIVER * slivers(k),
    )
    for plane in range(targets[2] if count else 0):
        target, source, first = (
            targets[1] if plane else targets[0],
            sources[1] if plane else sources[0],
            0,
        )
        for col in range(columns[0], stop):
            first += offset(runs, RUN_WORDS * (first + 1)) <= col
            place = offset(places, col)
            to = column_at(place - beyond, height) if height else place * SLIVER
            start, run = column_at(col, own_height), at(runs, RUN_WORDS * first)
            for i in range(count - first):
                here, there = (
                    start + offset(run, RUN_WORDS * i),
                    to + offset(run, RUN_WORDS * i + 1),
                )
                if has_expanding_loads():
                    added = vexpand(source, here, offset(run, RUN_WORDS * i + 2))
                    vput(target, there, vadd(vget(target, there, SLIVER), added))
                else:
                    put(target, there, get(target, there) + get(source, here))
