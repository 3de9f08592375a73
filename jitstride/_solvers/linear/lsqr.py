"""LSQR: Paige and Saunders, ACM Trans. Math. Softw. 8 (1982) 43-71."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import for_kernel
from jitstride._entries import values
from jitstride._formats.use import Use
from jitstride._interop.operators import as_matrix_operator
from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers.common import inputs
from jitstride._solvers.common.row_sizes import inverted, row_sizes, weighted_norm
from jitstride._solvers.common.tuned import Tuned
from jitstride._solvers.krylov.golub_kahan import GolubKahan

# Values of `istop`, which are SciPy's.
SOLVED, MINIMISED, ILL_CONDITIONED, LIMIT = 1, 2, 3, 7
_TO_ROUNDING = 3  # is added to the first three for "as far as rounding allows"
_TUNED_AFTER_STEPS, _EXPECTED_STEPS = 12, 150
_ROUNDING = 100  # times eps, in a residual computed afresh
_MARGIN = 10  # by which a goal may be missed at the scale of the rows or columns
_SAMPLES = 3  # for their sizes
Result = tuple[Array, int, int, float, float, float, float, float, float, Array]


class _Norms(NamedTuple):
    residual: float  # with the damping term
    gradient: float  # `norm(A^H r)`, over that
    matrix: float
    condition: float
    x: float


class _Goal(NamedTuple):
    atol: float
    btol: float
    conlim: float
    b_norm: float

    def met_by(self, norms: _Norms) -> int:
        if norms.residual <= self.btol * self.b_norm + self.atol * norms.matrix * norms.x:
            return SOLVED
        if norms.gradient <= self.atol * norms.matrix:
            return MINIMISED
        return ILL_CONDITIONED if norms.condition >= self.conlim else 0

    def reason(self, norms: _Norms, eps: float) -> int:
        """Return `istop`, or 0 to go on."""
        at_rounding = _Goal(eps, eps, 1 / eps, self.b_norm).met_by(norms)
        return self.met_by(norms) or (at_rounding and at_rounding + _TO_ROUNDING)


def _iterate(
    tuned: Tuned, r: Array, x: Array, damp: float, limit: int
) -> Iterator[tuple[int, _Norms]]:
    """Improve x, whose residual is r. Yield the number of steps and the estimated norms.

    It ends before the `limit` only if the Krylov space does.
    """
    domain, sides = tuned.domain, GolubKahan(tuned, r)
    v, phibar, rhobar, damped, inverse_norm = sides.v, sides.beta, sides.alpha, 0.0, 0.0
    norms, w = _Norms(phibar, sides.alpha, 0.0, 0.0, domain.norm(x)), domain.copy(v.stored)
    yield 0, norms
    if not (sides.alpha and sides.beta):
        return
    for steps in range(1, limit + 1):
        if steps == _TUNED_AFTER_STEPS:
            products = min(limit - steps, _EXPECTED_STEPS)
            tuned.tune(Use(products + 1, adjoint_products=products + 1))
        alpha, w_scale = sides.alpha, v.length  # w is stored as v was
        sides.step()
        diagonal = math.hypot(rhobar, damp)
        if not (rho := math.hypot(diagonal, sides.beta)) or not diagonal:
            yield steps, norms._replace(gradient=0.0)
            return
        damped, phibar = math.hypot(damped, damp / diagonal * phibar), rhobar / diagonal * phibar
        cosine, sine = diagonal / rho, sides.beta / rho
        phi, phibar, rhobar = cosine * phibar, sine * phibar, -cosine * sides.alpha
        inverse_norm = math.hypot(inverse_norm, domain.norm(w) / w_scale / rho)
        turn = -sine * sides.alpha / rho * v.length / w_scale
        domain.run(vector.step_and_turn, phi / rho / w_scale, turn, v.stored, w, x)
        matrix, residual = (
            math.hypot(norms.matrix, alpha, sides.beta, damp),
            math.hypot(phibar, damped),
        )
        gradient = residual and abs(rhobar * (phibar / residual))
        norms = _Norms(residual, gradient, matrix, matrix * inverse_norm, domain.norm(x))
        yield steps, norms


def _residual(tuned: Tuned, b: Array, x: Array) -> Array:
    tuned.given.apply(x, r := tuned.space.empty(), 1.0, 0.0)
    tuned.space.run(vector.scale_and_add, 1.0, b, -1.0, r)
    return r


class _Check:
    """Tests an x against the goals, with the caller's own matrix.

    The goals hold `norm(A)`, so a heavily weighted row or column could excuse any error in the
    others. Each is therefore tested again with the rows, or the columns, divided by their sizes,
    and with the size of the terms of `A x` or `A^H r` in place of the product of norms.
    """

    def __init__(self, tuned: Tuned, b: Array, start: Array, damp: float, goal: _Goal) -> None:
        self._tuned, self._b, self._start, self._damp, self._goal = tuned, b, start, damp, goal
        self._eps = float(np.finfo(b.dtype).eps)

    def measure(self, x: Array) -> None:
        """Set the residual's norm, `plain` and `whole` with damping, and `gradient` over that."""
        tuned, damp, self._x = self._tuned, self._damp, x
        tuned.domain.run(
            vector.scale_and_add, -1.0, self._start, 1.0, moved := tuned.domain.copy(x)
        )
        self._r, self._slope = _residual(tuned, self._b, x), tuned.domain.zeros()
        self.plain = tuned.space.norm(self._r)
        self.whole = math.hypot(self.plain, damp * tuned.domain.norm(moved))
        if self.whole > np.finfo(x.dtype).tiny:  # the two vectors are kept divided by it
            tuned.space.run(vector.scale_and_add, 1 / self.whole, self._r, 0.0, self._r)
            tuned.given.adjoint().apply(self._r, self._slope, 1.0, 0.0)
            tuned.domain.run(
                vector.scale_and_add, -damp * (damp / self.whole), moved, 1.0, self._slope
            )
        self.gradient = tuned.domain.norm(self._slope)

    def excess(self, reason: int, steps: int) -> float:
        """Return the factor by which the last x misses a goal at its own scale."""
        tuned, goal, rounding = self._tuned, self._goal, _ROUNDING * self._eps
        # The goals' norm of A is a Frobenius norm, which grows with the root of the steps.
        atol = _MARGIN * goal.atol * math.sqrt(steps) + rounding
        terms = row_sizes(tuned.matrix, tuned.space, self._x, _SAMPLES)
        if reason % _TO_ROUNDING == SOLVED:
            space, weights = tuned.space, self._weights(tuned.matrix, tuned.space)
            error = self.whole * weighted_norm(space, weights, self._r)
            allowed = (_MARGIN * goal.btol + rounding) * weighted_norm(space, weights, self._b)
            allowed += atol * weighted_norm(space, weights, terms)
        else:
            space, weights = tuned.domain, self._weights(tuned.adjoint, tuned.domain)
            error = weighted_norm(space, weights, self._slope)
            # The residual has the rounding errors of `A x`, whatever its own size.
            tuned.space.run(
                vector.scale_and_add, rounding / (self.whole or 1) / atol, terms, 0.0, terms
            )
            tuned.space.run(vector.keep_largest, self._r, terms)
            slope_terms = row_sizes(tuned.adjoint, space, terms, _SAMPLES)
            allowed = atol * weighted_norm(space, weights, slope_terms)
        return error and (error / allowed if allowed else math.inf)

    def _weights(self, operator: Operator, space: Space) -> Array:
        sizes = values.apply(np.add, row_sizes(operator, space, samples=_SAMPLES), self._damp)
        return inverted(space, sizes)


