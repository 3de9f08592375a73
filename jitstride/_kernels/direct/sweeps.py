"""The triangular solves with one plane of the factors, for a vector or for a block.

The forward sweep goes from the leaves to the roots, and each front hands the sums for its border to
its parent. The backward sweep goes the other way, with the plane's transpose. A task takes a
bundle.

A vector uses SIMD along the rows of a sliver. A block is C-ordered, and its width is a multiple of
8. A front copies its rows into slivers that lie across the columns, so the factorisation's
microkernel serves, and the factors are read once.
"""

import functools
from typing import Any, NamedTuple

from jitstride._kernels import Array
from jitstride._kernels.direct.layout import (
    PANEL,
    SLIVER,
    TILE,
    Bundles,
    Tree,
    held,
    pivots_of,
    sliver_at,
    slivers,
)
from jitstride._kernels.direct.pivots import swap
from jitstride._kernels.direct.tiles import divide_by_triangle, slivers_at_once, subtract_product
from jitstride._kernels.simd.memory import prefetch
from jitstride._kernels.simd.pointers import Pointer, at, pointers
from jitstride._kernels.simd.scalars import (
    free,
    get,
    heap_array,
    madd,
    offset,
    put,
    stack_array,
    zero,
)
from jitstride._kernels.simd.vectors import vadd, vget, vmadd, vput, vsum, vzero
from jitstride._runtime.jit import inline, kernel

_AHEAD = 384  # items of the factor
_ROWS_AHEAD = 32


class Sweep(NamedTuple):
    """The operands of one sweep. `outer` is the input of a forward one, and a backward one's
    output."""

    plane: Pointer
    swaps: Pointer  # the interchanges, if this plane has any; else empty
    perm: Pointer  # the row of `outer` at each position
    scales: Pointer  # multiply the rows of `outer`; may be empty
    outer: Pointer
    inner: Pointer  # by position: the result of a forward sweep, which a backward one overwrites
    width: int
    sums: Pointer  # the shared memory for what fronts hand to their parents
    sums_at: Pointer
    stack_size: int
    most_rows: int
    size: int


@inline
def _fetch_row(sweep: Sweep, position: int, is_scaled: bool) -> None:
    """The stream of factors has pushed the caller's vector out of the cache."""
    row = offset(sweep.perm, max(0, min(position, sweep.size - 1)))
    prefetch(sweep.outer, row * sweep.width)
    if is_scaled:
        prefetch(sweep.scales, row)


@inline
def _dot_sliver(sliver: Pointer, x: Pointer, depth: int) -> Any:
    even = odd = vzero(x, SLIVER)
    j = 0
    while j + 2 <= depth:
        prefetch(sliver, j * SLIVER + _AHEAD)
        prefetch(sliver, j * SLIVER + _AHEAD + SLIVER)
        even = vmadd(even, get(x, j), vget(sliver, j * SLIVER, SLIVER))
        odd = vmadd(odd, get(x, j + 1), vget(sliver, j * SLIVER + SLIVER, SLIVER))
        j += 2
    if j < depth:
        even = vmadd(even, get(x, j), vget(sliver, j * SLIVER, SLIVER))
    return vadd(even, odd)


@inline
def _forward_vector(
    plane: Pointer, k: int, height: int, x: Pointer, _stride: int, _width: int
) -> None:
    zeros, own = 0, stack_array(SLIVER, x)  # the unrolled loops keep that in registers
    while zeros < k and get(x, zeros) == 0:
        zeros += 1
    if zeros == k:  # as for most fronts, if the right side is sparse
        return
    for i in range(height):
        sliver, top = at(plane, sliver_at(i, k)), i * SLIVER
        vput(x, top, vmadd(vget(x, top, SLIVER), -1.0, _dot_sliver(sliver, x, min(top, k))))
        if top >= k:
            continue
        tile = at(sliver, top * SLIVER)
        for j in range(SLIVER):
            put(own, j, get(x, top + j))
        for j in range(SLIVER):
            if top + j >= k:
                break
            prefetch(tile, j * SLIVER + _AHEAD)
            item = get(own, j) * get(tile, j * SLIVER + j)
            put(x, top + j, item)
            for row in range(SLIVER):
                if row > j:
                    put(own, row, madd(get(own, row), -item, get(tile, j * SLIVER + row)))


