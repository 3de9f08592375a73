"""The factorisation of a panel's diagonal block, by Cholesky's method or by LU with interchanges.

A pivot that no interchange makes large enough is replaced, as in Li and Demmel, ACM Trans. Math.
Softw. 29 (2003) 110-140. That is counted in the *findings*, and the caller must correct for it.
"""

from typing import Any, NamedTuple

from jitstride._kernels.direct.layout import SLIVER, TILE, item_at, sliver_at, slivers
from jitstride._kernels.direct.products import Planes, divide_tile, subtract_columns
from jitstride._kernels.direct.scalars import reciprocal, root, size_of
from jitstride._kernels.direct.tiles import from_diagonal
from jitstride._kernels.simd.pointers import Pointer, at
from jitstride._kernels.simd.scalars import as_item, get, offset, put, zero
from jitstride._kernels.simd.vectors import vget, vmadd, vput, vzero
from jitstride._runtime.jit import inline, subroutine

# The findings. FAILED is 1 + the position of a pivot at which Cholesky's method broke down. The
# others count the pivots that were replaced, that were exactly 0, and that may be mere rounding.
FAILED, REPLACED, ZEROS, DOUBTFUL = range(4)
DOUBTFUL_BELOW = 1e-10
STAND_IN_FOR_ZERO = 2.0**-53
_TINY, _STAND_IN = 1e-13, 1e-8  # in a matrix whose rows and columns have a size of about 1
_THRESHOLD = 0.25  # the diagonal is kept if it has this share of the largest candidate


class Outcome(NamedTuple):
    """What one block adds to the findings."""

    failed: int
    replaced: int
    zeros: int
    doubtful: int


@inline
def _cholesky_tile(
    tile: Pointer, columns: int, pivots: Pointer, is_hermitian: bool
) -> tuple[int, int]:
    """Return 1 + the column that failed, or 0; and the number of doubtful pivots."""
    doubtful = 0
    for j in range(columns):
        column, pivot = vget(tile, j * SLIVER, SLIVER), get(tile, j * SLIVER + j)
        for i in range(j):
            item = get(tile, i * SLIVER + j)
            factor = item.conjugate() if is_hermitian else item
            column, pivot = (
                vmadd(column, -factor, vget(tile, i * SLIVER, SLIVER)),
                pivot - item * factor,
            )
        pivot = as_item(tile, pivot.real) if is_hermitian else pivot
        is_small = not size_of(pivot) > DOUBTFUL_BELOW * size_of(get(pivots, j))
        if not pivot.real > 0 if is_hermitian else is_small:
            return j + 1, doubtful
        inverse, doubtful = reciprocal(root(pivot)), doubtful + is_small
        put(pivots, j, pivot)
        vput(
            tile, j * SLIVER, from_diagonal(vmadd(vzero(tile, SLIVER), inverse, column), j, inverse)
        )
    return 0, doubtful


@inline
def cholesky_block(planes: Planes, tiles: Any, pivots: Pointer) -> Outcome:
    """Factorise as `L L^H`, or as `L L^T` if the sign is positive.

    `pivots` points to the front's first. It holds the matrix's diagonal, and gets the pivots.
    """
    (plane, _, k, imaginary_sign), doubtful = planes, 0
    for tile in range(tiles[0], tiles[1]):
        if tile > tiles[0]:
            subtract_columns(
                planes,
                (tile, tiles[1]),
                (tile, tile + 1),
                (tiles[0] * SLIVER, tile * SLIVER),
                plane,
                k,
            )
        triangle, columns = (
            at(plane, sliver_at(tile, k) + tile * TILE),
            min(SLIVER, k - tile * SLIVER),
        )
        failed, count = _cholesky_tile(
            triangle, columns, at(pivots, tile * SLIVER), imaginary_sign < 0
        )
        if failed:
            return Outcome(tile * SLIVER + failed, 0, 0, 0)
        for i in range(tile + 1, tiles[1]):
            divide_tile(at(plane, sliver_at(i, k) + tile * TILE), triangle, columns, imaginary_sign)
        doubtful += count
    return Outcome(0, 0, 0, doubtful)


@inline
def swap(items: Pointer, first: int, second: int) -> None:
    """Exchange two items."""
    item = get(items, first)
    put(items, first, get(items, second))
    put(items, second, item)


