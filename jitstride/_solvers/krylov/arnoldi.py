"""The Arnoldi factorisation, with the Krylov-Schur restart of Stewart, SIAM J. Matrix Anal. Appl.
23 (2002) 601-614.

Gram-Schmidt is limited by memory traffic, so the orthonormal basis Q is kept implicitly. The stored
vectors are `U = Q R`, for a small triangular R, and need only be well conditioned. A step is:

1. Compute the product w, and its inner products with the last two stored vectors.
2. Subtract those two components. The same pass measures w's overlap with all stored vectors.
3. If that overlap is small, record it as a new column of R. Only otherwise subtract it, and repeat.

So a step usually takes two passes, each with one global reduction. `_kernels/overlaps.py` does the
small products of the third.
"""

import math
from typing import Any

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._kernels.overlaps import ACCEPTED, REPEAT, Tables, weigh_overlaps
from jitstride._operators.operator import Operator
from jitstride._solvers.common import small
from jitstride._solvers.krylov.basis import Basis

_RECENT = 2  # vectors, which are all that a symmetric matrix would need
_FIRST_CAPACITY = 32


class Arnoldi:
    """`A Q[:, :m] = Q[:, :m + 1] H` after m steps."""

    width = 1  # the vectors of Q beyond the first m
    # For each pass in turn, the largest overlap with the basis, relative to what is left of the
    # vector, that may be recorded in R and not subtracted.
    _slacks: tuple[float, ...] = 1.0, 1.0, 1.0

    def __init__(self, basis: Basis) -> None:
        self.basis, self.space = basis, basis.space
        self._reset(_FIRST_CAPACITY)
        self._eps = float(np.finfo(self.space.dtype).eps)
        self._columns: list[list[Any]] = []  # of Q^H A U

    def _reset(self, capacity: int) -> None:
        """Make R the identity."""
        r = np.eye(capacity, dtype=self.space.scalar)
        self._tables = Tables(r, r.copy(), *np.zeros((3, capacity), r.dtype))

    @property
    def _inverse(self) -> Array:
        return self._tables.inverse

    @property
    def steps(self) -> int:
        """The number of columns of H."""
        return len(self._columns)

    def start(self, v: Array, norm: float) -> None:
        """Begin anew, from a vector and its norm."""
        self.space.run(vector.scale_and_add, 1 / norm, v, 0.0, self.basis[0])
        self._columns = []

    def expand(self, operator: Operator, source: Array | None = None) -> list[Any]:
        """Take in the product with the last stored vector, or with another, as flexible GMRES does.

        Return its parts along Q. The last is 0 if only rounding errors were left, and is not finite
        if the product was not; no step may follow either.
        """
        count = self.steps + 1
        w = self.basis[count]
        operator.apply(self.basis[count - 1] if source is None else source, w, 1.0, 0.0)
        self._columns.append(column := self._orthogonalised(w, count))
        return column

    def _orthogonalised(self, w: Array, count: int) -> list[Any]:
        """Make w the stored vector number `count`. Return its coefficients in Q, its own being the
        last."""
        if count == len((old := self._tables).r):
            self._reset(2 * count)
            self._tables.r[:count, :count], self._inverse[:count, :count] = old.r, old.inverse
        tables, basis, first = self._tables, self.basis, max(0, count - _RECENT * self.width)
        factors = tables.factors
        dots = basis.add_and_project(factors[:0], 0, w, range(first, count + 1))
        if not 0 < (length := math.sqrt(dots.item(-1).real)) < math.inf:
            return [0.0] * count + [length]
        np.negative(dots[:-1], factors[first:count])
        tables.taken.fill(0)
        for slack in self._slacks:
            dots = basis.add_and_project(factors[first:count], first, w, range(count + 1))
            verdict, first = weigh_overlaps(tables, first, dots, slack, self._eps * length), 0
            if verdict == ACCEPTED:
                self.space.run(vector.scale_and_add, dots.item(-1).real ** -0.5, w, 0.0, w)
            if verdict != REPEAT:
                break
        column: list[Any] = tables.column[: count + 1].tolist()
        column[-1] = column[-1].real
        return column

    def hessenberg(self) -> Array:
        """Return H, whose last rows give the residuals of Ritz vectors."""
        table = np.zeros((self.steps + self.width, self.steps), self.space.scalar)
        for j, column in enumerate(self._columns):
            table[: len(column), j] = column
        return small.product(table, self._inverse[: self.steps, : self.steps])

    def combine(self, factors: Array) -> Array:
        """Return a new vector, `Q @ factors` over as many columns."""
        stored = np.einsum("ij,j", self._inverse[: len(factors), : len(factors)], factors)
        self.basis.add_and_project(stored, 0, result := self.space.zeros())
        return result

    def restart(self, kept: Array, values: Array, couplings: Array) -> None:
        """Shrink to the Ritz vectors `Y = Q[:, :m] @ kept` of a Hermitian operator.

        Then `A Y = Y diag(values) + N couplings`, where N is the last `width` vectors of Q.
        """
        both = np.zeros([extent + self.width for extent in kept.shape], kept.dtype)
        both[: len(kept), : kept.shape[1]] = kept
        both[-self.width :, -self.width :] = np.eye(self.width)
        self._columns = np.vstack([np.diag(values), couplings]).T.tolist()
        self._rotate(both)

    def _rotate(self, factors: Array) -> None:
        """Store `Q @ factors`, whose columns are orthonormal, as the first vectors."""
        if factors.size:
            self.basis.rotate(small.product(self._inverse[: len(factors), : len(factors)], factors))
        self._reset(max(_FIRST_CAPACITY, factors.shape[1] + 1))
