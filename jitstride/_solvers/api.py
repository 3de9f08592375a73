"""The public solvers. Each names its method, and leaves the rest to the driver."""

from collections.abc import Callable
from typing import Literal

from numpy.typing import ArrayLike

from jitstride._kernels import Array
from jitstride._operator import Use
from jitstride._solvers.bicgstab import stabilized_bicg
from jitstride._solvers.cg import conjugate_gradients
from jitstride._solvers.driver import solve
from jitstride._solvers.system import System


def cg(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a Hermitian positive definite `A` by conjugate gradients.

    Args:
        A: Any of our matrices, SciPy's, a dense array, or an object with `shape` and `matvec`.
        b: The right-hand side, of shape (n,) or (n, 1).
        x0: Where to start; by default 0. "Mb" starts from the preconditioned `b`.
        rtol: The goal is `norm(b - A @ x) <= max(rtol * norm(b), atol)`.
        atol: See `rtol`.
        maxiter: The most iterations; by default 10 n.
        M: An approximate inverse of `A`: a matrix of those kinds, a function of the residual, or
            "jacobi".
        callback: Is called with x after each iteration.

    Returns:
        `(x, info)`. `info` is 0 only if this x meets the goal. It is the number of iterations if
        they ran out or rounding stopped progress, -10 or -11 for a breakdown, and -12 for NaN or
        infinity.

    Raises:
        ValueError: A shape or a limit is wrong, or "jacobi" meets a zero on the diagonal.

    >>> x, info = js.linalg.cg(js.CSRTensor.from_dense([[4, 1], [1, 3]]), [5, 4], M="jacobi")
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    step = Use(products=1, is_hermitian=True)
    return solve(conjugate_gradients, System(A, b, x0, (rtol, atol, maxiter), M, callback, step))


def bicgstab(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a general square `A` by BiCGSTAB, which restarts after a breakdown.

    The arguments, the result and the errors are those of `cg`.

    >>> x, info = js.linalg.bicgstab(js.CSRTensor.from_dense([[4, 1], [0, 3]]), [5, 3])
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    step = Use(products=2)
    return solve(stabilized_bicg, System(A, b, x0, (rtol, atol, maxiter), M, callback, step))
