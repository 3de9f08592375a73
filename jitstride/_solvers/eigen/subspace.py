"""The three blocks of LOBPCG, with their images under A and B, and the Rayleigh-Ritz step.

X holds the present vectors, P the last directions and W the preconditioned residuals. X and P are
orthonormal together, and their part of the small matrices is carried from step to step. Until
the first step has made P, W takes its place in memory.
"""

import math

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._memory.fresh import new_array
from jitstride._operators import tall
from jitstride._operators.operator import Operator
from jitstride._operators.units import unit_for
from jitstride._passes import copy_into
from jitstride._solvers.common import small
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.tuned import Tuned

X, P, W = range(3)
_ATTEMPTS = 8
_NEARLY_ORTHONORMAL = 5e-6  # its cube is below the rounding of float64
_PROJECTIONS, _MOST_OVERLAP = 2, 0.01  # of W, and what may then be left of it along X and P


def _whitening(gram: Array, least: float) -> Array:
    """Return C such that the columns of `S C` are orthonormal, given `gram = S^H B S`.

    Directions whose eigenvalue in the scaled Gram matrix is below `least` are left out.
    """
    diagonal = gram.diagonal().real
    if not np.isfinite(gram).all():
        raise ValueError("a product with A, B or M holds NaN or infinity")
    scales = np.where(diagonal != 0, abs(diagonal), np.inf) ** -0.5
    scaled, eye = scales[:, None] * gram * scales, np.eye(len(gram))
    if abs(error := scaled - eye).max() * len(gram) < _NEARLY_ORTHONORMAL:
        # Three terms of the series of the inverse square root.
        error = (error + error.conj().T) / 2
        return scales[:, None] * (eye - error / 2 + 0.375 * small.product(error, error))
    squares, vectors = small.eigh(scaled)
    if squares[0] < -0.1:
        raise ValueError("B must be positive definite, but v @ B @ v < 0 for some vector v")
    return scales[:, None] * vectors[:, squares > least] / np.sqrt(squares[squares > least])


def _widened(factors: Array, width: int) -> Array:
    wide = np.zeros((len(factors), width), factors.dtype)
    wide[:, : factors.shape[1]] = factors
    return wide


