"""The sliced DIA format, for stencils on structured grids. See `_kernels/formats/diagonals.py`."""

import functools
from typing import Any

import numpy as np

from jitstride._dtypes import INT32, index_dtype
from jitstride._entries.panels import BlockProduct
from jitstride._formats.blocks import BlockRows
from jitstride._formats.format import Format
from jitstride._formats.model import SAMPLES, Profile, Proposal
from jitstride._formats.piece import Piece
from jitstride._kernels import Array, Csr
from jitstride._kernels.formats import diagonals as kernels
from jitstride._kernels.formats.diagonals import FIELDS, SLICE, VARYING, Dia
from jitstride._memory.fresh import empty
from jitstride._runtime.machine import LINE_BYTES
from jitstride._runtime.target import cpu_has
from jitstride._runtime.threads import tasks_for

_SETUP = 150  # for each entry
_SAMPLE_ERROR = 1.2
_LEAST_COST = 96  # of a diagonal: SLICE lanes are multiplied, however few are used
_HEADER_BYTES = 8
# The most empty lanes for each entry at which block products pay; and how many of those a left-over
# entry counts as.
_MOST_GAPS, _LEFT_OVER_GAPS = 0.15, 4


def _new_arrays(matrix: Profile, starts: Array) -> tuple[Dia, Csr]:
    """Return room for the diagonals, and for the left-over entries, that `starts` has counted."""
    (indptr, cols, values), (diagonals, stored, left_over) = matrix.arrays, starts[-1, :VARYING]
    rest_indptr = np.zeros(indptr.size if left_over else 0, indptr.dtype)
    rest = Csr(rest_indptr, np.empty(left_over, cols.dtype), np.empty(left_over, values.dtype))
    distances, masks = np.empty(diagonals, INT32), np.empty(diagonals, np.uint32)
    return Dia(starts, distances, masks, empty(stored, values.dtype)), rest


def _block_bytes(matrix: Profile, starts: Array) -> float:
    """Return `Format.block_bytes`.

    In a block product, empty lanes cost mispredicted branches, and left-over entries a second pass.
    """
    diagonals, values, left_over = starts[-1, :VARYING].tolist()
    gaps = diagonals * SLICE - (matrix.nnz - left_over)
    if gaps + _LEFT_OVER_GAPS * left_over >= _MOST_GAPS * matrix.nnz:
        return 0
    # Sixteen registers hold the sums of too few wide rows to pay for starting a diagonal.
    return np.inf if cpu_has("avx512f") or 2 * values <= matrix.nnz else LINE_BYTES


class Diagonals(Format):
    """The slices, and as plain rows the entries that lie on no well-filled diagonal."""

    def __init__(self, matrix: Profile, starts: Array) -> None:
        super().__init__(matrix.pattern, matrix.values)
        self._arrays, rest = _new_arrays(matrix, starts)
        kernels.slice_matrix(tasks_for(matrix.nnz * 4), matrix.arrays, 1, self._arrays, rest, True)
        self._work = matrix.nnz // 3 + matrix.rows
        self.name = (
            "diagonals" if 2 * self._arrays.values.size > matrix.nnz else "constant diagonals"
        )
        self.nbytes = sum(array.nbytes for array in self._arrays)
        self.pieces = [Piece(kernels.diagonals_walk, self._arrays, len(starts) - 1, self.nnz)]
        self._rest, self.block_bytes = None, _block_bytes(matrix, starts)
        if rest.cols.size:
            self._rest = BlockRows(rest, 1, rest.indptr[1:] > rest.indptr[:-1])
            self.nbytes += self._rest.nbytes
            self.pieces.append(self._rest.piece)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        kernels.dia_product(tasks_for(self._work), self._arrays, x, y, alpha, beta)
        if self._rest:
            self._rest.apply(x, y, alpha, type(alpha)(1))

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        is_wide = x.shape[1] * x.itemsize >= LINE_BYTES  # the hardware keeps up with narrower rows
        traits = self.dtype, self._work, len(y) // SLICE, is_wide
        BlockProduct(kernels.dia_block_kernel, self._arrays, *traits).run(x, y, alpha, beta)
        if self._rest:
            self._rest.apply_block(x, y, alpha, type(alpha)(1))


def _inspect(matrix: Profile, stride: int) -> tuple[float, Array]:
    """Return the cost, judged from every `stride`th slice, and where those would start."""
    slices = -(-matrix.rows // (SLICE * stride))
    starts = np.zeros((slices + 1, FIELDS), index_dtype(4 * matrix.nnz))
    tasks = tasks_for(4 * matrix.nnz // stride)
    kernels.slice_matrix(tasks, matrix.arrays, stride, *_new_arrays(matrix, starts), False)
    np.cumsum(starts[:, :VARYING], axis=0, out=starts[:, :VARYING])
    diagonals, values, left_over = starts[-1, :VARYING].tolist()
    cost = max(diagonals * _LEAST_COST, diagonals * _HEADER_BYTES + values * matrix.itemsize)
    cost += left_over * matrix.left_over_cost
    return stride * (cost + starts.nbytes), starts


def propose(matrix: Profile, to_beat: float) -> Proposal | None:
    """Offer diagonals, unless a sample of the slices shows them to be poorly filled."""
    if matrix.values.dtype.kind not in "fc":
        return None
    if _inspect(matrix, matrix.rows // SLICE // SAMPLES | 1)[0] >= _SAMPLE_ERROR * to_beat:
        return None
    cost, starts = _inspect(matrix, 1)
    if matrix.columns > 1 and matrix.columns * matrix.x_itemsize > _block_bytes(matrix, starts):
        return None
    return Proposal(
        cost + matrix.nnz * _SETUP / matrix.products, functools.partial(Diagonals, matrix, starts)
    )
