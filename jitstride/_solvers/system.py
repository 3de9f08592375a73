"""A linear system as the solvers see it: checked, in one dtype, and here or across processes."""

import contextlib
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, for_kernel
from jitstride._interop.importing import as_csr, is_sparse
from jitstride._kernels import Array, vector
from jitstride._solvers.vectors import Space
from jitstride._sparse.arrays import DType, value_dtype
from jitstride._sparse.optimized import OptimizedOperator
from jitstride._sparse.products import Multipliable, accumulator_dtype

_OPTIMIZE_FROM_ENTRIES = 100_000
_OPTIMIZE_FROM_PRODUCTS = 40  # it costs about 10 products, and saves about 30% of each
_TRIAL_ITERATIONS = 4
_UNSCALED_RANGE = 2.0**-40, 2.0**40  # of the norm of b


class Partitioned:
    """A matrix whose rows, and whose vectors, are divided among processes."""

    def _local_size(self) -> int:
        """Return this process's length of the vectors of a square system."""
        raise NotImplementedError

    def _combine(self, number: Any) -> Any:
        """Return the sum of a number over all processes."""
        raise NotImplementedError

    def _gather_all(self, value: Any) -> list[Any]:
        """Return every process's value."""
        raise NotImplementedError

    def _together(self) -> contextlib.AbstractContextManager[None]:
        """Return a block that raises on every process if it raises on one."""
        raise NotImplementedError


def _as_operator(matrix: Any, name: str) -> Any:
    if is_sparse(matrix):
        return as_csr(matrix, name)
    if isinstance(matrix, Multipliable | Partitioned) or hasattr(matrix, "matvec"):
        return matrix
    return as_ndarray(matrix, name)


def _apply(operator: Any, x: Array, y: Array) -> None:
    if isinstance(operator, Multipliable | Partitioned):
        operator._multiply(x, y, 1.0, 0.0, False)  # type: ignore[union-attr]
    else:
        product = operator @ x if isinstance(operator, np.ndarray) else operator.matvec(x)
        np.copyto(y, as_ndarray(product, "a product").reshape(y.shape))


def _checked_vector(data: Any, name: str, size: int) -> Array:
    array = as_ndarray(data, name)
    if array.shape not in ((size,), (size, 1)):
        raise ValueError(f"{name} has shape {array.shape}, expected ({size},) or ({size}, 1)")
    return array.reshape(size)


