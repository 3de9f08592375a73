"""LOBPCG: Knyazev, SIAM J. Sci. Comput. 23 (2001) 517-541, with the orthonormal search directions
of Hetmaniuk and Lehoucq, J. Comput. Phys. 218 (2006) 324-332.

A few *guard* columns beyond those asked for keep it fast where `k` splits a cluster, and show when
a start has converged to the wrong vectors.
"""

import math
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import as_ndarray
from jitstride._dtypes import real_dtype, value_dtype
from jitstride._formats.tuning import optimized
from jitstride._formats.use import Use
from jitstride._interop.operators import as_square_operator, in_one_process
from jitstride._kernels import Array
from jitstride._memory.fresh import new_array
from jitstride._operators import tall
from jitstride._operators.foreign import in_blocks
from jitstride._operators.operator import Operator
from jitstride._passes import cast_into, gathered
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers.common import inputs
from jitstride._solvers.common.convergence import ConvergenceError, failure
from jitstride._solvers.common.hermitian import checked_hermitian
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.tuned import Tuned
from jitstride._solvers.eigen.own_scale import Accuracy, OwnScale
from jitstride._solvers.eigen.subspace import Subspace
from jitstride._solvers.krylov.definiteness import check_semidefinite

_GUARDS, _WIDTH_STEP = 3, 4
_SETTLED = 0.1  # the first guard's residual, over its distance from the last value
_EXPECTED_STEPS = 40
_LEAST_MAXITER = 500
_PATIENCE = 5  # refreshes that show rounding to have won
_STEPS_BETWEEN_CHECKS = 4  # at the pairs' own scale, which cost about two steps
_ROUNDING = 50  # times eps


class _Iteration:
    """`values` and `norms` are those of the subspace's present vectors."""

    def __init__(
        self, subspace: Subspace, own_scale: OwnScale, k: int, tol: float | None, is_verbose: bool
    ) -> None:
        self._subspace, self._own_scale, self._k, self._tol = subspace, own_scale, k, tol
        self._is_verbose, self._step = is_verbose, 0
        self.history: tuple[list[Array], list[Array]] = [], []
        self._stalls, self._excess, self._best = 0, math.inf, np.full(3, math.inf)

    def _seems_converged(self) -> bool:
        """Measure the residuals, and compare them with the goal and with the norms of A and B."""
        subspace, k, eps = self._subspace, self._k, self._subspace.eps
        self.norms = subspace.unit * subspace.residual_norms()
        self.values = values = subspace.unit * subspace.values
        if not np.isfinite(self.norms).all():
            raise ValueError("a product with A, B or M holds NaN or infinity")
        scale = max(subspace.unit * subspace.gain, abs(values).max() * subspace.weight)
        self._floor = max(_ROUNDING * eps, eps**0.75) * scale
        bounds = np.full(values.size, self._tol)
        if self._tol is None:
            relative = eps**0.4 * abs(values) * subspace.weight
            bounds = np.maximum(np.minimum(relative, subspace.rows * eps**0.5), self._floor)
        self.is_accurate = self.norms[:k] <= bounds[:k]
        is_settled = values.size == k or self.norms[k] <= max(
            bounds[k], self._floor, self._guard_error() * subspace.weight
        )
        return bool(is_settled and self.is_accurate.all())

    def _guard_error(self) -> float:
        """Return an error of the first guard's value that keeps it clear of the wanted ones."""
        return _SETTLED * float(abs(self.values[self._k] - self.values[self._k - 1]))

    def _own_excess(self, column: int, slack: float = 0.0) -> float:
        """Return a pair's error at its own scale, over what it may be."""
        v, r = self._subspace.pair(column)
        error, allowed = self._own_scale.measured(self.values[column], v, r, self._step, slack)
        return error and (error / allowed if allowed else math.inf)

    def _is_confirmed(self) -> bool:
        """Return whether pairs that seem converged are so, and not just small beside the norm."""
        k = self._k
        excesses = [self._own_excess(j) if self._tol is None else 0.0 for j in range(k)]
        self.is_accurate = np.array(excesses) <= 1
        if self.values.size > k and self.norms[k] > (self._tol or 0.0):
            excesses.append(self._own_excess(k, self._guard_error()))
        self._excess = float(np.max(excesses))
        return self._excess <= 1

    def _note_stall(self) -> None:
        """Count a refresh at which neither the residuals nor the values gained on rounding."""
        worst, wanted = self.norms[: self._k].max(), self.values[: self._k]
        total, least_gain = (
            self._subspace.sign * wanted.sum(),
            self._subspace.eps**0.5 * abs(wanted).sum(),
        )
        measures = np.array([worst, self._excess, total])
        has_gained = (measures < [*(0.9 * self._best[:2]), self._best[2] - least_gain]).any()
        self._stalls += worst <= _ROUNDING * self._floor and not has_gained
        self._best = np.minimum(self._best, measures)

    def _record(self) -> None:
        for found, history in zip((self.values, self.norms), self.history, strict=True):
            history.append(found[: self._k].copy())
        if self._is_verbose:
            print(f"lobpcg: step {self._step}, greatest residual {self.norms[: self._k].max():.3g}")

    def run(self, limit: int, refresh_steps: int) -> str:
        """Return why it failed, or "". The last residuals come from products with the given A."""
        next_check = 0
        while True:
            step, is_done = self._step, False
            is_due = step >= limit or (step > 0 and step % refresh_steps == 0)
            if (self._seems_converged() and step >= next_check) or is_due:
                self._subspace.refresh()
                if self._seems_converged():
                    is_done, next_check = self._is_confirmed(), step + _STEPS_BETWEEN_CHECKS
                if is_due:
                    self._note_stall()
            self._record()
            if is_done or step >= limit or self._stalls >= _PATIENCE:
                return "" if is_done else "reached maxiter" if step >= limit else "stalled"
            self._subspace.step()
            self._step += 1


