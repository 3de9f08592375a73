"""The numeric multifrontal factorisation: Duff and Reid, ACM Trans. Math. Softw. 9 (1983) 302-325.

A front takes these *steps*, of which all but the diagonal ones can be cut into ranges of slivers:

    0               sum the matrix and the children's updates into the pivots' columns
    1 + 3 p         subtract the earlier columns from panel p
    2 + 3 p         factorise its diagonal block
    3 + 3 p         divide the rows below by that block
    1 + 3 panels    form the update, and add the rest of the children's

A task takes either all steps of a bundle of fronts, or a piece of one step of a large front. Each
number is summed in the same order either way, so the factors do not depend on the thread count.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.direct.assembly import RUN_WORDS, extend_add, start_front
from jitstride._kernels.direct.layout import (
    PANEL,
    SLIVER,
    Bundles,
    Tree,
    held,
    pivots_of,
    slivers,
    update_size,
)
from jitstride._kernels.direct.pivots import (
    DOUBTFUL,
    FAILED,
    REPLACED,
    ZEROS,
    cholesky_block,
    lu_block,
    swap_earlier_columns,
    swap_later_rows,
)
from jitstride._kernels.direct.products import Planes, divide_rows, subtract_columns
from jitstride._kernels.direct.rows import Sources
from jitstride._kernels.simd.memory import address_of
from jitstride._kernels.simd.pointers import Pointer, at, pointers
from jitstride._kernels.simd.scalars import free, get, heap_array, offset
from jitstride._kernels.split import tally
from jitstride._runtime import atomics
from jitstride._runtime.jit import inline, kernel

ALL_STEPS = 2**31
_BLOCK_ITEMS = PANEL * (PANEL + 1)
_GRAIN = 3  # slivers, as many as the microkernel takes at once


class Job(NamedTuple):
    """One factorisation. The arrays for U are those for L, if there is one plane."""

    tree: Tree
    sources: Sources
    planes: int
    imaginary_sign: float  # -1 for `L L^H`, and else 1
    by_col: Pointer  # for entry (i, j) of the pattern, A[j, i]; or, with the sign -1, its conjugate
    by_row: Pointer  # A[i, j]
    lower: Pointer
    upper: Pointer
    pivots: Pointer  # by position; for one plane, this starts as the diagonal of A
    swaps: Pointer  # by position: the row of its panel that it was exchanged with
    updates: Pointer  # the shared memory for them
    update_at: Pointer
    stack_size: int
    most_rows: int  # in a front


class Stage(NamedTuple):
    """What one launch does. Task t takes piece number `first_piece + t // bundles` of one
    bundle."""

    first_step: int
    stop_step: int
    first_piece: int
    pieces: int


class _Room(NamedTuple):
    """A task's workspace."""

    stack: Pointer
    block: Pointer
    runs: Pointer


@inline
def _piece(number: int, pieces: int, top: int, bottom: int, is_triangle: bool) -> tuple[int, int]:
    """Return one of the ranges that share some slivers, or the lower triangle on them, evenly."""
    if pieces == 1:
        return top, bottom
    grains, low, high = (
        (bottom - top + _GRAIN - 1) // _GRAIN,
        number / pieces,
        (number + 1) / pieces,
    )
    if is_triangle:
        low, high = math.sqrt(low), math.sqrt(high)
    return top + _GRAIN * int(low * grains), min(bottom, top + _GRAIN * int(high * grains))


@inline
def _update_of(job: Job, front: int, room: _Room) -> tuple[Pointer, Pointer, int]:
    lower = held(offset(job.update_at, front), job.planes, job.updates, room.stack)
    return (
        lower,
        at(lower, (job.planes - 1) * update_size(offset(job.tree.border, front))),
        job.planes,
    )


@inline
def _add_children(job: Job, front: int, rows: Any, targets: Any, height: int, room: _Room) -> None:
    tree, child = job.tree, offset(job.tree.child, front)
    while child >= 0:
        border, joining = offset(tree.border, child), offset(tree.joining, child)
        columns, places = (
            (joining, border) if height else (0, joining),
            at(tree.places, get(tree.rows_at, child)),
        )
        if columns[0] < columns[1]:
            sources = _update_of(job, child, room)
            extend_add(
                targets,
                pivots_of(tree, front),
                height,
                rows,
                sources,
                places,
                border,
                columns,
                room.runs,
            )
        child = offset(tree.sibling, child)


