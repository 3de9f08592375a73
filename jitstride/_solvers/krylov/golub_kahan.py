"""Bidiagonalisation: Golub and Kahan, SIAM J. Numer. Anal. 2 (1965) 205-224."""

from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._operators.units import rescale
from jitstride._solvers.common.hermitian import finite_size
from jitstride._solvers.common.tuned import Tuned

_LENGTH_BITS = 20  # a stored vector whose length is further from 1 is rescaled


class Side:
    """The latest left or right vector, as `stored / length`. Normalising it would cost another
    pass."""

    def __init__(self, space: Space) -> None:
        self.stored, self.length = space.zeros(), 1.0
        self._space, self._image = space, space.empty()

    def settle(self, norm: float) -> float:
        """Take note of the stored vector's norm, and return that."""
        self.length = finite_size(norm, "A") or 1.0
        self.length /= rescale(self._space, self.stored, self.length, _LENGTH_BITS)
        return norm

    def advance(self, operator: Operator, other: "Side", factor: float) -> float:
        """Set this vector to `operator @ other - factor * self`, and return the norm of that."""
        operator.apply(other.stored, self._image, 1.0, 0.0)
        terms = 1 / other.length, self._image, -factor / self.length, self.stored
        squares = self._space.reduce(vector.add_and_dot, *terms, self.stored).real
        return self.settle(self._space.norm(self.stored, squares))


class GolubKahan:
    """`beta u = A v - alpha u`, then `alpha v = A^H u - beta v`, from `beta u = start`."""

    def __init__(self, tuned: Tuned, start: Array) -> None:
        self._tuned, self.u, self.v = tuned, Side(tuned.space), Side(tuned.domain)
        self.beta = self.u.settle(tuned.space.norm(tuned.space.copy(start, self.u.stored)))
        self.alpha = self.v.advance(tuned.adjoint, self.u, 0.0)

    def step(self) -> None:
        """Find the next `beta` and `alpha`."""
        self.beta = self.u.advance(self._tuned.matrix, self.v, self.alpha)
        self.alpha = self.v.advance(self._tuned.adjoint, self.u, self.beta) if self.beta else 0.0
