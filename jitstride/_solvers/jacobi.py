"""Jacobi's preconditioner: division by the diagonal."""

from typing import Any

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType
from jitstride._entries import values
from jitstride._entries.product import SparseOperator
from jitstride._entries.reduce import empty_rows
from jitstride._entries.scatter import scale_into, unscaled_room
from jitstride._formats.renumbering import Order
from jitstride._kernels import Array, vector
from jitstride._operator import Operator
from jitstride._solvers.vectors import Space, vector_tasks


class Jacobi(Operator):
    """Multiplies vectors of one dtype by the inverse of a matrix's diagonal, or of its size."""

    def __init__(self, matrix: Operator, dtype: DType, is_positive: bool = False) -> None:
        if (diagonal := matrix.diagonal()) is None:
            raise TypeError("M='jacobi' needs the diagonal of A, which has no diagonal() method")
        if diagonal.size != matrix.shape[0]:
            raise ValueError(f"A's diagonal has {diagonal.size} items, expected {matrix.shape[0]}")
        self.shape, self.dtype, space = matrix.shape, dtype, Space(diagonal.size, dtype)
        diagonal, self._weights = for_kernel(diagonal, dtype), space.empty()
        if is_positive:
            diagonal = for_kernel(values.apply(np.absolute, diagonal), dtype)
        zeros = space.reduce(vector.reciprocals, diagonal, self._weights)
        if zeros and isinstance(own := matrix.own_block(), SparseOperator):
            diagonal = values.apply(np.add, diagonal, empty_rows(own.entries()))  # left alone
            zeros = space.reduce(vector.reciprocals, diagonal, self._weights)
        if zeros:
            row = int(np.argmin(diagonal != 0)) + matrix.partition.first_row
            raise ValueError(f"M='jacobi' divides by the diagonal of A, which is 0 in row {row}")

    def reorder(self, order: Order) -> None:
        """Act on vectors in a new order from now on."""
        self._weights = order.inward(self._weights, np.empty_like(self._weights))

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        vector.scale_by(vector_tasks(x.size), self._weights, x, product := unscaled_room(y, beta))
        scale_into(y, product, alpha, beta)

    def apply_dot(self, x: Array, y: Array, tasks: int, sums: Array) -> None:
        vector.scale_and_dot(tasks, self._weights, x, y, sums)
