"""Diagonals in slices of rows, for operators on structured grids."""

import functools
from typing import Any

import numpy as np

from jitstride._dtypes import index_dtype
from jitstride._formats.blocks import Groups
from jitstride._formats.format import Format
from jitstride._formats.model import SAMPLES, Matrix, Proposal
from jitstride._formats.piece import Piece
from jitstride._kernels import Array
from jitstride._kernels.formats import diagonals as kernels
from jitstride._kernels.formats.diagonals import FIELDS, SLICE, VARYING
from jitstride._runtime.threads import tasks_for

_SETUP = 80  # for each entry
_DIAGONAL_COST = 64  # its distance and mask, and multiplying SLICE lanes however few are used


def _new_arrays(matrix: Matrix, diagonals: int, values: int, left_over: int) -> tuple[Array, ...]:
    return (
        np.empty(diagonals, np.int32),
        np.empty(diagonals, np.uint32),
        np.empty(values, matrix.values.dtype),
        np.empty(left_over, np.intp),
    )


class Diagonals(Format):
    """The slices, and as plain rows the entries that lie on no well-filled diagonal."""

    def __init__(self, matrix: Matrix, starts: Array) -> None:
        super().__init__(matrix.pattern, matrix.values)
        sliced = _new_arrays(matrix, *starts[-1, :VARYING])
        kernels.slice_matrix(tasks_for(matrix.nnz * 4), matrix.arrays, 1, starts, sliced, True)
        *arrays, left_over = sliced
        self._arrays = starts, *arrays
        self._work = matrix.nnz // 3 + matrix.rows
        self.name = "diagonals" if 2 * arrays[2].size > matrix.nnz else "constant diagonals"
        self.own_bytes = sum(array.nbytes for array in self._arrays)
        self.pieces = [
            Piece(kernels.diagonals_walk, self._arrays, len(starts) - 1, self.nnz, self.dtype)
        ]
        self._rest = None
        if left_over.size:
            indptr, cols, values = matrix.arrays
            rows = np.searchsorted(indptr, left_over.astype(indptr.dtype), "right") - 1
            groups = np.unique(rows, return_index=True, return_counts=True)
            self._rest = Groups(1, groups, (cols[left_over], values[left_over]))
            self.own_bytes += self._rest.nbytes
            self.pieces.append(self._rest.piece)

    def multiply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        kernels.sliced_product(tasks_for(self._work), *self._arrays, x, y, alpha, beta)
        if self._rest:
            self._rest.multiply(x, y, alpha, type(alpha)(1))


def _inspect(matrix: Matrix, stride: int) -> tuple[float, Array]:
    """Return the cost, judged from every `stride`th slice, and where those would start."""
    slices = -(-matrix.rows // (SLICE * stride))
    starts = np.zeros((slices + 1, FIELDS), index_dtype(4 * matrix.nnz))
    tasks = tasks_for(4 * matrix.nnz // stride)
    kernels.slice_matrix(tasks, matrix.arrays, stride, starts, _new_arrays(matrix, 0, 0, 0), False)
    np.cumsum(starts[:, :VARYING], axis=0, out=starts[:, :VARYING])
    diagonals, values, left_over = starts[-1, :VARYING].tolist()
    cost = diagonals * _DIAGONAL_COST + values * matrix.itemsize + left_over * matrix.left_over_cost
    return stride * (cost + starts.nbytes), starts


def propose(matrix: Matrix, to_beat: float) -> Proposal | None:
    """Offer diagonals, unless a sample of the slices shows them to be poorly filled."""
    if matrix.values.dtype.kind not in "fc":
        return None
    if _inspect(matrix, matrix.rows // SLICE // SAMPLES | 1)[0] >= 2 * to_beat:
        return None
    cost, starts = _inspect(matrix, 1)
    return Proposal(
        cost + matrix.nnz * _SETUP / matrix.products, functools.partial(Diagonals, matrix, starts)
    )
