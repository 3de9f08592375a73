"""A way to build each format, whether or not the model would choose it."""

import functools

import numpy as np

import jitstride as js
from jitstride._formats import blocks, diagonals, hubs, parts, slices, tiles
from jitstride._formats.model import Profile
from jitstride._formats.table import find_table
from jitstride._operators.sparse import Plain


def as_parts(matrix, is_coded=False, **options):
    table = find_table(matrix.values) if is_coded else None
    return parts.build(matrix, parts.Options(**options, table=table))


def with_hubs(matrix):
    rows = np.unique([0, np.diff(matrix.arrays[0]).argmax(), matrix.rows - 1])
    return hubs.Hubs(matrix, rows, BUILDERS["diagonals"](Profile(*hubs.without(matrix, rows))))


BUILDERS = {
    "csr": lambda matrix: Plain(matrix.entries).copy(),
    "diagonals": lambda matrix: diagonals.Diagonals(matrix, diagonals._inspect(matrix, 1)[1]),
    "slices": lambda matrix: slices.Slices(matrix, *slices.layout(matrix)),
    "blocks": lambda matrix: blocks.Blocks(matrix, 3, blocks._inspect(matrix, 3, 1)[1]),
    "tiles": lambda matrix: tiles.Tiles(matrix, None),
    "hubs": with_hubs,
    "parts": as_parts,
    "coded parts": functools.partial(as_parts, is_coded=True),
    "renumbered triangle": functools.partial(as_parts, is_renumbered=True, is_triangle=True),
    "triangle of blocks": functools.partial(as_parts, size=3, is_renumbered=True, is_triangle=True),
}


def suited_to(name, csr):
    """Return a matrix like this one that has what the format needs."""
    if "triangle" not in name:
        return csr
    (rows, cols), theirs = csr.shape, csr.to_scipy().tocoo()
    size, own = -(-max(rows, cols) // 3) * 3, theirs.row == theirs.col
    is_kept = own | ((theirs.row > theirs.col) == (theirs.row > theirs.col).any())
    row, col, own = theirs.row[is_kept], theirs.col[is_kept], own[is_kept]
    values = np.where(own, theirs.data[is_kept].real, theirs.data[is_kept])
    triplets = np.r_[row, col[~own]], np.r_[col, row[~own]], np.r_[values, values[~own].conj()]
    return js.COOTensor.from_triplets(*triplets, (size, size)).to_csr()
