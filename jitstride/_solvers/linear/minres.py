"""MINRES: Paige and Saunders, SIAM J. Numer. Anal. 12 (1975) 617-629."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from jitstride._formats.use import Use
from jitstride._kernels import Array, vector
from jitstride._solvers.common.hermitian import checked_hermitian
from jitstride._solvers.common.inputs import agreeing, checked_number
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.krylov.basis import IndefiniteError
from jitstride._solvers.linear.driver import RHO_BREAKDOWN, STEP_BREAKDOWN, Method, solve, usable
from jitstride._solvers.linear.system import System

_ROUNDING = 16  # times eps, in one step


class _Condition:
    """Estimates the condition number as `norm(A) * norm(w)`, for each new search direction w.

    `w = (v - near * w1 - far * w2) / gamma`, where v is a unit vector orthogonal to the two earlier
    directions. So the Gram matrix of the last two follows from those scalars alone.
    """

    def __init__(self) -> None:
        self._size = 0.0
        self._gram = 0.0, 0.0, 0.0  # of the last two directions, times the size squared

    def extend(self, far: float, near: float, gamma: float) -> float:
        growth, self._size = gamma / self._size if self._size else 1.0, max(self._size, gamma)
        last, mixed, older = (item * max(1.0, growth * growth) for item in self._gram)
        far, near, size = far / gamma, near / gamma, self._size / gamma
        squares = size * size + near * near * last + 2 * near * far * mixed + far * far * older
        self._gram = squares, -near * last - far * mixed, last
        return math.sqrt(abs(squares))


def _length(squares: Any) -> float:
    if squares.real < 0:
        raise IndefiniteError(
            "minres needs a positive definite M, but r @ M @ r < 0 for a residual r"
        )
    return math.sqrt(squares.real and usable(squares.real, RHO_BREAKDOWN))


def _steps(system: System, r: Array, unit: float) -> Iterator[float]:
    """The Lanczos vectors `v` and `z = M v` are not normalised: each is `beta` times too long."""
    space, M = system.space, system.tuned.preconditioner
    v, z = system.carry([space.copy(r), space.empty()]) if M else (r, r)
    q, old_v, w, old_w = system.carry([space.empty(), space.zeros(), space.zeros(), space.zeros()])
    beta = usable(_length(space.apply_dot(M, v, z) if M else space.dot(v, v)), RHO_BREAKDOWN)
    old_beta, remainder, condition = beta, beta, _Condition()
    c, s, above, far_above = -1.0, 0.0, 0.0, 0.0
    rounding = _ROUNDING * float(np.finfo(space.dtype).eps)
    while True:
        M = system.tuned.preconditioner
        system.tuned.matrix.apply(z, q, 1.0, 0.0)
        dot = space.reduce(vector.add_and_dot, 1 / beta, q, -beta / old_beta, old_v, z)
        alpha = dot.real / beta
        squares = space.reduce(vector.step_residual, alpha / beta, v, old_v)
        new_beta = _length(space.apply_dot(M, old_v, q) if M else squares)

        # The last two rotations, and a new one, turn this column of the tridiagonal matrix.
        near, pivot = c * above + s * alpha, s * above - c * alpha
        far, far_above, above = far_above, s * new_beta, -c * new_beta
        gamma = usable(math.hypot(pivot, new_beta), STEP_BREAKDOWN)
        # At a least-squares solution of a singular system, rounding errors outweigh what the next
        # two steps could gain. Going on would blow x up.
        if rounding * condition.extend(far, near, gamma) > max(abs(c), abs(pivot) / gamma):
            return
        c, s = pivot / gamma, new_beta / gamma
        step, remainder = c * remainder, s * remainder
        factors = 1 / beta / gamma, -near / gamma, -far / gamma
        space.run(vector.turn_and_step, factors, (z, w, old_w), step * unit, system.x)

        v, old_v, w, old_w, beta, old_beta = old_v, v, old_w, w, new_beta, beta
        z, q = (q, z) if M else (v, q)
        norm = remainder
        if M and beta:  # the remainder is then in M's norm, so r is updated too
            factor = -remainder * c / beta
            norm = math.sqrt(space.reduce(vector.add_and_dot, factor, v, s * s, r, r).real)
        yield unit * norm


def minres(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: Callable[[Array], object] | None = None,
    show: bool = False,
    check: bool = False,
    residuals: list[float] | None = None,
) -> tuple[Array, int]:
    """Solve `(A - shift I) x = b` for a Hermitian `A`, which may be indefinite, by MINRES.

    The other arguments and the result are those of `cg`. So is the goal, which is stricter than
    that of SciPy's `minres`.

    Args:
        shift: A real number. A named `M` is built from `A` without it.
        maxiter: The most iterations; by default 5 n.
        M: As for `cg`; it must be positive definite. "jacobi" takes the diagonal's absolute values.
        show: Whether to print how the solve ended.
        check: Whether to test first that `A` and `M` are Hermitian, as `eigsh` does.

    Raises:
        ValueError: As for `cg`; or `check` fails, or `M` turns out not to be positive definite.

    >>> x, info = js.linalg.minres(js.CSRTensor.from_dense([[2, 1], [1, 0]]), [3, 1])
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    with agreeing(A) as shared:
        shared += (shift := checked_number(shift, "shift", least=-math.inf)), bool(check)
    progress = Progress(A, maxiter, callback, residuals)
    system = System(A, b, x0, M, (rtol, atol), progress, is_definite=True)
    if shift:
        system.tuned.shift(shift)
    if check:
        for name, operator in ("A", system.tuned.given), ("M", system.tuned.preconditioner):
            if operator:
                checked_hermitian(operator, system.space, name)
    x, info = solve(Method(_steps, Use(1, may_round=True), iterations=5), system)
    if show:
        outcome = f"missed (info {info})" if info else "reached"
        print(f"minres {outcome} a residual of {system.tolerance:.3g} in {progress.steps} steps")
    return x, info