@inline
def _backward_vector(
    plane: Pointer, k: int, height: int, x: Pointer, _stride: int, _width: int
) -> None:
    sums = at(x, height * SLIVER)  # a vector for each column, whose lanes are added up at the end
    solved = stack_array(SLIVER, x)
    for j in range(k):
        vput(sums, j * SLIVER, vzero(x, SLIVER))
    for i in range(height - 1, -1, -1):
        sliver, top = at(plane, sliver_at(i, k)), i * SLIVER
        if top < k:
            for j in range(SLIVER):
                put(solved, j, zero(x))
            for j in range(SLIVER - 1, -1, -1):
                if top + j < k:
                    column = at(sliver, (top + j) * SLIVER)
                    prefetch(column, -_AHEAD)
                    item = get(x, top + j) - vsum(vget(sums, (top + j) * SLIVER, SLIVER))
                    for row in range(SLIVER - 1, -1, -1):
                        if row > j:
                            item = madd(item, -get(column, row), get(solved, row))
                    put(solved, j, item * get(column, j))
                    put(x, top + j, get(solved, j))
        own, place = vget(x, top, SLIVER), min(top, k) * SLIVER
        while place:
            place -= SLIVER
            prefetch(sliver, place - _AHEAD)
            vput(sums, place, vmadd(vget(sums, place, SLIVER), own, vget(sliver, place, SLIVER)))


@inline
def _across(x: Pointer, stride: int, first: int, row: int) -> Any:
    start = at(x, first * stride + row * SLIVER)
    return start, at(start, stride), at(start, 2 * stride)


@inline
def _forward_block(
    plane: Pointer, k: int, height: int, x: Pointer, stride: int, width: int
) -> None:
    count, step = width // SLIVER, slivers_at_once(x)
    for i in range(height):
        sliver, top, first = at(plane, sliver_at(i, k)), i * SLIVER, 0
        while top and first < count:
            extents = min(step, count - first), min(top, k), SLIVER + 0, SLIVER + 0
            subtract_product(
                _across(x, stride, first, top),
                _across(x, stride, first, 0),
                sliver,
                extents,
                1.0,
                False,
                0,
            )
            first += step
        for own in range(count if top < k else 0):
            divide_by_triangle(
                at(x, own * stride + i * TILE), at(sliver, i * TILE), min(SLIVER, k - top), 1.0
            )


@inline
def _backward_block(
    plane: Pointer, k: int, height: int, x: Pointer, stride: int, width: int
) -> None:
    count, step = width // SLIVER, slivers_at_once(x)
    for i in range(height - 1, -1, -1):
        sliver, top = at(plane, sliver_at(i, k)), i * SLIVER
        columns = min(SLIVER, k - top)
        for j in range(columns - 1, -1, -1):
            column = at(sliver, (top + j) * SLIVER)
            prefetch(column, -_AHEAD)
            for own in range(count):
                rows = at(x, own * stride + i * TILE)
                total, row = vget(rows, j * SLIVER, SLIVER), columns - 1
                while row > j:
                    total, row = (
                        vmadd(total, -get(column, row), vget(rows, row * SLIVER, SLIVER)),
                        row - 1,
                    )
                vput(rows, j * SLIVER, vmadd(vzero(x, SLIVER), get(column, j), total))
        for tile in range(slivers(min(top, k)) - 1, -1, -1):
            first, left = 0, min(SLIVER, k - tile * SLIVER)
            for line in range(SLIVER):
                prefetch(sliver, tile * TILE + line * SLIVER - _AHEAD)
            while first < count:
                c, extents = (
                    _across(x, stride, first, tile * SLIVER),
                    (min(step, count - first), SLIVER + 0, left, SLIVER + 0),
                )
                subtract_product(
                    c,
                    _across(x, stride, first, top),
                    at(sliver, tile * TILE),
                    extents,
                    1.0,
                    False,
                    1,
                )
                first += step


