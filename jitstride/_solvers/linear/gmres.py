"""Restarted GMRES in its flexible form: Saad, SIAM J. Sci. Comput. 14 (1993) 461-469.

It is preconditioned on the right, so it minimises the residual itself, and M may be any function.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from jitstride._kernels import Array, vector
from jitstride._solvers.common.inputs import agreeing, checked_number
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.krylov.arnoldi import Arnoldi
from jitstride._solvers.krylov.basis import Basis
from jitstride._solvers.linear.driver import STEP_BREAKDOWN, Method, solve, usable
from jitstride._solvers.linear.system import System

_RESTART = 20
_CALLBACK_TYPES = ("x", "pr_norm", "legacy")


class _LeastSquares:
    """The Hessenberg problem, which Givens rotations keep triangular as it grows."""

    def __init__(self, norm: float, eps: float) -> None:
        self._columns: list[list[Any]] = []
        self._rotations: list[tuple[Any, float]] = []
        self._target: list[Any] = [norm]
        self._residuals, self._eps, self._size = [norm], eps, 0.0

    def extend(self, column: list[Any], below: float) -> float:
        """Add a column, unless it depends on the others, and return the residual's norm."""
        for i, (c, s) in enumerate(self._rotations):
            upper, lower = column[i : i + 2]
            column[i : i + 2] = c.conjugate() * upper + s * lower, c * lower - s * upper
        length = math.hypot(abs(column[-1]), below)
        self._size = max(self._size, below, sum(map(abs, column)))  # about the matrix's norm
        if below or length > self._eps * len(column) * max(map(abs, column)):
            c, s, last = column[-1] / length, below / length, self._target.pop()
            self._rotations.append((c, s))
            self._columns.append([*column[:-1], length])
            self._target += c.conjugate() * last, -s * last
            self._residuals.append(abs(s * last))
        return float(abs(self._target[-1]))

    def _solved(self, count: int) -> tuple[float, list[Any]]:
        """Return the y that uses only the first `count` columns, after a bound on its true
        residual.

        The bound is the computed residual plus the rounding error `eps * norm(A) * norm(y, 1)`.
        """
        y = self._target[:count]
        for j, column in reversed(list(enumerate(self._columns[:count]))):
            y[j] /= column[j]
            y[:j] = (item - y[j] * above for item, above in zip(y[:j], column, strict=False))
        return self._residuals[count] + self._eps * self._size * sum(map(abs, y)), y

    def solution(self) -> list[Any]:
        """Return the y with the least such bound. For a singular A, that may leave out the last
        columns."""
        least, y = self._solved(len(self._columns))
        for count in reversed(range(len(self._columns))):
            if self._residuals[count] >= least:
                break
            if (found := self._solved(count))[0] < least:
                least, y = found
        return y


class _Cycles:
    """GMRES(`length`). x is updated only at the end of a cycle, and is out of date in between."""

    def __init__(self, length: int) -> None:
        self.length, self._x_lags = length, False

    def solution(self, system: System) -> Array | None:
        return None if self._x_lags else system.solution()

    def steps(self, system: System, r: Array, unit: float) -> Iterator[float]:
        space, tuned = system.space, system.tuned
        arnoldi = Arnoldi(Basis(space, self.length + 1))
        directions = basis = system.carry(arnoldi.basis)
        if tuned.preconditioner:
            directions = system.carry(Basis(space, self.length))
        start = space.norm(r)
        while True:
            arnoldi.start(r, start)
            problem = _LeastSquares(start, float(np.finfo(space.dtype).eps))
            for j in itertools.count():
                if tuned.preconditioner:
                    tuned.preconditioner.apply(basis[j], directions[j], 1.0, 0.0)
                *column, below = arnoldi.expand(tuned.matrix, directions[j])
                usable(below or max(map(abs, column)), STEP_BREAKDOWN)
                norm = unit * problem.extend(column, below)
                self._x_lags = bool(below) and j + 1 < self.length and not system.stops_at(norm)
                if not self._x_lags:
                    break
                yield norm
            factors = np.array([unit * item for item in problem.solution()], space.scalar)
            directions.add_and_project(factors, 0, system.x)
            yield norm
            previous, start = start, system.true_residual(r) / unit
            if not 0 < start < previous:  # the next cycle would repeat this one
                return
            if unit != 1:
                space.run(vector.scale_and_add, 1 / unit, r, 0.0, r)


def _relative_residual(system: System) -> np.float64:
    return np.float64(system.progress.norm / system.b_norm)


def gmres(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | Literal["Mb"] | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: object = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: Literal["x", "pr_norm", "legacy"] | None = None,
    residuals: list[float] | None = None,
) -> tuple[Array, int]:
    """Solve `A x = b` for a general square `A` by restarted GMRES, whose residual never grows.

    The other arguments, the result and the errors are those of `cg`.

    Args:
        restart: The steps in a cycle; by default 20. Each keeps one vector, or two with `M`.
        maxiter: The most cycles; by default 10 n. A positive `info` counts cycles too.
        M: As for `cg`, but it may change from step to step, as an inner solver does.
        callback_type: With "x", `callback` gets x after each cycle. With "pr_norm", it gets
            `norm(r) / norm(b)` after each step. So it does with "legacy", the default, for which
            a callback also makes `maxiter` count steps.

    >>> x, info = js.linalg.gmres(js.CSRTensor.from_dense([[0, 1], [2, 3]]), [1, 5])
    >>> x.round(6), info
    (array([1., 1.]), 0)
    """
    with agreeing(A) as shared:
        if (kind := "legacy" if callback_type is None else callback_type) not in _CALLBACK_TYPES:
            raise ValueError(f"callback_type must be one of {_CALLBACK_TYPES}, got {kind!r}")
        length = _RESTART if restart is None else checked_number(restart, "restart", True, least=1)
        shared += length, (counts_steps := callback is not None and kind == "legacy")
    system = System(A, b, x0, M, (rtol, atol), Progress(A, maxiter, callback, residuals))
    cycles = _Cycles(max(1, min(length, system.unknowns)))
    shown = cycles.solution if kind == "x" else _relative_residual
    steps_each = 1 if counts_steps else cycles.length
    return solve(Method(cycles.steps, steps_each=steps_each, shown=shown), system)
