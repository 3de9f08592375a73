"""The product methods that every matrix-like object shares: checks, dtypes, `out` and scaling."""

from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, checked_output, for_kernel
from jitstride._copy import gathered
from jitstride._kernels import Array
from jitstride._kernels.vector import scale_and_add
from jitstride._runtime.threads import tasks_for
from jitstride._sparse.arrays import DType, value_dtype
from jitstride._sparse.convert import ready_to_promote
from jitstride._sparse.pattern import CsrPattern, Pattern
from jitstride._strided.copying import assign
from jitstride._strided.tensor import Tensor, wrap

_FLOAT32 = np.dtype(np.float32)
_SCALED_IN_KERNELS = frozenset(map(np.dtype, "fdFD"))


def accumulator_dtype(dtype: DType) -> DType:
    """Return the dtype in which a result is summed."""
    return _FLOAT32 if dtype.char == "e" else dtype


def checked_scalar(value: Any, name: str) -> Any:
    """Return a number as a Python or NumPy scalar, which promote differently."""
    if type(value) in (int, float, complex, bool):
        return value
    array = as_ndarray(value, name)
    if array.ndim or array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must be a number, got {value!r}")
    return array[()]


def kernel_scalars(dtype: DType, *numbers: Any) -> list[Any]:
    """Return numbers in one type, so that few signatures are compiled."""
    if dtype.kind == "c" and any(number.imag for number in numbers):
        return [complex(number) for number in numbers]
    return [float(number.real) for number in numbers]


def scaled(factor: Any, array: Array) -> Array:
    """Return `factor * array`, except that the integer 1 does not promote booleans."""
    return array if type(factor) is int and factor == 1 else factor * array


