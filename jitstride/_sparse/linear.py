"""What every public sparse class offers: its products with dense arrays, through one operator."""

from typing import Any, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import PYTHON_NUMBERS, as_ndarray, integer
from jitstride._dtypes import DType, Number
from jitstride._entries import combine
from jitstride._entries.entries import Entries
from jitstride._exchange.scipy import from_scipy, is_scipy_sparse
from jitstride._kernels import Array
from jitstride._operators.operator import HoldsOperator, Operator
from jitstride._operators.sparse import SparseOperator
from jitstride._passes import gathered
from jitstride._sparse.products import like, product, times_block, times_vector
from jitstride._strided.copying import Out
from jitstride._strided.methods.operators import AnyTensor, TakesTensors

_DENSE_TYPES = PYTHON_NUMBERS | {np.ndarray}


def either(name: str, value: Any, other_name: str, other: Any) -> Any:
    """Return an argument that can be given under either of two names."""
    if (value is None) == (other is None):
        raise TypeError(f"give either {name} or {other_name}")
    return other if value is None else value


def is_sparse(operand: Any) -> bool:
    """Return whether this is a sparse matrix, ours or SciPy's."""
    if type(operand) in _DENSE_TYPES:
        return False
    return isinstance(operand, LinearMap) or is_scipy_sparse(operand)


def entries_of(operand: Any, name: str, may_have_dense_dims: bool = False) -> Entries:
    """Return the entries of a sparse matrix, ours or SciPy's. They may be its own memory."""
    if isinstance(operand, LinearMap):
        return operand._entries if may_have_dense_dims else operand._matrix(name)
    if not is_scipy_sparse(operand):
        raise TypeError(f"{name} must be a sparse matrix, got {type(operand).__name__}")
    return from_scipy(operand, copy=False)


def _are_plain_and_apart(x: Array, out: Array) -> bool:
    ours, theirs = x.flags, out.flags
    if not (ours.carray and theirs.carray):
        return False
    return x is not out if ours.owndata and theirs.owndata else not np.may_share_memory(x, out)


class Multiplier(HoldsOperator, TakesTensors):
    """What SciPy's solvers ask of a matrix or a preconditioner."""

    __array_ufunc__: Any = None  # makes `ndarray @ self` defer to `__rmatmul__`
    _shape: tuple[int, ...]
    _dtype: DType

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each dimension."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of the values."""
        return self._dtype

    @overload
    def __matmul__(self, x: AnyTensor) -> AnyTensor: ...
    @overload
    def __matmul__(self, x: ArrayLike) -> Array: ...
    def __matmul__(self, x: Any) -> Any:
        return like(x, product(self._for_solver(), as_ndarray(x, "the right operand")))

    @overload
    def matvec(self, x: AnyTensor) -> AnyTensor: ...
    @overload
    def matvec(self, x: ArrayLike) -> Array: ...
    def matvec(self, x: Any) -> Any:
        """Return `A @ x` for a vector or a block, under the names that SciPy's solvers call."""
        return self @ x

    @overload
    def rmatvec(self, x: AnyTensor) -> AnyTensor: ...
    @overload
    def rmatvec(self, x: ArrayLike) -> Array: ...
    def rmatvec(self, x: Any) -> Any:
        """Return `A.H @ x` for a vector or a block, under the names that SciPy's solvers call."""
        return like(x, product(self._for_solver().adjoint(), as_ndarray(x, "x")))

    matmat, rmatmat = matvec, rmatvec