def _checked_block(data: Any, name: str, rows: int) -> Array:
    block = as_ndarray(data, name)
    value_dtype(block.dtype, name)
    if block.ndim != 2 or len(block) != rows:
        raise ValueError(f"{name} has shape {block.shape}, expected ({rows}, k)")
    return block


def _own_copy(block: Array, name: str, out: Array) -> Array:
    """Fill the first columns of a finite block, and give all columns about unit length."""
    cast_into(out[:, : block.shape[1]], block)
    if not np.isfinite(squares := tall.squares(out)).all():
        raise ValueError(f"{name} holds NaN or infinity, or numbers whose squares overflow")
    tall.scale_columns(out, np.where(squares > 0, squares, 1) ** -0.5)
    return out


@overload
def lobpcg(
    A: object,
    X: ArrayLike,
    B: object = ...,
    M: object = ...,
    Y: ArrayLike | None = ...,
    tol: float | None = ...,
    maxiter: int | None = ...,
    largest: bool = ...,
    verbosityLevel: int = ...,
    retLambdaHistory: Literal[False] = ...,
    retResidualNormsHistory: Literal[False] = ...,
    restartControl: int = ...,
) -> tuple[Array, Array]: ...
@overload
def lobpcg(A: object, X: ArrayLike, *others: Any, **options: Any) -> tuple[Any, ...]: ...
def lobpcg(
    A: object,
    X: ArrayLike,
    B: object = None,
    M: object = None,
    Y: ArrayLike | None = None,
    tol: float | None = None,
    maxiter: int | None = None,
    largest: bool = True,
    verbosityLevel: int = 0,
    retLambdaHistory: bool = False,
    retResidualNormsHistory: bool = False,
    restartControl: int = 20,
) -> tuple[Any, ...]:
    """Return extreme eigenpairs of `A v = value * B v`, by a method that takes a preconditioner.

    Args:
        A: A Hermitian matrix, as for `cg` but not a `DistributedCSR`; or a function. As in SciPy, a
            function here, or as `B` or `M`, is given blocks of columns.
        X: The (n, k) start. Dependent columns are replaced by random ones.
        B: A positive definite matrix; by default the identity.
        M: An approximate inverse of `A`, as for `cg`, for the smallest values.
        Y: Columns to which the vectors must be orthogonal, in the inner product of `B`.
        tol: The goal for each `norm(A @ v - value * B @ v)`. By default it is SciPy's
            `n * sqrt(eps)`, or less where a value is small: each must be right at its own scale.
        maxiter: The most steps; by default `max(500, 10 n)`.
        largest: Whether to find the largest values, or else the smallest.
        verbosityLevel: If positive, each step prints a line.
        retLambdaHistory: Whether to return also a list of each step's values.
        retResidualNormsHistory: The same, for the residuals.
        restartControl: The steps after which products are computed afresh.

    Returns:
        The values, the most extreme first, and their (n, k) vectors, orthonormal with respect to
        `B`; then any histories.

    Raises:
        ValueError: A shape or an option is wrong, or a matrix has NaN or is not Hermitian, or `B`
            is indefinite.
        ConvergenceError: The goal was not reached.

    >>> A = js.sparse.diags_array(np.arange(1.0, 101))
    >>> js.linalg.lobpcg(A, np.ones((100, 2)), M="jacobi", largest=False)[0].round(6)
    array([1., 2.])
    """
    start = as_ndarray(X, "X")
    rows = len(start) if start.ndim else 0
    matrix = in_one_process(as_square_operator(in_blocks(A, rows)), "lobpcg")
    start = _checked_block(start, "X", rows := matrix.shape[0])
    fixed = None if Y is None else _checked_block(Y, "Y", rows)
    mass = inputs.checked_operator(in_blocks(B, rows), "B", rows)
    preconditioner = inputs.checked_preconditioner(in_blocks(M, rows), rows)
    tol = None if tol is None else inputs.checked_number(tol, "tol") or None
    limit = inputs.checked_number(
        max(_LEAST_MAXITER, 10 * rows) if maxiter is None else maxiter, "maxiter", True
    )
    refresh_steps = inputs.checked_number(restartControl, "restartControl", True, least=1)
    if not 0 < (k := start.shape[1]) <= rows:
        raise ValueError(f"X has {k} columns, expected 1 to {rows}")
    dtype = inputs.working_dtype(matrix, start[:, 0], mass, preconditioner, fixed)
    tuned, width = (
        Tuned(matrix, dtype, preconditioner),
        -(-(k + _GUARDS) // _WIDTH_STEP) * _WIDTH_STEP,
    )
    with keeping_scratch():
        size, asymmetry = checked_hermitian(tuned.matrix, tuned.space, "A")
        sizes, accuracy = [size, 1.0], Accuracy.of(dtype, asymmetry=asymmetry)
        tuned.tune(use := Use(_EXPECTED_STEPS, width, may_round=True))
        masses: tuple[Operator, Operator] | None = None
        if mass:
            sizes[1] = checked_hermitian(prepared := mass.prepared(dtype), tuned.space, "B").size
            check_semidefinite(prepared, tuned.space, "B")
            masses = mass, optimized(prepared, use)
        subspace = Subspace(tuned, masses, sizes, bool(largest))
        if fixed is not None and fixed.size:
            subspace.constrain(_own_copy(fixed, "Y", new_array(fixed.shape, dtype)))
        if k > subspace.dimension:
            raise ValueError(
                f"X has {k} columns, but Y leaves only {subspace.dimension} dimensions"
            )
        block = subspace.allocate(min(width, subspace.dimension))
        subspace.begin(_own_copy(start, "X", (noise := Noise()).fill(block)), noise)
        iteration = _Iteration(
            subspace, OwnScale(matrix, mass, tuned.space, accuracy), k, tol, verbosityLevel > 0
        )
        cause = iteration.run(limit, refresh_steps)
    values, vectors = iteration.values[:k].astype(real_dtype(dtype)), gathered(block[:, :k])
    if cause:
        message = failure("lobpcg", cause, iteration.norms[:k], iteration.is_accurate)
        raise ConvergenceError(message, values, vectors, iteration.norms[:k])
    are_wanted = retLambdaHistory, retResidualNormsHistory
    return (
        values,
        vectors,
        *(h for h, is_wanted in zip(iteration.history, are_wanted, strict=True) if is_wanted),
    )
