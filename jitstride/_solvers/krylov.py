"""Conjugate gradients and BiCGSTAB. Each step returns to Python, so Ctrl-C is prompt."""

import cmath
import math
from collections.abc import Callable
from typing import Any

from jitstride._kernels import Array, vector
from jitstride._solvers.system import System

# Values of `info`. The first two are SciPy's.
RHO_BREAKDOWN, STEP_BREAKDOWN, NOT_FINITE = -10, -11, -12
_RESTART_GAIN = 0.9  # a restart must shrink the true residual so much, or rounding has won


class _Breakdown(Exception):
    """Carries the `info` of a method that cannot go on."""


def _usable(number: Any, info: int) -> Any:
    if not cmath.isfinite(number):
        raise _Breakdown(NOT_FINITE)
    if number == 0:
        raise _Breakdown(info)
    return number


def _run_cg(system: System, r: Array, first_norm: float) -> None:
    space, x = system.space, system.x
    p, q = space.empty(), space.empty()
    z = q if system.is_preconditioned else r  # q is free by the time that z is needed

    def precondition(squares: Any) -> Any:
        if system.weights is not None:
            return space.reduce(vector.scale_and_dot, system.weights, r, z)
        return space.dot(r, system.precondition(r, z)) if system.is_preconditioned else squares

    rho = precondition(space.dot(r, r))
    space.run(vector.scale_and_add, 1.0, z, 0.0, p)
    while system.iterations < system.maxiter:
        system.multiply(p, q)
        step = _usable(rho, RHO_BREAKDOWN) / _usable(space.dot(p, q), STEP_BREAKDOWN)
        squares = space.reduce(vector.step_residual, _usable(step, STEP_BREAKDOWN), q, r)
        norm = math.sqrt(squares.real)
        previous, rho = rho, precondition(squares) if norm > system.tolerance else squares
        space.run(vector.step_and_turn, step, rho / previous, z, p, x)
        system.finish_iteration(first_norm, norm)
        if norm <= system.tolerance:
            return


def _run_bicgstab(system: System, r: Array, first_norm: float) -> None:
    space, x = system.space, system.x
    shadow, p, v, t = r.copy(), r.copy(), space.empty(), space.empty()
    p_room, s_room = (space.empty(), space.empty()) if system.is_preconditioned else (p, r)
    rho = space.dot(shadow, r)
    while system.iterations < system.maxiter:
        p_hat = system.precondition(p, p_room)
        system.multiply(p_hat, v)
        step = _usable(rho, RHO_BREAKDOWN) / _usable(space.dot(shadow, v), STEP_BREAKDOWN)
        squares = space.reduce(vector.step_residual, _usable(step, STEP_BREAKDOWN), v, r)
        if (norm := math.sqrt(squares.real)) <= system.tolerance:
            space.run(vector.scale_and_add, step, p_hat, space.scalar(1), x)
            system.finish_iteration(first_norm, norm)
            return
        s_hat = system.precondition(r, s_room)
        system.multiply(s_hat, t)
        omega = space.dot(t, r) / _usable(space.dot(t, t), STEP_BREAKDOWN)
        space.run(vector.add_two, step, p_hat, _usable(omega, STEP_BREAKDOWN), s_hat, x, x)
        norm = math.sqrt(space.reduce(vector.step_residual, omega, t, r).real)
        system.finish_iteration(first_norm, norm)
        if norm <= system.tolerance:
            return
        previous, rho = rho, space.dot(shadow, r)
        beta = rho / previous * (step / omega)
        space.run(vector.add_two, beta, p, -beta * omega, v, r, p)


def _solve(method: Callable[[System, Array, float], None], system: System) -> tuple[Array, int]:
    """Iterate until the true residual is small enough, restarting where the updated one drifted."""
    r, best, info = system.space.empty(), math.inf, 0
    while system.b_norm != 0:
        norm = system.true_residual(r)
        if not math.isfinite(norm + system.b_norm):
            return system.solution(), NOT_FINITE
        if norm <= system.tolerance:
            break
        if info or system.iterations >= system.maxiter or norm > _RESTART_GAIN * best:
            return system.solution(), info or max(1, system.iterations)
        best = norm
        try:
            method(system, r, norm)
        except _Breakdown as breakdown:
            (info,) = breakdown.args
    x = system.solution()
    return x, 0 if x is system.x or math.isfinite(system.space.norm(x)) else NOT_FINITE


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a Hermitian positive definite `A` by conjugate gradients.

    The arguments are SciPy's, and `M` may also be "jacobi". Return `(x, info)`. `info` is 0 only if
    `norm(b - A @ x) <= max(rtol * norm(b), atol)`; it is the number of iterations if they ran out
    or rounding stopped progress, -10 or -11 for a breakdown, and -12 for NaN or infinity.
    """
    return _solve(_run_cg, System(A, b, x0, (rtol, atol), maxiter, M, callback))


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a general square `A` by BiCGSTAB. Arguments and result are as in `cg`."""
    return _solve(_run_bicgstab, System(A, b, x0, (rtol, atol), maxiter, M, callback))
