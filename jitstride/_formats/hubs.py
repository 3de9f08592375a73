"""Split off *hubs*: a few very long rows, such as the constraints that border a grid's matrix.

In a tuned format, a hub would force padding on its neighbours, or fall to a single thread. So hubs
stay in CSR, whose kernel shares a long row among all threads, and the other rows get a format.
"""

from typing import Any

import numpy as np

from jitstride._entries import values as values_of
from jitstride._entries.checks import new_indptr
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CsrPattern
from jitstride._entries.product import multiply
from jitstride._formats.format import Format
from jitstride._formats.model import Profile
from jitstride._formats.piece import Piece
from jitstride._kernels import Array
from jitstride._kernels.formats.parts import MAX_COLUMNS
from jitstride._kernels.formats.walks import listed_rows_walk
from jitstride._kernels.sparse.segments import accumulate
from jitstride._memory.fresh import empty
from jitstride._passes import copy_into

_LEAST_PRODUCTS = 50  # that repay a copy of the other rows


def find(matrix: Profile) -> Array:
    """Return the rows to keep apart: none if they are the bulk of the matrix."""
    rows, indptr = matrix.rows_beyond(MAX_COLUMNS), matrix.arrays.indptr
    is_bulk = 2 * int((indptr[rows + 1] - indptr[rows]).sum()) > matrix.nnz
    return rows[:0] if is_bulk or matrix.products < _LEAST_PRODUCTS else rows


def _joined(matrix: Profile, indptr: Array, starts: Array, ends: Array) -> Entries:
    """Return the matrix of some ranges of entries, given its rows' lengths from position 1 on."""
    nnz, at = accumulate(indptr), 0
    cols, values = (empty(nnz, array.dtype) for array in matrix.arrays[1:])
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        for target, source in zip((cols, values), matrix.arrays[1:], strict=True):
            copy_into(target[at : at + end - start], source[start:end])
        at += end - start
    return Entries(CsrPattern(indptr, cols, (indptr.size - 1, matrix.cols), True), values)


def without(matrix: Profile, rows: Array) -> Entries:
    """Return the matrix with some rows empty."""
    indptr = matrix.arrays.indptr
    lengths = new_indptr(matrix.rows, indptr.dtype)
    values_of.apply(np.subtract, indptr[1:], indptr[:-1], out=lengths[1:])
    lengths[rows + 1] = 0
    return _joined(matrix, lengths, np.r_[0, indptr[rows + 1]], np.r_[indptr[rows], matrix.nnz])


class Hubs(Format):
    """`others` is a format of the matrix `without` these rows."""

    def __init__(self, matrix: Profile, rows: Array, others: Format) -> None:
        super().__init__(matrix.pattern, matrix.values)
        starts, ends = matrix.arrays.indptr[rows], matrix.arrays.indptr[rows + 1]
        self._hubs = hubs = _joined(matrix, np.insert(ends - starts, 0, 0), starts, ends)
        self._rows, self._others, self.block_bytes = rows, others, others.block_bytes
        self.name = f"{others.name} and {rows.size} long row" + "s" * (rows.size > 1)
        arrays = rows, *hubs.arrays()
        self.nnz = others.nnz + hubs.nnz
        self.nbytes = others.nbytes + sum(array.nbytes for array in arrays)
        self.pieces = [*others.pieces, Piece(listed_rows_walk, arrays, rows.size, hubs.nnz)]

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        multiply(*self._hubs, x, totals := y[self._rows], alpha, beta)
        self._others.apply_to(x, y, alpha, beta)
        y[self._rows] = totals

    apply_block = apply
