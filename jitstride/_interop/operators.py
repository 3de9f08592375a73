"""Wrap whatever a user passes as a matrix in an `Operator`. No other module duck-types matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._exchange.scipy import is_scipy_sparse
from jitstride._interop.importing import from_scipy
from jitstride._kernels import Array
from jitstride._operators.foreign import Dense, Foreign
from jitstride._operators.operator import HoldsOperator, Operator, Partition


def _in_any_dtype(factors: Any) -> Callable[[Array], Array]:
    """Return SuperLU's `solve`, which itself refuses a vector that is wider than its factors."""
    dtype = factors.solve(np.zeros(factors.shape[0], np.float32)).dtype

    def solve(x: Array) -> Array:
        if x.dtype.kind == "c" and dtype.kind != "c":
            return solve(x.real) + 1j * solve(x.imag)
        return factors.solve(for_kernel(x, dtype))

    return solve


def as_operator(matrix: Any, name: str, size: int | None = None) -> Operator:
    """Return a matrix of any kind as an operator, for use until the caller returns.

    Given its `size`, it may also be a plain function, have a `solve` method, or have no `shape`.
    """
    if isinstance(matrix, Operator):
        return matrix
    if is_scipy_sparse(matrix):
        matrix = from_scipy(matrix, copy=False)
    if isinstance(matrix, HoldsOperator):
        return matrix._for_solver()
    function = getattr(matrix, "matvec", matrix)
    if size is not None and not callable(function) and not hasattr(matrix, "__array__"):
        is_superlu = type(matrix).__name__ == "SuperLU"
        function = _in_any_dtype(matrix) if is_superlu else getattr(matrix, "solve", matrix)
    if not callable(function):
        return Dense(as_ndarray(matrix, name), name)
    if (shape := getattr(matrix, "shape", None if size is None else (size, size))) is None:
        raise TypeError(
            f"{name} has no shape: expected a matrix, or an object with shape and matvec"
        )
    return Foreign(function, matrix, shape, name)


def as_square_operator(A: Any) -> Operator:
    """Return the matrix of a linear system."""
    operator = as_operator(A, "A")
    if len(shape := operator.shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"A has shape {getattr(A, 'shape', shape)}, expected a square matrix")
    return operator


def as_matrix_operator(A: Any, method: str) -> Operator:
    """Return a matrix of any shape, for a method that runs in one process."""
    operator = as_operator(A, "A")
    if len(operator.shape) != 2:
        raise ValueError(f"A has shape {operator.shape}, expected a matrix")
    return in_one_process(operator, method)


def in_one_process(operator: Operator, method: str) -> Operator:
    """Return an operator, unless it is spread over MPI ranks."""
    if operator.partition.name is not None:
        raise TypeError(f"{method} does not take a DistributedCSR")
    return operator


def partition_of(A: Any) -> Partition:
    """Return the processes that must hear of any error in reading a matrix."""
    return A._partition() if isinstance(A, HoldsOperator) else Partition()