def _checked_tolerance(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a real number >= 0, got {value!r}")
    return float(value)


def _jacobi_weights(matrix: Any) -> Array:
    source = matrix._tensor() if isinstance(matrix, OptimizedOperator) else matrix
    diagonal = getattr(source, "_diagonal", None) or getattr(source, "diagonal", None)
    if diagonal is None:
        raise TypeError(
            f"M='jacobi' needs the diagonal of A, which a {type(matrix).__name__} lacks"
        )
    values: Array = diagonal()
    if not values.all():
        row = int(np.argmin(values != 0)) + getattr(matrix, "row_range", range(0)).start
        raise ValueError(f"M='jacobi' divides by the diagonal of A, which is 0 in row {row}")
    return values


class System:
    """`A x = b` with its preconditioner, tolerance and iteration limit.

    A very large or small b is scaled by a power of two, so that squared norms stay in range.
    """

    def __init__(
        self,
        A: Any,
        b: Any,
        x0: Any,
        tolerances: tuple[Any, Any],
        maxiter: Any,
        M: Any,
        callback: Callable[[Array], Any] | None,
    ) -> None:
        spread = A if isinstance(A, Partitioned) else None
        with spread._together() if spread else contextlib.nullcontext():
            self._matrix, self._callback = _as_operator(A, "A"), callback
            shape = self._matrix.shape
            if len(shape) != 2 or shape[0] != shape[1]:
                raise ValueError(f"A has shape {shape}, expected a square matrix")
            size = spread._local_size() if spread else shape[0]
            rtol, atol = map(_checked_tolerance, tolerances, ("rtol", "atol"))
            self.maxiter = 10 * shape[0] if maxiter is None else maxiter
            if not isinstance(self.maxiter, numbers.Integral) or self.maxiter < 0:
                raise ValueError(f"maxiter must be an integer >= 0, got {maxiter!r}")
            if callback is not None and not callable(callback):
                raise TypeError(f"callback must be callable, got {type(callback).__name__}")
            diagonal = self._read_preconditioner(M, size)
            b, starts_at_mb = _checked_vector(b, "b", size), isinstance(x0, str) and x0 == "Mb"
            x0 = None if x0 is None or starts_at_mb else _checked_vector(x0, "x0", size)
            parts = {"A": self._matrix, "b": b, "x0": x0, "M": self._preconditioner}
            dtypes = [
                value_dtype(p.dtype, name) for name, p in parts.items() if hasattr(p, "dtype")
            ]
        if spread:
            settings = rtol, atol, self.maxiter, M is None, starts_at_mb
            everyone = spread._gather_all((dtypes, settings))
            if any(theirs != settings for _, theirs in everyone):
                raise ValueError("rtol, atol, maxiter and the use of M must agree on all ranks")
            dtypes = [dtype for theirs, _ in everyone for dtype in theirs]
        dtype: DType = np.result_type(*dtypes)
        dtype = accumulator_dtype(dtype) if dtype.kind in "fc" else np.dtype(float)
        self.space = space = Space(size, dtype, spread._combine if spread else None)
        self.weights = None if diagonal is None else 1 / diagonal.astype(dtype)

        self.b, self._scale = for_kernel(b, dtype), 1.0
        self.b_norm = space.norm(self.b)
        if 0 < self.b_norm < math.inf and not _UNSCALED_RANGE[0] < self.b_norm < _UNSCALED_RANGE[1]:
            limit = np.finfo(dtype).maxexp - 2
            self._scale = 2.0 ** max(-limit, min(limit, -math.frexp(self.b_norm)[1]))
            self.b, self.b_norm = self.b * self._scale, self.b_norm * self._scale
        self.tolerance = max(atol * self._scale, rtol * self.b_norm)
        self.x = np.zeros(size, dtype)
        if self.b_norm and starts_at_mb:
            self.x[:] = self.precondition(self.b, space.empty())
        elif self.b_norm and x0 is not None:
            self.x[:] = x0.astype(dtype) * self._scale
        self.iterations = 0
        self._may_optimize = hasattr(self._matrix, "optimize")

    def _read_preconditioner(self, M: Any, size: int) -> Array | None:
        """Keep a general preconditioner, or return the diagonal that Jacobi's divides by."""
        self._preconditioner = None
        if isinstance(M, str):
            if M != "jacobi":
                raise ValueError(f"M must be a matrix, an operator or 'jacobi', got {M!r}")
            return _jacobi_weights(self._matrix)
        if M is not None:
            self._preconditioner = M = _as_operator(M, "M")
            shape = (M._local_size(),) * 2 if isinstance(M, Partitioned) else M.shape
            if tuple(shape) != (size, size):
                raise ValueError(f"M has shape {shape}, expected {(size, size)}")
        return None

    @property
    def is_preconditioned(self) -> bool:
        """Whether `precondition` does anything."""
        return self.weights is not None or self._preconditioner is not None

    def multiply(self, x: Array, y: Array) -> None:
        """Set `y = A x`."""
        _apply(self._matrix, x, y)

    def precondition(self, r: Array, z: Array) -> Array:
        """Return `M r`: in `z`, or `r` itself if there is no preconditioner."""
        if self.weights is not None:
            self.space.run(vector.scale_by, self.weights, r, z)
        elif self._preconditioner is not None:
            _apply(self._preconditioner, r, z)
        return z if self.is_preconditioned else r

    def true_residual(self, r: Array) -> float:
        """Set `r = b - A x` and return its norm."""
        self.multiply(self.x, r)
        self.space.run(vector.scale_and_add, 1.0, self.b, -1.0, r)
        return self.space.norm(r)

    def solution(self) -> Array:
        """Return x in the caller's scale."""
        return self.x if self._scale == 1 else self.x / self._scale

    def finish_iteration(self, first_norm: float, norm: float) -> None:
        """Count an iteration, report it, and optimize A once enough of them seem to remain."""
        self.iterations += 1
        if self._callback is not None:
            self._callback(self.solution())
        if (
            self._may_optimize
            and self._expected_iterations(first_norm, norm) >= _OPTIMIZE_FROM_PRODUCTS
        ):
            self._may_optimize = False
            if getattr(self._matrix, "nnz", math.inf) >= _OPTIMIZE_FROM_ENTRIES:
                self._matrix = self._matrix.optimize()

    def _expected_iterations(self, first_norm: float, norm: float) -> float:
        allowed = self.maxiter - self.iterations
        if not self.tolerance:
            return allowed
        if self.iterations < _TRIAL_ITERATIONS or not self.tolerance < norm < math.inf:
            return 0
        gained = math.log(first_norm) - math.log(norm)
        needed = math.log(norm) - math.log(self.tolerance)
        return min(allowed, self.iterations * needed / gained if gained > 0 else math.inf)
