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
from jitstride._copy import cast_into, gathered
from jitstride._copy.fresh import new_array
from jitstride._dtypes import real_dtype, value_dtype
from jitstride._interop.operators import as_square_operator, in_blocks, in_one_process
from jitstride._kernels import Array
from jitstride._operator import Operator, Use
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers import inputs, tall
from jitstride._solvers.convergence import ConvergenceError, failure
from jitstride._solvers.hermitian import checked_hermitian
from jitstride._solvers.noise import Noise
from jitstride._solvers.subspace import Subspace
from jitstride._solvers.tuned import Tuned

_GUARDS, _WIDTH_STEP = 3, 4
_SETTLED = 0.1  # the first guard's residual, over its distance from the last value
_EXPECTED_STEPS = 40
_LEAST_MAXITER = 500
_PATIENCE = 5  # refreshes that show rounding to have won
_ROUNDING = 50  # times eps


class _Iteration:
    """`values` and `norms` are those of the subspace's present vectors."""

    def __init__(self, subspace: Subspace, k: int, tol: float | None, is_verbose: bool) -> None:
        self._subspace, self._k, self._tol, self._is_verbose = subspace, k, tol, is_verbose
        self.history: tuple[list[Array], list[Array]] = [], []

    def _measure(self) -> bool:
        subspace, k, eps = self._subspace, self._k, self._subspace.eps
        self.norms, values = (
            subspace.unit * subspace.residual_norms(),
            subspace.unit * subspace.values,
        )
        self.values = values
        if not np.isfinite(self.norms).all():
            raise ValueError("a product with A, B or M holds NaN or infinity")
        self._floor = (
            _ROUNDING
            * eps
            * max(subspace.unit * subspace.gain, abs(values).max() * subspace.weight)
        )
        self.bounds = np.full(values.size, self._tol)
        if self._tol is None:
            relative = eps**0.4 * abs(values) * subspace.weight
            self.bounds = np.maximum(np.minimum(relative, subspace.rows * eps**0.5), self._floor)
        is_settled = values.size == k or self.norms[k] <= max(
            self.bounds[k], self._floor, _SETTLED * abs(values[k] - values[k - 1]) * subspace.weight
        )
        return bool(is_settled and (self.norms[:k] <= self.bounds[:k]).all())

    def _record(self, step: int) -> None:
        for found, history in zip((self.values, self.norms), self.history, strict=True):
            history.append(found[: self._k].copy())
        if self._is_verbose:
            print(f"lobpcg: step {step}, greatest residual {self.norms[: self._k].max():.3g}")

    def run(self, limit: int, refresh_steps: int) -> str:
        """Return why it failed, or "". The last residuals come from products with the given A."""
        step, stalls, best, is_fresh = 0, 0, math.inf, False
        while True:
            is_done = self._measure()
            if not is_fresh and (is_done or step >= limit or (step and step % refresh_steps == 0)):
                self._subspace.refresh()
                is_done, is_fresh = self._measure(), True
                worst = self.norms[: self._k].max()
                stalls += _ROUNDING * self._floor >= worst >= 0.9 * best
                best = min(best, worst)
            self._record(step)
            if is_done or step >= limit or stalls >= _PATIENCE:
                return "" if is_done else "reached maxiter" if step >= limit else "stalled"
            self._subspace.step()
            step, is_fresh = step + 1, False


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
        A: A Hermitian matrix of any kind that `cg` takes, or a function. As in SciPy, a function
            here, or as `B` or `M`, is given blocks of columns.
        X: The (n, k) start. Dependent columns are replaced by random ones.
        B: A positive definite matrix; by default the identity.
        M: An approximate inverse of `A`, as for `cg`, for the smallest values.
        Y: Columns to which the vectors must be orthogonal, in the inner product of `B`.
        tol: The goal for each `norm(A @ v - value * B @ v)`. By default it is SciPy's
            `n * sqrt(eps)`, or less where the values are small.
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
        ValueError: A shape or an option is wrong, or a matrix has NaN or is not Hermitian.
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
        sizes = [checked_hermitian(tuned.matrix, tuned.space, "A"), 1.0]
        tuned.tune(use := Use(_EXPECTED_STEPS, width, may_round=True))
        masses: tuple[Operator, Operator] | None = None
        if mass:
            sizes[1] = checked_hermitian(prepared := mass.prepared(dtype), tuned.space, "B")
            masses = mass, prepared.optimized(use)
        subspace = Subspace(tuned, masses, sizes, bool(largest))
        if fixed is not None and fixed.size:
            subspace.constrain(_own_copy(fixed, "Y", new_array(fixed.shape, dtype)))
        if k > subspace.dimension:
            raise ValueError(
                f"X has {k} columns, but Y leaves only {subspace.dimension} dimensions"
            )
        block = subspace.allocate(min(width, subspace.dimension))
        subspace.begin(_own_copy(start, "X", (noise := Noise()).fill(block)), noise)
        iteration = _Iteration(subspace, k, tol, verbosityLevel > 0)
        cause = iteration.run(limit, refresh_steps)
    values, vectors = iteration.values[:k].astype(real_dtype(dtype)), gathered(block[:, :k])
    if cause:
        message = failure("lobpcg", cause, iteration.norms[:k], iteration.bounds[:k])
        raise ConvergenceError(message, values, vectors, iteration.norms[:k])
    are_wanted = retLambdaHistory, retResidualNormsHistory
    return (
        values,
        vectors,
        *(h for h, is_wanted in zip(iteration.history, are_wanted, strict=True) if is_wanted),
    )