def _confirmed(reason: int, goal: _Goal, norms: _Norms, eps: float) -> int:
    """Return the `istop` that norms computed afresh bear out."""
    if reason not in (SOLVED, MINIMISED, SOLVED + _TO_ROUNDING, MINIMISED + _TO_ROUNDING):
        return reason
    if reason % _TO_ROUNDING == MINIMISED and norms.gradient <= goal.atol * norms.matrix:
        return reason
    if met := goal._replace(conlim=math.inf).met_by(norms):
        return reason if met == reason % _TO_ROUNDING else met
    noise = _ROUNDING * eps * (goal.b_norm + norms.matrix * norms.x)
    if norms.residual <= noise + goal.btol * goal.b_norm + goal.atol * norms.matrix * norms.x:
        return SOLVED + _TO_ROUNDING
    is_flat = norms.gradient <= norms.matrix * (goal.atol + noise / norms.residual)
    return MINIMISED + _TO_ROUNDING if is_flat else LIMIT


def _solve(
    tuned: Tuned, b: Array, start: Array, x: Array, damp: float, goal: _Goal, limit: int
) -> tuple[int, int, _Norms, float]:
    """Improve x. Return `istop`, the steps, the norms, and the residual's without damping."""
    check, eps, aim = _Check(tuned, b, start, damp, goal), float(np.finfo(x.dtype).eps), goal
    for steps, norms in _iterate(tuned, _residual(tuned, b, x), x, damp, limit):
        reason = (
            aim.reason(norms, eps) if steps else LIMIT * bool(norms.residual and norms.gradient)
        )
        if steps and reason:
            check.measure(x)
            if reason % _TO_ROUNDING == 0 or (excess := check.excess(reason, steps)) <= 1:
                break
            if reason > _TO_ROUNDING:
                reason = ILL_CONDITIONED + _TO_ROUNDING
                break
            aim = aim._replace(atol=aim.atol / (2 * excess), btol=aim.btol / (2 * excess))
    else:
        check.measure(x)
        reason = LIMIT if steps else reason
    norms = norms._replace(residual=check.whole, gradient=check.gradient)
    return _confirmed(reason, goal, norms, eps), steps, norms, check.plain