@subroutine
def dense_lu(block: Pointer, size: int, swaps: Pointer, is_last: bool) -> Outcome:
    """Factorise a column-major matrix in place, whose columns are padded to whole slivers.

    If it `is_last`, no rows lie below it, so a small pivot does no harm.
    """
    height, replaced, zeros, doubtful = SLIVER * slivers(size), 0, 0, 0
    multipliers = at(block, height * size)
    for j in range(size):
        column, best, top = at(block, j * height), j, j & -SLIVER
        largest = size_of(get(column, j)) / _THRESHOLD
        for i in range(j + 1, size):
            if size_of(get(column, i)) > largest:
                best, largest = i, size_of(get(column, i))
        put(swaps, j, best)
        for other in range(size if best != j else 0):
            swap(block, other * height + j, other * height + best)
        pivot = get(column, j)
        if not size_of(pivot) >= DOUBTFUL_BELOW:
            doubtful += 1
            if is_last and size_of(pivot) < 1e-300:
                pivot, zeros = as_item(block, STAND_IN_FOR_ZERO), zeros + 1
            elif not is_last and not size_of(pivot) >= _TINY:
                pivot, replaced = (
                    as_item(block, _STAND_IN if pivot.real >= 0 else -_STAND_IN),
                    replaced + 1,
                )
            put(column, j, pivot)
        inverse, i = reciprocal(pivot), top
        while i < height:
            scaled = vmadd(vzero(block, SLIVER), inverse, vget(column, i, SLIVER))
            vput(multipliers, i, from_diagonal(scaled, j - i, zero(block)))
            i += SLIVER
        for other in range(j + 1, size):
            target, factor, i = at(block, other * height), -get(block, other * height + j), top
            while i < height and factor != 0:
                vput(
                    target, i, vmadd(vget(target, i, SLIVER), factor, vget(multipliers, i, SLIVER))
                )
                i += SLIVER
    return Outcome(0, replaced, zeros, doubtful)


@inline
def lu_block(
    planes: Planes, tiles: Any, pivots: Pointer, swaps: Pointer, block: Pointer, is_last: bool
) -> Outcome:
    """Factorise in the workspace `block`. `swaps` gets the row of the panel that each was exchanged
    with.

    `planes.own` is L. `pivots` and `swaps` point to the front's first.
    """
    (lower, upper, k, _), first = planes, tiles[0] * SLIVER
    size, height = min(k, tiles[1] * SLIVER) - first, (tiles[1] - tiles[0]) * SLIVER
    for j in range(size):
        for i in range(j >> 3, height >> 3):
            vput(
                block,
                j * height + i * SLIVER,
                vget(lower, item_at(first + i * SLIVER, first + j, k), SLIVER),
            )
        row = item_at(first + j, first, k)
        for i in range(j):
            put(block, j * height + i, get(upper, row + i * SLIVER))
    outcome = dense_lu(block, size, at(swaps, first), is_last)
    for j in range(size):
        pivot = get(block, j * height + j)
        inverse = reciprocal(pivot)
        put(pivots, first + j, pivot)
        for i in range(j >> 3, height >> 3):
            scaled = vmadd(
                vzero(block, SLIVER), inverse, vget(block, j * height + i * SLIVER, SLIVER)
            )
            vput(
                lower,
                item_at(first + i * SLIVER, first + j, k),
                from_diagonal(scaled, j - i * SLIVER, 1.0),
            )
        vput(
            upper,
            item_at(first + (j & -SLIVER), first + j, k),
            from_diagonal(vzero(block, SLIVER), j & 7, inverse),
        )
        row = item_at(first + j, first, k)
        for i in range(j):
            put(upper, row + i * SLIVER, get(block, j * height + i))
    return outcome


@inline
def swap_earlier_columns(lower: Pointer, k: int, first: int, stop: int, swaps: Pointer) -> None:
    """Repeat a panel's interchanges in the columns of L before it."""
    for row in range(first, stop if first else 0):
        own, other = item_at(row, 0, k), item_at(first + offset(swaps, row), 0, k)
        for col in range(first if own != other else 0):
            swap(lower, own + col * SLIVER, other + col * SLIVER)


@inline
def swap_later_rows(
    upper: Pointer, k: int, first: int, stop: int, swaps: Pointer, rows: Any
) -> None:
    """Repeat them in some slivers of the transpose of U."""
    for col in range(first, stop):
        other = first + offset(swaps, col)
        for i in range(rows[0], rows[1] if other != col else 0):
            sliver = at(upper, sliver_at(i, k))
            held = vget(sliver, col * SLIVER, SLIVER)
            vput(sliver, col * SLIVER, vget(sliver, other * SLIVER, SLIVER))
            vput(sliver, other * SLIVER, held)
