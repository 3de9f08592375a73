"""Jacobi's preconditioner: division by the diagonal."""

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType
from jitstride._entries import values
from jitstride._entries.reduce import empty_rows
from jitstride._kernels import vector
from jitstride._multigrid.hierarchy import ZERO_DIAGONAL_REMEDY
from jitstride._operators.diagonal import Diagonal
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._operators.sparse import SparseOperator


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