@functools.cache
def sweep_kernel(is_forward: bool, is_block: bool) -> kernel:
    """Return the kernel that does one sweep for the chosen bundles."""
    lanes = SLIVER if is_block else 1  # of a row of a front's workspace
    solve = ((_backward_vector, _backward_block), (_forward_vector, _forward_block))[is_forward][
        is_block
    ]

    @inline
    def move(
        target: Pointer,
        target_step: int,
        source: Pointer,
        source_step: int,
        width: int,
        scale: float,
        adds: bool,
    ) -> None:
        """Copy or add a scaled row. The steps lead to the next 8 columns."""
        if not is_block:
            put(
                target,
                0,
                get(source, 0) * scale + get(target, 0) if adds else get(source, 0) * scale,
            )
            return
        for i in range(width // SLIVER):
            old = vget(target, i * target_step, SLIVER) if adds else vzero(target, SLIVER)
            vput(target, i * target_step, vmadd(old, scale, vget(source, i * source_step, SLIVER)))

    @inline
    def interchange(x: Pointer, stride: int, width: int, swaps: Pointer, k: int) -> None:
        for turn in range(k):
            row = turn if is_forward else k - 1 - turn
            other = row - row % PANEL + offset(swaps, row)
            for col in range(width if other != row else 0):
                start = (col >> 3) * stride + (col & 7)
                swap(x, start + row * lanes, start + other * lanes)

    @inline
    def take_in(
        tree: Tree,
        sweep: Sweep,
        front: int,
        x: Pointer,
        stride: int,
        width: int,
        stack: Pointer,
        is_scaled: bool,
    ) -> None:
        first, k = offset(tree.first, front), pivots_of(tree, front)
        for i in range(k):
            if is_forward:
                _fetch_row(sweep, first + i + _ROWS_AHEAD, is_scaled)
            row = offset(sweep.perm, first + i) if is_forward else first + i
            scale = get(sweep.scales, row) if is_forward and is_scaled else 1.0
            source = at(sweep.outer if is_forward else sweep.inner, row * width)
            move(at(x, i * lanes), stride, source, SLIVER, width, scale, False)
        rows, border = at(tree.rows, get(tree.rows_at, front)), at(x, SLIVER * slivers(k) * lanes)
        for i in range(0 if is_forward else offset(tree.border, front)):
            move(
                at(border, i * lanes),
                stride,
                at(sweep.inner, offset(rows, i) * width),
                SLIVER,
                width,
                1.0,
                False,
            )
        child = offset(tree.child, front) if is_forward else -1
        while child >= 0:
            sums, places = (
                held(offset(sweep.sums_at, child), width, sweep.sums, stack),
                at(tree.places, get(tree.rows_at, child)),
            )
            for i in range(offset(tree.border, child)):
                move(
                    at(x, offset(places, i) * lanes),
                    stride,
                    at(sums, i * width),
                    SLIVER,
                    width,
                    1.0,
                    True,
                )
            child = offset(tree.sibling, child)

    @inline
    def give_out(
        tree: Tree,
        sweep: Sweep,
        front: int,
        x: Pointer,
        stride: int,
        width: int,
        stack: Pointer,
        is_scaled: bool,
    ) -> None:
        first, k = offset(tree.first, front), pivots_of(tree, front)
        for i in range(k):
            move(
                at(sweep.inner, (first + i) * width),
                SLIVER,
                at(x, i * lanes),
                stride,
                width,
                1.0,
                False,
            )
        for i in range(0 if is_forward else k):
            _fetch_row(sweep, first + i - 2 * _ROWS_AHEAD, is_scaled)
            row = offset(sweep.perm, first + i)
            scale = get(sweep.scales, row) if is_scaled else 1.0
            move(
                at(sweep.outer, row * width), SLIVER, at(x, i * lanes), stride, width, scale, False
            )
        if is_forward:
            sums, border = (
                held(offset(sweep.sums_at, front), width, sweep.sums, stack),
                at(x, SLIVER * slivers(k) * lanes),
            )
            for i in range(offset(tree.border, front)):
                move(at(sums, i * width), SLIVER, at(border, i * lanes), stride, width, 1.0, False)

    @kernel
    def sweep_bundles(
        task: int, tasks: int, fronts: Tree, given: Sweep, bundles: Bundles, chosen: Array
    ) -> None:
        tree, sweep, width = pointers(fronts), pointers(given), given.width if is_block else 1
        room = given.most_rows * (width if is_block else SLIVER + 1) + SLIVER
        memory = heap_array(room + is_forward * given.stack_size * width, given.plane)
        x, stack, is_scaled = at(memory, 0), at(memory, room), given.scales.size > 0
        for number in range(task, chosen.size, tasks):
            start, stop = (
                offset(bundles.starts, get(chosen, number)),
                offset(bundles.starts, get(chosen, number) + 1),
            )
            for i in range(stop - start):
                front = offset(bundles.fronts, start + i if is_forward else stop - 1 - i)
                k, swaps = pivots_of(tree, front), at(sweep.swaps, get(tree.first, front))
                height = slivers(k) + slivers(offset(tree.border, front))
                stride = height * TILE
                for place in range(height * width + (not is_block)):
                    vput(x, place * SLIVER, vzero(x, SLIVER))
                take_in(tree, sweep, front, x, stride, width, stack, is_scaled)
                if is_forward and given.swaps.size:
                    interchange(x, stride, width, swaps, k)
                solve(at(sweep.plane, get(tree.factor_at, front)), k, height, x, stride, width)
                if not is_forward and given.swaps.size:
                    interchange(x, stride, width, swaps, k)
                give_out(tree, sweep, front, x, stride, width, stack, is_scaled)
        free(memory)

    return sweep_bundles
