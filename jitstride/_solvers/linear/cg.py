"""Conjugate gradients: Hestenes and Stiefel, J. Res. Natl. Bur. Stand. 49 (1952) 409-436."""

import math
from collections.abc import Callable, Iterator
from typing import Literal

from numpy.typing import ArrayLike

from jitstride._formats.use import Use
from jitstride._kernels import Array, vector
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.linear.driver import RHO_BREAKDOWN, STEP_BREAKDOWN, Method, solve, usable
from jitstride._solvers.linear.system import System


def _steps(system: System, r: Array, unit: float) -> Iterator[float]:
    space, x, M = system.space, system.x, system.tuned.preconditioner
    p, q = system.carry([space.empty(), space.empty()])
    z = q if M else r  # q is free by the time that z is needed
    rho = space.apply_dot(M, r, z) if M else space.dot(r, r)
    space.run(vector.scale_and_add, 1.0, z, 0.0, p)
    while True:
        M = system.tuned.preconditioner
        curvature = space.apply_dot(system.tuned.matrix, p, q)
        step = usable(rho, RHO_BREAKDOWN) / usable(curvature, STEP_BREAKDOWN)
        squares = space.reduce(vector.step_residual, usable(step, STEP_BREAKDOWN), q, r)
        norm, previous = unit * math.sqrt(squares.real), rho
        rho = space.apply_dot(M, r, z) if M and norm > system.aim else squares
        space.run(vector.step_and_turn, step * unit, rho / previous, z, p, x)
        yield norm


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
    residuals: list[float] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a Hermitian positive definite `A` by conjugate gradients.

    Args:
        A: Any of our matrices, SciPy's, a dense array, or an object with `shape` and `matvec`.
        b: The right-hand side, of shape (n,) or (n, 1); or several, as (n, k). They are solved in
            turn, with one tuning and one preconditioner, and x is then (n, k) too.
        x0: Where to start; by default 0. "Mb" starts from the preconditioned `b`.
        rtol: The goal is `norm(b - A @ x) <= max(rtol * norm(b), atol)`.
        atol: See `rtol`.
        maxiter: The most iterations; by default 10 n.
        M: An approximate inverse of `A`: "jacobi", "amg", "direct", the result of `amg` or `splu`,
            a matrix of those kinds, a function of the residual, or an object with `solve`, such as
            SciPy's `spilu`.
        callback: Is called with x after each iteration.
        residuals: A list, to which each step appends the norm of its residual.

    Returns:
        `(x, info)`. `info` is 0 only if this x meets the goal. It is the number of iterations if
        they ran out or rounding stopped progress, -10 or -11 for a breakdown, and -12 for NaN or
        infinity; x is then no worse than `x0`. For several columns it is the first that is not 0.

    Raises:
        ValueError: A shape or a limit is wrong, or a named `M` meets a zero on the diagonal.

    >>> x, info = js.linalg.cg(js.CSRTensor.from_dense([[4, 1], [1, 3]]), [5, 4], M="jacobi")
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    system = System(A, b, x0, M, (rtol, atol), Progress(A, maxiter, callback, residuals))
    return solve(Method(_steps, Use(1, may_round=True), minimises_energy=True), system)