class LinearMap(Multiplier):
    """A sparse matrix, as far as products need one."""

    __hash__ = object.__hash__

    _operator: SparseOperator

    def _describe(self, shape: tuple[int, ...], dtype: DType) -> None:
        self._shape, self._dtype = shape, dtype
        # Plain vectors of this dtype skip the general checks, which outlast a small product.
        self._plain_dtype = None if len(shape) > 2 or dtype.char == "e" else dtype

    @property
    def _entries(self) -> Entries:
        return self._operator.entries()

    def _refuse_dense_dims(self, operation: str) -> NoReturn:
        raise ValueError(
            f"{operation} needs a 2-D matrix, but shape {self._shape} has dense dimensions"
        )

    def _matrix(self, operation: str) -> Entries:
        return self._entries if len(self._shape) == 2 else self._refuse_dense_dims(operation)

    def _matrix_operator(self, operation: str) -> SparseOperator:
        return self._operator if len(self._shape) == 2 else self._refuse_dense_dims(operation)

    def _for_solver(self) -> Operator:
        return self._matrix_operator("a product")

    @property
    def nnz(self) -> int:
        """The number of stored entries, duplicates and stored zeros included."""
        return self._operator.nnz

    @property
    def nbytes(self) -> int:
        """The bytes of the values, the indices and what is cached about them."""
        return self._operator.nbytes

    def diagonal(self, k: int = 0) -> Array:
        """Return a diagonal as a new ndarray; a positive `k` is above the main one.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).diagonal(-1)
        array([-2])
        """
        return self._matrix_operator("diagonal").diagonal(integer(k, "k"))

    @overload
    def mv(self, x: ArrayLike, *, out: Out, alpha: Number = 1, beta: Number = 0) -> Out: ...
    @overload
    def mv(self, x: AnyTensor, *, alpha: Number = 1) -> AnyTensor: ...
    @overload
    def mv(self, x: ArrayLike, *, alpha: Number = 1) -> Array: ...
    @overload
    def mv(self, *, dense_vector: ArrayLike) -> Any: ...
    def mv(
        self,
        x: Any = None,
        *,
        out: Out | None = None,
        alpha: Number = 1,
        beta: Number = 0,
        dense_vector: Any = None,
    ) -> Any:
        """Return `alpha * A @ x + beta * out`.

        Args:
            x: A vector of shape (n,) or (n, 1). MindSpore's name for it, `dense_vector`, works too.
            out: Where to write. It may be strided, or `x` itself, and is not read if `beta` is 0.
            alpha: The factor of the product.
            beta: The factor of what `out` holds.

        Returns:
            `out` if it is given, a Tensor for a Tensor `x`, and else an ndarray.

        Raises:
            ValueError: A shape is wrong, `out` is read-only, or `beta` is given without it.
            TypeError: `out` cannot hold the result's dtype.

        >>> A, y = js.CSRTensor.from_dense([[1.0, 0], [-2, 3]]), np.ones(2)
        >>> A.mv([1, 2], out=y, alpha=2, beta=1)
        array([3., 9.])
        """
        if (
            type(x) is type(out) is np.ndarray
            and x.dtype is out.dtype is self._plain_dtype
            and type(alpha) is type(beta) is int
            and alpha == 1
            and not beta
            and dense_vector is None
            and x.ndim == 1
            and out.shape + x.shape == self._shape
            and _are_plain_and_apart(x, out)
            and not self._operator.reads(out)
        ):
            self._operator.apply(x, out, 1.0, 0.0)
            return out
        x = either("x", x, "dense_vector", dense_vector)
        return times_vector(self._matrix_operator("a product"), x, out, alpha, beta)

    @overload
    def mm(self, x: ArrayLike, *, out: Out, alpha: Number = 1, beta: Number = 0) -> Out: ...
    @overload
    def mm(self, x: AnyTensor, *, alpha: Number = 1) -> AnyTensor: ...
    @overload
    def mm(self, x: ArrayLike, *, alpha: Number = 1) -> Array: ...
    @overload
    def mm(self, *, matrix: ArrayLike) -> Any: ...
    def mm(
        self,
        x: Any = None,
        *,
        out: Out | None = None,
        alpha: Number = 1,
        beta: Number = 0,
        matrix: Any = None,
    ) -> Any:
        """Return `alpha * A @ x + beta * out` for `x`, or `matrix`, of shape (n, k).

        The other arguments, the result and the errors are those of `mv`. For a sparse `x` the
        result is a `CSRTensor`, and there is no `out`.

        >>> js.CSRTensor.from_dense([[1, 0], [-2, 3]]).mm([[1, 2], [1, 1]])
        array([[ 1,  2],
               [ 1, -1]])
        """
        x = either("x", x, "matrix", matrix)
        if not is_sparse(x):
            return times_block(self._matrix_operator("a product"), x, out, alpha, beta)
        if out is not None or beta != 0:
            raise TypeError("the product of two sparse matrices is new, so it takes no out or beta")
        return (self @ x)._scaled_by(alpha)

    @overload
    def __matmul__(self, x: AnyTensor) -> AnyTensor: ...
    @overload
    def __matmul__(self, x: ArrayLike) -> Array: ...
    def __matmul__(self, x: Any) -> Any:
        if (
            type(x) is np.ndarray
            and x.dtype is self._plain_dtype
            and x.ndim == 1
            and len(x) == self._shape[1]
            and x.flags.carray
        ):
            y = np.empty(self._shape[0], x.dtype)
            self._operator.apply(x, y, 1.0, 0.0)
            return y
        if is_sparse(x):
            return self._sparse_product(self, x)
        operator = self._matrix_operator("a product")
        return like(x, product(operator, as_ndarray(x, "the right operand")))

    @overload
    def __rmatmul__(self, x: AnyTensor) -> AnyTensor: ...
    @overload
    def __rmatmul__(self, x: ArrayLike) -> Array: ...
    def __rmatmul__(self, x: Any) -> Any:
        if is_sparse(x):
            return self._sparse_product(x, self)
        array = as_ndarray(x, "the left operand")
        if not 1 <= array.ndim <= 2 or array.shape[-1] != self._shape[0]:
            raise ValueError(f"cannot multiply shape {array.shape} by a matrix of {self._shape}")
        result = product(self._matrix_operator("a product").transposed(), array.T).T
        return like(x, result if result.flags.c_contiguous else gathered(result))

    def _sparse_product(self, left: Any, right: Any) -> Any:
        return NotImplemented

    def _equals(self, other: Any) -> bool:
        both = (entries_of(matrix, "==", may_have_dense_dims=True) for matrix in (self, other))
        return self._shape == other.shape and combine.are_equal(*both)

    def __eq__(self, other: object) -> Any:
        return self._equals(other) if is_sparse(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return not self._equals(other) if is_sparse(other) else NotImplemented

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError(
            f"{self!r} is sparse, where a dense array was expected: use toarray(), or to_scipy() "
            "for SciPy's own functions and operators"
        )