def lsqr(
    A: object,
    b: ArrayLike,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: Literal[False] = False,
    x0: ArrayLike | None = None,
) -> Result:
    """Minimise `norm(b - A @ x)**2 + damp**2 * norm(x - x0)**2`, for a matrix of any shape.

    Args:
        A: As for `cg`, but of any shape, and not a `DistributedCSR`. An operator needs `rmatvec`.
        b: The right-hand side, of shape (m,) or (m, 1).
        damp: The weight of the second term.
        atol: It stops once `norm(r) <= btol * norm(b) + atol * norm(A) * norm(x)`, or once
            `norm(A.H @ r) <= atol * norm(A) * norm(r)`.
        btol: See `atol`.
        conlim: It also stops once the condition number seems to pass this; with 0, never.
        iter_lim: The most steps; by default 2 n.
        show: Whether to print how it ended.
        calc_var: Only False.
        x0: Where to start; by default 0.

    Returns:
        SciPy's `(x, istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm, var)`. `istop` is 0
        if the start is exact; 1 or 2 for the two goals; 3 for `conlim`; 4 to 6 for the same, as far
        as rounding allows; and 7 if none was reached. It and the norms of `r`, `A.H @ r` and `x`
        are computed afresh from `x`. A goal counts only if it holds also, to within a
        margin, with the rows or columns scaled to one size. `anorm` and `acond` are estimates, and
        `var` is zeros.

    Raises:
        ValueError: A shape or an option is wrong, or `A`, `b` or `x0` holds NaN or infinity.

    >>> x, istop, *_ = js.linalg.lsqr(js.CSRTensor.from_dense([[1, 0], [0, 2], [0, 0]]), [1, 4, 9])
    >>> x.round(9), istop
    (array([1., 2.]), 2)
    """
    rows, cols = (matrix := as_matrix_operator(A, "lsqr")).shape
    inputs.check_choice(calc_var, "calc_var", (False,))
    damp = abs(inputs.checked_finite(damp, "damp"))
    atol, btol, conlim = map(
        inputs.checked_number, (atol, btol, conlim), ("atol", "btol", "conlim")
    )
    limit = inputs.checked_number(2 * cols if iter_lim is None else iter_lim, "iter_lim", True)
    b = inputs.checked_vector(b, "b", rows)
    start = np.zeros(cols, bool) if x0 is None else inputs.checked_vector(x0, "x0", cols)
    tuned = Tuned(matrix, dtype := inputs.working_dtype(matrix, start, b))
    tuned.prepare_adjoint()
    b, start = for_kernel(b, dtype), for_kernel(start, dtype)
    goal = _Goal(atol, btol, conlim or math.inf, tuned.space.norm(b))
    if not math.isfinite(goal.b_norm + tuned.domain.norm(start)):
        raise ValueError(f"{'x0' if math.isfinite(goal.b_norm) else 'b'} holds NaN or infinity")
    x = tuned.domain.copy(start) if goal.b_norm or damp else tuned.domain.zeros()
    with keeping_scratch():
        reason, steps, norms, plain = _solve(tuned, b, start, x, damp, goal, limit)
    if show:
        print(f"lsqr stopped with istop {reason} after {steps} steps, at a residual of {plain:.3g}")
    estimates = norms.matrix, norms.condition
    slope = norms.gradient * norms.residual
    return x, reason, steps, plain, norms.residual, *estimates, slope, norms.x, np.zeros(cols)
