"""Restarted GMRES in its flexible form: Saad, SIAM J. Sci. Comput. 14 (1993) 461-469.

It is preconditioned on the right, so it minimises the residual itself, and M may be any function.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._solvers.basis import Basis
from jitstride._solvers.system import STEP_BREAKDOWN, System, usable

_RECENT = 2  # vectors, which are all that a symmetric matrix would need
_MAX_PASSES = 4


class _Orthogonaliser:
    """Holds an orthonormal basis Q as stored vectors U = Q R, which need only be well conditioned.

    A new vector loses its parts along the latest ones, and the same pass measures its overlap with
    all. R takes that up if it is small; only if not does a further pass subtract it.
    """

    def __init__(self, basis: Basis, system: System) -> None:
        self._basis, self._eps = basis, float(np.finfo(system.space.dtype).eps)
        self._r = self._inverse = np.ones((1, 1), system.space.scalar)

    def __call__(self, count: int) -> tuple[list[Any], float]:
        """Take vector `count` into the basis. Return its former parts along Q, and the rest's norm.

        That norm is 0 if only rounding errors are left.
        """
        if count == len(self._r):
            self._r, self._inverse = (np.pad(m, (0, count)) for m in (self._r, self._inverse))
        basis, w, first = self._basis, self._basis[count], max(0, count - _RECENT)
        r, inverse = self._r[:count, :count], self._inverse[:count, :count]
        taken = np.zeros(count, r.dtype)
        dots = basis.add_and_project(taken[:0], 0, w, range(first, count + 1))
        noise = self._eps * math.sqrt(usable(dots[-1].real.item(), STEP_BREAKDOWN))
        parts = dots[:-1]
        for _ in range(_MAX_PASSES - 1):
            taken[first:] += parts
            dots = basis.add_and_project(-parts, first, w, range(count + 1))
            overlaps = np.einsum("ij,i", inverse.conj(), dots[:-1])
            first, parts = 0, np.einsum("ij,j", inverse, overlaps)
            if (norm := math.sqrt(dots[-1].real)) <= noise:
                break
            rest = norm * math.sqrt(max(0, 1 - math.hypot(*abs(overlaps) / norm) ** 2))
            if max(math.hypot(*abs(parts)), norm / 2) < rest:
                self._r[: count + 1, count] = *overlaps / norm, rest / norm
                self._inverse[: count + 1, count] = *parts / -rest, norm / rest
                basis.scale(count, 1 / norm)
                return (np.einsum("ij,j", r, taken) + overlaps).tolist(), rest
        return np.einsum("ij,j", r, taken).tolist(), 0.0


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
        """Return the residual with its rounding error, and the factors, for the first columns."""
        y = self._target[:count]
        for j, column in reversed(list(enumerate(self._columns[:count]))):
            y[j] /= column[j]
            y[:j] = (item - y[j] * above for item, above in zip(y[:j], column, strict=False))
        return self._residuals[count] + self._eps * self._size * sum(map(abs, y)), y

    def solution(self) -> list[Any]:
        """Leave out last columns whose factors are so large, for a singular A, that they harm."""
        least, y = self._solved(len(self._columns))
        for count in reversed(range(len(self._columns))):
            if self._residuals[count] >= least:
                break
            if (found := self._solved(count))[0] < least:
                least, y = found
        return y


def generalized_minimal_residual(system: System, r: Array, unit: float) -> Iterator[float]:
    """Improve `system.x`, whose residual is `unit * r`, and yield each step's residual norm."""
    space, basis = system.space, Basis(system.space, system.restart + 1)
    directions = Basis(space, system.restart) if system.preconditioner else basis
    orthogonalise, start = _Orthogonaliser(basis, system), space.norm(r)
    while True:
        space.run(vector.scale_and_add, 1 / start, r, 0.0, basis[0])
        problem = _LeastSquares(start, float(np.finfo(space.dtype).eps))
        for j in itertools.count():
            if M := system.preconditioner:  # like the matrix, it may change between steps
                M.apply(basis[j], directions[j], 1.0, 0.0)
            system.matrix.apply(directions[j], basis[j + 1], 1.0, 0.0)
            column, below = orthogonalise(j + 1)
            norm = unit * problem.extend(column, below)
            system.x_lags = bool(below) and j + 1 < system.restart and not system.stops_at(norm)
            if not system.x_lags:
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
