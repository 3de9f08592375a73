"""BiCGSTAB: van der Vorst, SIAM J. Sci. Stat. Comput. 13 (1992) 631-644."""

import math
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from jitstride._formats.use import Use
from jitstride._kernels import Array, vector
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.linear.driver import (
    RHO_BREAKDOWN,
    STEP_BREAKDOWN,
    Breakdown,
    Method,
    solve,
    usable,
)
from jitstride._solvers.linear.system import System


def _steps(system: System, r: Array, unit: float) -> Iterator[float]:
    space, x, M = system.space, system.x, system.tuned.preconditioner
    shadow, p, v, t = system.carry([space.copy(r), space.copy(r), space.empty(), space.empty()])
    p_hat, s_hat = system.carry([space.empty(), space.empty()]) if M else (p, r)
    rho, one = space.dot(shadow, r), space.scalar(1)
    noise = float(np.finfo(space.dtype).eps) ** 2 * math.sqrt(rho.real)
    while True:
        if M := system.tuned.preconditioner:
            M.apply(p, p_hat, 1.0, 0.0)
        system.tuned.matrix.apply(p_hat, v, 1.0, 0.0)
        step = usable(rho, RHO_BREAKDOWN) / usable(space.dot(shadow, v), STEP_BREAKDOWN)
        squares = space.reduce(vector.step_residual, usable(step, STEP_BREAKDOWN), v, r)
        if (norm := unit * math.sqrt(squares.real)) <= system.aim:
            space.run(vector.scale_and_add, step * unit, p_hat, one, x)
            yield norm
            return
        if M:
            M.apply(r, s_hat, 1.0, 0.0)
        system.tuned.matrix.apply(s_hat, t, 1.0, 0.0)
        omega = usable(space.dot(t, r) / usable(space.dot(t, t), STEP_BREAKDOWN), STEP_BREAKDOWN)
        space.run(vector.three_terms, (one, step * unit, omega * unit), (x, p_hat, s_hat), x)
        norm = math.sqrt(space.reduce(vector.step_residual, omega, t, r).real)
        yield unit * norm
        previous, rho = rho, space.dot(shadow, r)
        if abs(rho) <= noise * norm:  # the residual has become orthogonal to its shadow
            raise Breakdown(RHO_BREAKDOWN)
        beta = rho / previous * (step / omega)
        space.run(vector.three_terms, (one, beta, -beta * omega), (r, p, v), p)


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
    residuals: list[float] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a general square `A` by BiCGSTAB, which restarts after a breakdown.

    The arguments, the result and the errors are those of `cg`.

    >>> x, info = js.linalg.bicgstab(js.CSRTensor.from_dense([[4, 1], [0, 3]]), [5, 3])
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    system = System(A, b, x0, M, (rtol, atol), Progress(A, maxiter, callback, residuals))
    return solve(Method(_steps, Use(2)), system)
