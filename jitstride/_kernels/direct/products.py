"""Products and triangular solves on the slivers of a front, by the microkernels of `tiles.py`.

`own` is the plane that changes, and `other` the one whose rows multiply it: the same plane, in a
symmetric factorisation. Rows and columns are counted in slivers.
"""

from typing import Any, NamedTuple

from jitstride._kernels.direct.layout import SLIVER, TILE, column_at, sliver_at, slivers
from jitstride._kernels.direct.tiles import divide_by_triangle, slivers_at_once, subtract_product
from jitstride._kernels.simd.pointers import Pointer, at
from jitstride._runtime.jit import inline, subroutine

_DEPTH = 192  # columns at a time, so that a sliver of `other` stays in L1
_HEIGHT = 24  # slivers at a time, so that those of `own` stay in L2


class Planes(NamedTuple):
    """One front's two operands."""

    own: Pointer
    other: Pointer
    k: int
    imaginary_sign: float


@subroutine
def subtract_tile(
    c: Any, a: Any, b: Pointer, extents: Any, imaginary_sign: float, is_fresh: bool
) -> None:
    """Call `subtract_product`, whose code then exists only once."""
    subtract_product(c, a, b, extents, imaginary_sign, is_fresh, 0)


@subroutine
def divide_tile(x: Pointer, tile: Pointer, columns: int, imaginary_sign: float) -> None:
    """Call `divide_by_triangle`, likewise."""
    divide_by_triangle(x, tile, columns, imaginary_sign)


@inline
def _three(plane: Pointer, sliver: int, k: int, start: int) -> Any:
    return (
        at(plane, sliver_at(sliver, k) + start),
        at(plane, sliver_at(sliver + 1, k) + start),
        at(plane, sliver_at(sliver + 2, k) + start),
    )


@subroutine
def subtract_columns(
    planes: Planes, rows: Any, tiles: Any, sources: Any, update: Pointer, height: int
) -> None:
    """Subtract the products of the columns in the range `sources`, from a range of `rows` and
    `tiles`.

    Only the lower triangle changes. Tiles beyond the pivots are those of the `update`, which has
    `height` slivers, and which the first columns overwrite.
    """
    (own, other, k, imaginary_sign), step = planes, slivers_at_once(planes.own)
    start, pivot_slivers = sources[0], slivers(k)
    while start < sources[1]:
        depth, top = min(_DEPTH, sources[1] - start), rows[0]
        while top < rows[1]:
            bottom = min(top + _HEIGHT, rows[1])
            for tile in range(tiles[0], min(tiles[1], bottom)):
                b, i, beyond = (
                    at(other, sliver_at(tile, k) + start * SLIVER),
                    max(top, tile),
                    tile - pivot_slivers,
                )
                while i < bottom:
                    if beyond < 0:
                        c, columns, stride = (
                            _three(own, i, k, tile * TILE),
                            min(SLIVER, k - tile * SLIVER),
                            SLIVER,
                        )
                    else:
                        first = at(
                            update,
                            column_at(beyond * SLIVER, height) + (i - pivot_slivers) * SLIVER,
                        )
                        c, columns, stride = (
                            (first, at(first, SLIVER), at(first, 2 * SLIVER)),
                            SLIVER,
                            (height - beyond) * SLIVER,
                        )
                    a, extents = (
                        _three(own, i, k, start * SLIVER),
                        (min(step, bottom - i), depth, columns, stride),
                    )
                    subtract_tile(c, a, b, extents, imaginary_sign, (beyond >= 0) & (start == 0))
                    i += step
            top = bottom
        start += depth


@subroutine
def divide_rows(planes: Planes, rows: Any, tiles: Any) -> None:
    """Solve some rows against the triangle of `other` that lies in a range of tiles."""
    (own, other, k, imaginary_sign), top = planes, rows[0]
    while top < rows[1]:
        bottom = min(top + _HEIGHT // 4, rows[1])
        for tile in range(tiles[0], tiles[1]):
            if tile > tiles[0]:
                subtract_columns(
                    planes,
                    (top, bottom),
                    (tile, tile + 1),
                    (tiles[0] * SLIVER, tile * SLIVER),
                    own,
                    k,
                )
            triangle, columns = (
                at(other, sliver_at(tile, k) + tile * TILE),
                min(SLIVER, k - tile * SLIVER),
            )
            for i in range(top, bottom):
                divide_tile(
                    at(own, sliver_at(i, k) + tile * TILE), triangle, columns, imaginary_sign
                )
        top = bottom
