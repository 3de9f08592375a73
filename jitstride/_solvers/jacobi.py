"""Jacobi's preconditioner: division by the diagonal."""

from typing import Any

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType
from jitstride._entries import values
from jitstride._entries.reduce import empty_rows
from jitstride._formats.operators import SparseOperator
from jitstride._kernels import Array, block, vector
from jitstride._multigrid.hierarchy import ZERO_DIAGONAL_REMEDY
from jitstride._operator import Operator, Partition
from jitstride._space import Space, scale_into, unscaled_room, vector_tasks


class Diagonal(Operator):
    """Multiplies vectors by weights of their own dtype."""

    def __init__(self, weights: Array, partition: Partition = Operator.partition) -> None:
        self.partition = partition
        self.shape, self.dtype, self.weights = (weights.size, weights.size), weights.dtype, weights

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        vector.scale_by(vector_tasks(x.size), self.weights, x, product := unscaled_room(y, beta))
        scale_into(y, product, alpha, beta)

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        product = unscaled_room(y, beta)
        block.relax_from_zero(vector_tasks(x.size), 1.0, self.weights, x, product)
        scale_into(y, product, alpha, beta)

    def apply_dot(self, x: Array, y: Array, tasks: int, sums: Array) -> None:
        vector.scale_and_dot(tasks, self.weights, x, y, sums)

    def adjoint(self) -> Operator:
        return Diagonal(values.apply(np.conjugate, self.weights))


def jacobi(matrix: Operator, dtype: DType, is_positive: bool = False) -> Diagonal:
    """Return the inverse of a matrix's diagonal, or of its absolute values."""
    if (diagonal := matrix.diagonal()) is None:
        raise TypeError("M='jacobi' needs the diagonal of A, which has no diagonal() method")
    if diagonal.size != matrix.shape[0]:
        raise ValueError(f"A's diagonal has {diagonal.size} items, expected {matrix.shape[0]}")
    space, diagonal = Space(diagonal.size, dtype), for_kernel(diagonal, dtype)
    if is_positive:
        diagonal = for_kernel(values.apply(np.absolute, diagonal), dtype)
    zeros = space.reduce(vector.reciprocals, diagonal, weights := space.empty())
    if zeros and isinstance(own := matrix.own_block(), SparseOperator):
        diagonal = values.apply(np.add, diagonal, empty_rows(own.entries()))  # left alone
        zeros = space.reduce(vector.reciprocals, diagonal, weights)
    if zeros:
        row = int(np.argmin(diagonal != 0)) + matrix.partition.first_row
        raise ValueError(
            f"M='jacobi' divides by the diagonal of A, which is 0 in row {row}. "
            + ZERO_DIAGONAL_REMEDY
        )
    return Diagonal(weights)
