"""The Arnoldi factorisation, with the Krylov-Schur restart of Stewart, SIAM J. Matrix Anal. Appl.
23 (2002) 601-614.

Gram-Schmidt is limited by memory traffic, so the orthonormal basis Q is kept implicitly. The stored
vectors are `U = Q R`, for a small triangular R, and need only be well conditioned. A step is:

1. Compute the product w, and its inner products with the last two stored vectors.
2. Subtract those two components. The same pass measures w's overlap with all stored vectors.
3. If that overlap is small, record it as a new column of R. Only otherwise subtract it, and repeat.

So a step usually takes two passes, each with one global reduction. The small products use `einsum`,
which does not wake BLAS's threads.
"""

import math
from typing import Any

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._solvers.krylov.basis import Basis

_RECENT = 2  # vectors, which are all that a symmetric matrix would need


class Arnoldi:
    """`A Q[:, :m] = Q[:, :m + 1] H` after m steps."""

    width = 1  # the vectors of Q beyond the first m
    # For each pass in turn, the largest overlap with the basis, relative to what is left of the
    # vector, that may be recorded in R and not subtracted.
    _slacks: tuple[float, ...] = 1.0, 1.0, 1.0

    def __init__(self, basis: Basis) -> None:
        self.basis, self.space = basis, basis.space
        self._r, self._inverse = np.ones((2, 1, 1), self.space.scalar)
        self._eps = float(np.finfo(self.space.dtype).eps)
        self._columns: list[list[Any]] = []  # of Q^H A U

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
        if count == len(self._r):
            self._r, self._inverse = (np.pad(m, (0, count)) for m in (self._r, self._inverse))
        basis, first = self.basis, max(0, count - _RECENT * self.width)
        r, inverse = self._r[:count, :count], self._inverse[:count, :count]
        taken = np.zeros(count, r.dtype)
        dots = basis.add_and_project(taken[:0], 0, w, range(first, count + 1))
        if not 0 < (length := math.sqrt(dots[-1].real)) < math.inf:
            return [*taken.tolist(), length]
        parts = dots[:-1]
        for slack in self._slacks:
            taken[first:] += parts
            dots = basis.add_and_project(-parts, first, w, range(count + 1))
            overlaps = np.einsum("ij,i", inverse.conj(), dots[:-1])
            first, parts = 0, np.einsum("ij,j", inverse, overlaps)
            if (norm := math.sqrt(dots[-1].real)) <= self._eps * length:
                break
            rest = norm * math.sqrt(max(0, 1 - math.hypot(*abs(overlaps) / norm) ** 2))
            if math.hypot(*abs(parts)) <= slack * rest and norm < 2 * rest:
                self._r[: count + 1, count] = *overlaps / norm, rest / norm
                self._inverse[: count + 1, count] = *parts / -rest, norm / rest
                self.space.run(vector.scale_and_add, 1 / norm, w, 0.0, w)
                return [*(np.einsum("ij,j", r, taken) + overlaps).tolist(), rest]
        return [*np.einsum("ij,j", r, taken).tolist(), 0.0]

    def hessenberg(self) -> Array:
        """Return H, whose last rows give the residuals of Ritz vectors."""
        table = np.zeros((self.steps + self.width, self.steps), self.space.scalar)
        for j, column in enumerate(self._columns):
            table[: len(column), j] = column
        return table @ self._inverse[: self.steps, : self.steps]

    def combine(self, factors: Array) -> Array:
        """Return a new vector, `Q @ factors` over as many columns."""
        stored = np.einsum("ij,j", self._inverse[: len(factors), : len(factors)], factors)
        self.basis.add_and_project(stored, 0, result := self.space.zeros())
        return result

    def restart(self, kept: Array, values: Array, couplings: Array) -> None:
        """Shrink to the Ritz vectors `Y = Q[:, :m] @ kept` of a Hermitian operator.

        Then `A Y = Y diag(values) + N couplings`, where N is the last `width` vectors of Q.
        """
        both = np.pad(kept, (0, self.width))
        both[-self.width :, -self.width :] = np.eye(self.width)
        self._columns = np.vstack([np.diag(values), couplings]).T.tolist()
        self._rotate(both)

    def _rotate(self, factors: Array) -> None:
        """Store `Q @ factors`, whose columns are orthonormal, as the first vectors."""
        if factors.size:
            self.basis.rotate(self._inverse[: len(factors), : len(factors)] @ factors)
        size = max(1, factors.shape[1])
        self._r, self._inverse = (np.eye(size, dtype=self._r.dtype) for _ in range(2))
