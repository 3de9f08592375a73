"""How the fronts are described, and where their numbers lie.

A *front* eliminates k consecutive unknowns, its pivots, which are coupled to u later ones, its
border. Its k columns of a factor are stored in *slivers* of 8 rows, column after column: first
those of the pivots' rows, each up to its diagonal tile, and then those of the border's rows. The
rows that fill up the last sliver of each kind are zeros. Both operands of a product are then in the
order that the microkernel reads, so nothing is ever packed.

An LU factorisation has two such *planes*, L and the transpose of U. A symmetric one has just L. The
diagonal of a plane holds reciprocals.

The front's *update* is the u x u matrix that it adds to its parent. A plane holds one triangle of
it, as columns that start at their diagonal tile. Items above the diagonal have no meaning.
"""

from typing import NamedTuple

from jitstride._kernels.simd.pointers import Pointer, at
from jitstride._kernels.simd.scalars import offset
from jitstride._runtime.jit import inline

SLIVER, TILE = 8, 64
PANEL = 96  # columns; rows are interchanged only within a panel's diagonal block


class Tree(NamedTuple):
    """The fronts, in postorder."""

    first: Pointer  # each one's first pivot; and then the number of unknowns
    parent: Pointer  # or -1
    child: Pointer  # its last child, or -1
    sibling: Pointer  # the child of its parent before it, or -1
    border: Pointer  # u
    joining: Pointer  # how many of its border are pivots of its parent
    rows_at: Pointer  # where its border lies in the next two arrays
    rows: Pointer  # the border's unknowns, ascending
    places: Pointer  # their rows in the parent, where the border starts a new sliver
    factor_at: Pointer  # where it lies in a plane; and then the size of that


class Bundles(NamedTuple):
    """Bundle b is the fronts `fronts[starts[b]:starts[b + 1]]`, which one task takes in turn."""

    fronts: Pointer
    starts: Pointer


@inline
def pivots_of(tree: Tree, front: int) -> int:
    """Return k."""
    return offset(tree.first, front + 1) - offset(tree.first, front)


@inline
def slivers(rows: int) -> int:
    """Return the number that holds some rows."""
    return (rows + SLIVER - 1) >> 3


@inline
def sliver_at(sliver: int, k: int) -> int:
    """Return where a sliver starts in a front."""
    short = min(sliver, k >> 3)
    return TILE * (short * (short + 1) >> 1) + (sliver - short) * SLIVER * k


@inline
def item_at(row: int, col: int, k: int) -> int:
    """Return where an item lies in a front."""
    return sliver_at(row >> 3, k) + col * SLIVER + (row & 7)


@inline
def column_at(col: int, height: int) -> int:
    """Return where row 0 of a column would lie, in an update of `height` slivers."""
    tile = col >> 3
    before = TILE * (tile * height - (tile * (tile - 1) >> 1))
    return before + SLIVER * ((col & 7) * (height - tile) - tile)


@inline
def update_size(border: int) -> int:
    """Return the items in one plane of an update."""
    return TILE * (slivers(border) * (slivers(border) + 1) >> 1)


@inline
def held(place: int, scale: int, shared: Pointer, stack: Pointer) -> Pointer:
    """Return where a front's result for its parent is held, given its place from
    `tree.place_results`."""
    return at(shared, place * scale) if place >= 0 else at(stack, ~place * scale)