class Subspace:
    """The search space of LOBPCG, for the pencil (A, B).

    `masses` is B as given and as tuned, and `sizes` are estimates of the norms of A and B.

    Attributes:
        unit: A is divided by this, so that squares stay in range.
        weight: About `norm(B v)`, for a v with `v^H B v = 1`.
        gain: About `norm(A v) / unit`, for a random such v.
    """

    def __init__(
        self,
        tuned: Tuned,
        masses: tuple[Operator, Operator] | None,
        sizes: list[float],
        is_top: bool,
    ) -> None:
        self._tuned, self._masses, self.sign = tuned, masses, -1 if is_top else 1
        self.rows = self.dimension = tuned.space.size
        self.eps, self.weight = float(np.finfo(tuned.space.dtype).eps), math.sqrt(sizes[1])
        self.unit = unit_for(sizes[0], tuned.space.dtype)
        self.gain, self._least = sizes[0] / self.unit / (self.weight or 1), self.eps**0.6
        self._kept = 1  # the blocks that are carried along: X, and later P
        self._fixed: tuple[Array, Array] | None = None

    def _weighed(self, block: Array, out: Array) -> Array:
        """Return B times a block: in `out`, or the block itself if B is the identity."""
        if not self._masses:
            return block
        self._masses[1].apply_block(block, out, 1.0, 0.0)
        return out

    def constrain(self, block: Array) -> None:
        """Stay orthogonal to the columns of a block, which is overwritten."""
        image = new_array(block.shape, block.dtype) if self._masses else block
        for _ in range(2):
            factors = _whitening(tall.gram(block, self._weighed(block, image)), self._least)
            tall.combine(block, _widened(factors, block.shape[1]), block)
        self._fixed, self.dimension = (
            (block, self._weighed(block, image)),
            self.rows - factors.shape[1],
        )

    def allocate(self, width: int) -> Array:
        """Return X, uninitialised."""
        shape, dtype = (3, self.rows, width), self._tuned.space.dtype
        self._stacks = [new_array(shape, dtype) for _ in range(3 if self._masses else 2)]
        self._s, self._as = self._stacks[:2]
        self._bs, self._width = self._stacks[2] if self._masses else self._s, width
        return self._s[X]

    def _confine(self, block: Array, is_residual: bool = False) -> None:
        """Project the constraints out of a block of vectors, or of residuals."""
        if self._fixed:
            along, measure = self._fixed[::-1] if is_residual else self._fixed
            tall.combine(along, -tall.gram(measure, block), block, adds=True)

    def begin(self, x: Array, noise: Noise) -> None:
        """Make X orthonormal, with noise in place of dependent columns, and take a first step."""
        for attempt in range(_ATTEMPTS):
            self._confine(x)
            factors = _whitening(tall.gram(x, self._weighed(x, self._bs[X])), self._least)
            tall.combine(x, _widened(factors, self._width), x)
            if factors.shape[1] < self._width:
                spare = np.diag(np.arange(self._width) >= factors.shape[1])
                tall.combine(noise.fill(self._s[W]), spare, x, adds=True)
            elif attempt >= 1 + bool(self._fixed):
                break
        else:
            raise ValueError("B must be positive definite, but it is singular")
        self.refresh()

    def _multiply(self, which: int, matrix: Operator, mass: Operator | None) -> None:
        matrix.apply_block(self._s[which], self._as[which], 1 / self.unit, 0.0)
        if mass:
            mass.apply_block(self._s[which], self._bs[which], 1.0, 0.0)

    def refresh(self) -> None:
        """Recompute the images of X and P with the caller's own matrices, which clears rounding
        errors."""
        self._confine(self._s[X])
        for which in (kept := range(self._kept)):
            self._multiply(which, self._tuned.given, self._masses and self._masses[0])
        self._small = [
            np.concatenate([tall.gram(self._s[: self._kept], images[which]) for which in kept], 1)
            for images in (self._as, self._bs)
        ]
        own = [table[: self._width, : self._width] for table in self._small]
        factors = np.eye(self._kept * self._width, dtype=own[0].dtype)
        factors[: self._width, : self._width] = self._ritz(*own)[0]
        self._combine(factors, self._small)

    def _ritz(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Solve the projected pencil (a, b), and set `values`.

        Return the coefficients of the wanted Ritz vectors, and those of all others.
        """
        basis = _whitening(b, self._least)
        if basis.shape[1] < self._width or not np.isfinite(a).all():
            raise ValueError("a product with A or B holds NaN or infinity, or B is singular")
        values, vectors = small.eigh(self.sign * small.product(basis.conj().T, a, basis))
        self.values = self.sign * values[: self._width]
        vectors = small.product(basis, vectors)
        return vectors[:, : self._width], vectors[:, self._width :]

    def _combine(self, factors: Array, tables: list[Array]) -> None:
        for stack in self._stacks:
            tall.combine(stack[: len(factors) // self._width], factors, stack[: self._kept])
        self._small = [small.product(factors.conj().T, table, factors) for table in tables]

    def residual_norms(self) -> Array:
        """Return the norms of the residuals, which are left in A's image of W."""
        squares = tall.residuals(self._as[X], self.values, self._bs[X], residuals := self._as[W])
        self._confine(residuals, is_residual=True)
        return np.sqrt(tall.squares(residuals) if self._fixed else squares)

    def pair(self, column: int) -> tuple[Array, Array]:
        """Return a copy of a present vector, and of the residual that was just computed for it."""
        space = self._tuned.space
        copy_into(v := space.empty(), self._s[X][:, column])
        copy_into(r := space.empty(), self._as[W][:, column])
        space.run(vector.scale_and_add, self.unit, r, 0.0, r)
        return v, r

    def _tables_with_w(self) -> list[Array]:
        """Project X and P out of W, and return `S^H A S` and `S^H B S` for `S = [X, P, W]`."""
        w, tables = self._s[(kept := self._kept)], []
        tall.combine(self._s[:kept], -tall.gram(self._bs[:kept], w), w, adds=True)
        self._confine(w)
        self._multiply(kept, self._tuned.matrix, self._masses and self._masses[1])
        for known, images in zip(self._small, (self._as, self._bs), strict=True):
            new = tall.gram(self._s[: kept + 1], images[kept])
            left = np.concatenate((known, new[: len(known)].conj().T))
            tables.append(np.concatenate((left, new), 1))
        return tables

    def step(self) -> None:
        """Precondition those residuals, and find the best vectors in all three blocks."""
        w, width, old = self._s[self._kept], self._width, self._kept * self._width
        if self._tuned.preconditioner:
            self._tuned.preconditioner.apply_block(self._as[W], w, self.unit, 0.0)
        else:
            copy_into(w, self._as[W])
        for _ in range(_PROJECTIONS):
            tables = self._tables_with_w()
            # A column that lay in the span of X and P leaves only rounding errors, which may lie
            # there too. They would magnify the errors of the tables that are carried along.
            overlaps = np.linalg.norm(tables[1][:old, old:], axis=0)
            is_dependent = overlaps > _MOST_OVERLAP * abs(tables[1].diagonal()[old:]) ** 0.5
            if not is_dependent.any():
                break
        if (dropped := old + is_dependent.nonzero()[0]).size:
            for table in tables:
                table[dropped] = table[:, dropped] = 0
        best, others = self._ritz(*tables)
        # The new directions span what the old X has outside the new one.
        outside = small.product(others.conj().T, tables[1][:, :width])
        directions = small.product(others, np.linalg.qr(outside)[0])
        self._kept = 2
        self._combine(np.concatenate((best, _widened(directions, width)), 1), tables)
