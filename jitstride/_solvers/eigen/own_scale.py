"""Judging an eigenpair against the terms that make it, rather than against the matrix's norm.

A residual below `eps * norm(A)` says nothing of a value that is smaller than that, as the low modes
are beside one penalty row of 1e30. So the residual `r = A v - value * M v` is measured with each
row divided by the root of its size. With `D = rows(A) + abs(value) * rows(M)` and `v^H M v = 1`,

    error = norm(r / sqrt(D)) * norm(v * sqrt(D))

is a first-order estimate of the error in the value, which equals `norm(r)` if all rows have one
size. This is the scaling of Barlow and Demmel, SIAM J. Numer. Anal. 27 (1990) 762-791. The same
measure of `abs(A) @ abs(v)`, in place of r, gives the `terms`, whose rounding is unavoidable.
"""

from typing import Any, NamedTuple

import numpy as np

from jitstride._dtypes import DType
from jitstride._entries import values
from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._runtime.lazy import on_demand
from jitstride._solvers.common.row_sizes import FilledSizes, inverted, row_sizes, weighted_norm

_ROUNDING = 32  # times eps, in one product and its Rayleigh quotient
_ROUNDING_PER_ROOT = 8  # times eps and the root of the number of products, which restarts add up


class Accuracy(NamedTuple):
    """What error a value may have, in a solve that was asked for in a precision `eps`."""

    eps: float
    tol: float = 0.0  # the caller's, relative to the value
    asymmetry: float = 0.0  # of the matrix, relative to its rows
    has_own_inverse: bool = False  # the caller's, which may be an iterative solver

    @classmethod
    def of(cls, dtype: DType, tol: float = 0.0, **others: Any) -> "Accuracy":
        """Return the accuracy for results of a dtype."""
        return cls(float(np.finfo(dtype).eps), tol, **others)

    @property
    def relative(self) -> float:
        """The first-order error that a value may have. Its true error is about the square."""
        return max(self.tol, self.eps ** (1 / 3))

    @property
    def aim(self) -> float:
        """The relative error for a search to aim at, so that it passes with a wide margin."""
        return self.eps**0.6

    def allowed(self, value: float, terms: float, products: int) -> float:
        """Return the error allowed to a value that is a sum of terms of a given total size.

        A value within the rounding errors of its terms is a zero, and is judged by the terms.
        """
        rounding = self.eps * (_ROUNDING + _ROUNDING_PER_ROOT * products**0.5) + self.asymmetry
        is_zero = abs(value) <= (_ROUNDING * self.eps + self.asymmetry) * terms
        return self.relative * abs(value) + (self.eps ** (1 / 3) if is_zero else rounding) * terms


class OwnScale:
    """Measures pairs of `A v = value * M v`. The rows are sized only if a pair is in doubt."""

    def __init__(
        self, matrix: Operator, mass: Operator | None, space: Space, accuracy: Accuracy
    ) -> None:
        self._matrix, self._mass, self._space, self.accuracy = matrix, mass, space, accuracy

    @on_demand
    def rows(self) -> FilledSizes:
        """The sizes of the rows of A."""
        return FilledSizes.of(self._matrix, self._space)

    @on_demand
    def mass_rows(self) -> Array:
        """The sizes of the rows of M, which is the identity if there is none."""
        if self._mass:
            return row_sizes(self._mass, self._space)
        return values.apply(np.add, self._space.zeros(), 1)

    def measured(
        self, value: float, v: Array, r: Array, products: int, slack: float = 0.0
    ) -> tuple[float, float]:
        """Return the error of a pair whose residual is r, and what it may be, `slack` included."""
        space, plain_bound = self._space, self.accuracy.relative * abs(value) + slack
        if not self._mass and (norm := space.norm(r)) <= plain_bound:
            return norm, plain_bound
        sizes = space.copy(self.rows.sizes)
        space.run(vector.scale_and_add, abs(value), self.mass_rows, 1.0, sizes)
        roots = values.apply(np.sqrt, sizes, out=sizes)
        length, weights = weighted_norm(space, roots, v), inverted(space, roots)
        if (error := weighted_norm(space, weights, r) * length) <= plain_bound:
            return error, plain_bound
        terms = weighted_norm(space, weights, row_sizes(self._matrix, space, v)) * length
        space.run(vector.scale_rows, 1.0, self.rows.of_empty_rows, v, sizes)
        terms += space.dot(v, sizes).real
        return error, self.accuracy.allowed(value, terms, products) + slack