@inline
def _factorise_block(
    job: Job, front: int, planes: Planes, tiles: Any, room: _Room, findings: Array
) -> None:
    first = offset(job.tree.first, front)
    if job.planes == 1:
        outcome = cholesky_block(planes, tiles, at(job.pivots, first))
    else:
        is_last = (tiles[1] == slivers(planes.k)) & (get(job.tree.border, front) == 0)
        outcome = lu_block(
            planes, tiles, at(job.pivots, first), at(job.swaps, first), room.block, is_last
        )
    if outcome.failed:
        atomics.store(address_of(findings) + 8 * FAILED, first + outcome.failed)
    tally(findings, REPLACED, outcome.replaced)
    tally(findings, ZEROS, outcome.zeros)
    tally(findings, DOUBTFUL, outcome.doubtful)


@inline
def _take_step(
    job: Job, front: int, step: int, piece: int, pieces: int, room: _Room, findings: Array
) -> None:
    tree, k, height = job.tree, pivots_of(job.tree, front), slivers(offset(job.tree.border, front))
    lower, upper = (
        at(job.lower, get(tree.factor_at, front)),
        at(job.upper, get(tree.factor_at, front)),
    )
    first, kind = (step - 1) // 3 * PANEL, (step - 1) % 3
    tiles, end, is_final = (
        (first // SLIVER, slivers(min(k, first + PANEL))),
        slivers(k) + height,
        first >= k,
    )
    top = 0 if not step else slivers(k) if is_final else tiles[0] if kind == 0 else tiles[1]
    if step and kind == 1:
        if not piece:
            _factorise_block(
                job, front, Planes(lower, upper, k, job.imaginary_sign), tiles, room, findings
            )
        return
    rows, update = _piece(piece, pieces, top, end, is_final), _update_of(job, front, room)
    if step and kind == 2 and job.planes == 2:
        swaps, stop = at(job.swaps, get(tree.first, front)), min(k, first + PANEL)
        swap_later_rows(upper, k, first, stop, swaps, rows)
        swap_earlier_columns(lower, k, first, 0 if piece else stop, swaps)
    for plane in range(job.planes if rows[0] < rows[1] else 0):
        planes = Planes(upper if plane else lower, lower if plane else upper, k, job.imaginary_sign)
        if not step:
            values = job.by_row if plane else job.by_col
            start_front(
                planes.own,
                k,
                rows,
                job.sources,
                offset(tree.first, front),
                values,
                job.imaginary_sign,
            )
        elif kind == 2:
            divide_rows(planes, rows, tiles)
        else:
            own_tiles, sources = (slivers(k), end) if is_final else tiles, (0, min(k, first))
            subtract_columns(
                planes, rows, own_tiles, sources, update[1] if plane else update[0], height
            )
    if rows[0] < rows[1] and (is_final or not step):
        targets = update if step else (lower, upper, job.planes)
        _add_children(job, front, rows, targets, height if step else 0, room)


@kernel
def factorise(
    task: int,
    tasks: int,
    given: Job,
    bundles: Bundles,
    chosen: Array,
    stage: Stage,
    findings: Array,
) -> None:
    """Take some steps of the chosen bundles. After a failure, the factors have no meaning."""
    job, bundle = pointers(given), offset(chosen, task % chosen.size)
    numbers = heap_array(_BLOCK_ITEMS + job.planes * job.stack_size, given.lower)
    runs = heap_array(RUN_WORDS * (job.most_rows + 1), np.intp)
    room, piece = (
        _Room(at(numbers, _BLOCK_ITEMS), at(numbers, 0), at(runs, 0)),
        stage.first_piece + task // chosen.size,
    )
    for i in range(offset(bundles.starts, bundle), offset(bundles.starts, bundle + 1)):
        front = offset(bundles.fronts, i)
        if atomics.load(address_of(findings) + 8 * FAILED):
            break
        panels = (pivots_of(job.tree, front) + PANEL - 1) // PANEL
        for step in range(stage.first_step, min(stage.stop_step, 2 + 3 * panels)):
            if step != 1:
                _take_step(job, front, step, piece, stage.pieces, room, findings)
    free(numbers)
    free(runs)
