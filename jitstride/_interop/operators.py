"""Anything that multiplies, as an `Operator`. This is the only duck typing of matrices."""

import copy
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._copy import cast_into, copy_into
from jitstride._dtypes import DType, value_dtype
from jitstride._exchange.scipy import is_scipy_sparse
from jitstride._interop.importing import from_scipy
from jitstride._kernels import Array
from jitstride._operator import HoldsOperator, Operator, Partition
from jitstride._runtime.scratch import keeping_scratch, scratch
from jitstride._space import scale_into, unscaled_room
from jitstride._sparse.matrices import CSRTensor


class _OfBlocks:
    def __init__(self, function: Callable[[Array], Any], size: int) -> None:
        self.function, self.shape = function, (size, size)

    def matvec(self, x: Array) -> Any:
        return self.function(x[:, None])


def in_blocks(given: Any, size: int) -> Any:
    """Return a plain function as an operator that calls it with blocks, and else the argument."""
    return _OfBlocks(given, size) if callable(given) and not hasattr(given, "matvec") else given


class Foreign(Operator):
    """A function of a vector. Its dtype, if it states none, is known after `find_dtype`."""

    takes_any_dtype = False

    def __init__(
        self, function: Callable[[Array], Any], source: Any, shape: Any, name: str
    ) -> None:
        self._function, self._source, self._name = function, source, name
        self.shape, stated = tuple(shape), getattr(source, "dtype", None)
        self._is_typed = stated is not None
        self.dtype = value_dtype(stated if self._is_typed else bool, name)

    def find_dtype(self, x: Array) -> DType:
        """Return the dtype, which a function that states none shows by its product with x."""
        if not self._is_typed:
            self.dtype, self._is_typed = value_dtype(self._call(x.copy()).dtype, self._name), True
        return self.dtype

    def _call(self, x: Array) -> Array:
        product = as_ndarray(self._function(x), f"the product of {self._name}")
        if product.size != self.shape[0]:
            raise ValueError(
                f"the product of {self._name} has shape {product.shape}, "
                f"expected ({self.shape[0]},)"
            )
        return product.reshape(self.shape[0])

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        copy_into(given := scratch(self, x.size, x.dtype), x)  # the function may overwrite it
        with keeping_scratch(False):
            result = self._call(given)
        self._store(result, y, alpha, beta)

    def _store(self, result: Array, y: Array, alpha: Any, beta: Any) -> None:
        if not np.can_cast(result.dtype, y.dtype, "same_kind"):
            raise TypeError(f"the product of {self._name} is {result.dtype}, expected {y.dtype}")
        cast_into(product := unscaled_room(y, beta), result)
        scale_into(y, product, alpha, beta)

    def apply_block(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        if not callable(function := self._block_function()):
            return super().apply_block(x, y, alpha, beta)
        copy_into(given := scratch(self, x.shape, x.dtype), x)
        with keeping_scratch(False):
            result = as_ndarray(function(given), f"the product of {self._name}")
        if result.shape != y.shape:
            raise ValueError(
                f"the product of {self._name} has shape {result.shape}, expected {y.shape}"
            )
        return self._store(result, y, alpha, beta)

    def _block_function(self) -> Any:
        return self._source.function if isinstance(self._source, _OfBlocks) else None

    def adjoint(self) -> Operator:
        if not callable(function := getattr(self._source, "rmatvec", None)):
            return super().adjoint()
        twin = copy.copy(self)
        twin._function, twin.shape = function, self.shape[::-1]
        twin._source = SimpleNamespace(rmatvec=self._function)
        return twin

    def diagonal(self) -> Array | None:
        read = getattr(self._source, "diagonal", None)
        return as_ndarray(read(), "the diagonal").reshape(-1) if callable(read) else None


class Dense(Foreign):
    """An array, whose products are NumPy's."""

    takes_any_dtype = True

    @property
    def array(self) -> Array:
        return self._source

    def _block_function(self) -> Any:
        return self._function

    def adjoint(self) -> Operator:
        return as_operator(self._source.conj().T, self._name)

    def own_block(self) -> Operator:
        return CSRTensor.from_dense(self._source)._for_solver()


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
        array = as_ndarray(matrix, name)
        return Dense(array.__matmul__, array, array.shape, name)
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