def multiply_entries(
    pattern: Pattern, values: Array, x: Array, y: Array, alpha: Any, beta: Any, transposed: bool
) -> None:
    """Set `y = alpha A x + beta y`, or that with A's transpose, by the kernel that suits."""
    if values.dtype is not y.dtype:
        pattern, values = ready_to_promote(pattern, values, y.dtype)
    if x.ndim == 1 and not transposed and isinstance(pattern, CsrPattern):
        pattern.multiply(values, x, y, alpha, beta)
        return
    product = y if beta == 0 else np.empty_like(y)
    (pattern.multiply_transposed if transposed else pattern.multiply_block)(values, x, product)
    if alpha != 1 or beta != 0:
        scale_and_add(tasks_for(y.size // 2), alpha, product.reshape(-1), beta, y.reshape(-1))


class Multipliable:
    """Products with dense vectors and blocks, given `shape`, `dtype` and `_multiply`."""

    __array_ufunc__ = None  # makes `ndarray @ self` defer to `__rmatmul__`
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

    def _multiply(self, x: Array, y: Array, alpha: Any, beta: Any, transposed: bool) -> None:
        """Set `y = alpha A x + beta y`. The arrays are kernel-ready, distinct and of one dtype;
        alpha is 1 and beta 0 unless that is a float or complex dtype."""
        raise NotImplementedError

    def _reads(self, array: Array) -> bool:
        """Return whether a product may read memory that `array` covers."""
        return False

    def _matrix_shape(self, operation: str) -> tuple[int, int]:
        if len(self._shape) != 2:
            raise ValueError(
                f"{operation} needs a 2-D matrix, but shape {self._shape} has dense dimensions"
            )
        return self._shape[0], self._shape[1]

    def _product(
        self, x: Array, out: Any = None, alpha: Any = 1, beta: Any = 0, transposed: bool = False
    ) -> Array:
        rows, cols = self._matrix_shape("a product")[:: -1 if transposed else 1]
        if not 1 <= x.ndim <= 2 or len(x) != cols:
            raise ValueError(
                f"cannot multiply a ({rows}, {cols}) matrix by an operand of shape {x.shape}: "
                f"expected ({cols},) or ({cols}, k)"
            )
        dtype = self._dtype
        if x.dtype is not dtype:
            dtype = np.promote_types(dtype, value_dtype(x.dtype, "the dense operand"))
        summed_in, shape = accumulator_dtype(dtype), (rows, *x.shape[1:])
        x = for_kernel(x, summed_in)
        result_dtype, is_scaled = dtype, type(alpha) is not int or alpha != 1
        if is_scaled:
            alpha = checked_scalar(alpha, "alpha")
            result_dtype = np.result_type(dtype, alpha)
        if type(beta) is not int:
            beta = checked_scalar(beta, "beta")
        if beta != 0 and out is None:
            raise ValueError(f"beta is {beta}, so `out` must be given to be scaled and added")
        if beta != 0 and (type(beta) is not int or beta != 1):
            result_dtype = np.result_type(result_dtype, beta)
        target = (
            np.empty(shape, result_dtype)
            if out is None
            else checked_output(out, shape, result_dtype)
        )
        if 0 in shape[1:]:
            return target

        is_scaled = is_scaled or beta != 0
        is_direct = result_dtype == summed_in and (not is_scaled or dtype in _SCALED_IN_KERNELS)
        if out is not None:
            is_direct = is_direct and target.dtype == summed_in and target.flags.carray
            is_direct = is_direct and not np.may_share_memory(target, x) and not self._reads(target)
        y = target if is_direct else np.empty(shape, summed_in)
        a, b = kernel_scalars(dtype, alpha, beta) if is_direct and is_scaled else (1.0, 0.0)
        if x.ndim == 2 and shape[1] == 1:
            self._multiply(x[:, 0], y[:, 0], a, b, transposed)
        else:
            self._multiply(x, y, a, b, transposed)
        if not is_direct:
            y = scaled(alpha, y)
            if beta != 0:
                y = y + scaled(beta, target.astype(accumulator_dtype(target.dtype), copy=False))
            elif result_dtype.char == "e":
                y = y.astype(result_dtype)
            assign(target, y)
        return target

    def _is_plain_vector(self, x: Any, axis: int) -> bool:
        """Spot the common case, for which the general checks take longer than a small product."""
        return (
            type(x) is np.ndarray
            and x.dtype is self._dtype
            and x.dtype.char != "e"
            and len(self._shape) == 2
            and x.shape == (self._shape[axis],)
            and x.flags.carray
        )

    def _operand_product(self, x: Any, array: Array, out: Any, alpha: Any, beta: Any) -> Any:
        result = self._product(array, out, alpha, beta)
        return like(x, result) if out is None else out

    def mv(self, x: Any, *, out: Any = None, alpha: Any = 1, beta: Any = 0) -> Any:
        """Return `alpha * A @ x + beta * out` for `x` of shape (n,) or (n, 1).

        The result is `out` if given, a Tensor for a Tensor `x`, and else an ndarray.
        """
        if (
            type(alpha) is type(beta) is int
            and (alpha, beta) == (1, 0)
            and self._is_plain_vector(out, 0)
            and self._is_plain_vector(x, 1)
            and not (np.may_share_memory(out, x) or self._reads(out))
        ):
            self._multiply(x, out, 1.0, 0.0, False)
            return out
        array = as_ndarray(x, "x")
        if array.ndim == 2 and array.shape[1] != 1:
            raise ValueError(
                f"x has shape {array.shape}, expected (n,) or (n, 1): use mm for blocks"
            )
        return self._operand_product(x, array, out, alpha, beta)

    def mm(self, x: Any, *, out: Any = None, alpha: Any = 1, beta: Any = 0) -> Any:
        """Return `alpha * A @ x + beta * out` for `x` of shape (n, k)."""
        array = as_ndarray(x, "x")
        if array.ndim != 2:
            raise ValueError(f"x has shape {array.shape}, expected (n, k): use mv for vectors")
        return self._operand_product(x, array, out, alpha, beta)

    def __matmul__(self, x: Any) -> Any:
        if self._is_plain_vector(x, 1):
            y = np.empty(self._shape[0], x.dtype)
            self._multiply(x, y, 1.0, 0.0, False)
            return y
        if isinstance(x, Multipliable):
            return self._times_matrix(x)
        return like(x, self._product(as_ndarray(x, "the right operand")))

    def _times_matrix(self, other: "Multipliable") -> Any:
        return NotImplemented

    def __rmatmul__(self, x: Any) -> Any:
        if isinstance(x, Multipliable):
            return NotImplemented
        array = as_ndarray(x, "the left operand")
        if not 1 <= array.ndim <= 2 or array.shape[-1] != self._shape[0]:
            raise ValueError(f"cannot multiply shape {array.shape} by a matrix of {self._shape}")
        result = self._product(array.T, transposed=True).T
        return like(x, result if result.flags.c_contiguous else gathered(result))

    def _adjoint_product(self, x: Any) -> Any:
        array = as_ndarray(x, "x")
        if self._dtype.kind != "c":
            return like(x, self._product(array, transposed=True))
        result = self._product(array.conj(), transposed=True)
        return like(x, np.conjugate(result, out=result))

    def matvec(self, x: Any) -> Any:
        """Return `A @ x`, under the name that SciPy's solvers call."""
        return self.mv(x)

    def matmat(self, x: Any) -> Any:
        """Return `A @ x` for a block, under the name that SciPy's solvers call."""
        return self.mm(x)

    def rmatvec(self, x: Any) -> Any:
        """Return `A.H @ x`, under the name that SciPy's solvers call."""
        return self._adjoint_product(x)

    def rmatmat(self, x: Any) -> Any:
        """Return `A.H @ x` for a block, under the name that SciPy's solvers call."""
        return self._adjoint_product(x)

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError(f"{self!r} is sparse, where a dense array was expected: use toarray()")


def like(operand: Any, result: Array) -> Any:
    """Return a dense result as a Tensor for a Tensor operand, and else as it is."""
    return wrap(result) if isinstance(operand, Tensor) else result
