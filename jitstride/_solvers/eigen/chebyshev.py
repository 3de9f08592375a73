"""A polynomial of a matrix that damps the unwanted part of its spectrum.

Lanczos on that takes somewhat more products, but far fewer steps, whose orthogonalisation costs
more than a sparse product: Fang and Saad, SIAM J. Sci. Comput. 34 (2012) A2220-A2246.
"""

import math
from typing import Any

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._passes.vectors import scale_into, unscaled_room, vector_tasks
from jitstride._runtime.scratch import scratch
from jitstride._solvers.krylov.lanczos import Goal, Ritz

_GROWTH = 3.5  # the polynomial at the end of the spectrum is about the cosh of this
_MOST_DEGREE = 25
_SPARE_VALUES = 10  # beyond twice those wanted, that the damped interval should leave out
_LEAST_WIDTH = 1e-5  # of what is left out, over the norm; rounding would blur a narrower part
_PADDING = 0.002  # of the spectrum's width, at the far end


class Filter(Operator):
    """Chebyshev's polynomial that is -1 at `far` and 1 at `cut`, and grows beyond that.

    Its degree is odd, so that eigenvalues beyond `far` are not wanted either.
    """

    def __init__(self, base: Operator, far: float, cut: float, degree: int) -> None:
        self._base, self._centre, self._half = base, (cut + far) / 2, (cut - far) / 2
        self.shape, self.dtype, self.partition = base.shape, base.dtype, base.partition
        self._degree = degree | 1

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        result, tasks = unscaled_room(y, beta), vector_tasks(x.size)
        image, other = (scratch((self, number), x.size, x.dtype) for number in range(2))
        older, now, a, b = x, x, 1 / self._half, -self._centre / self._half
        for step in range(self._degree):
            self._base.apply(now, image, 1.0, 0.0)
            factors = (2 * a, 2 * b, -1.0) if step else (a, b, 0.0)
            new = other if step % 2 else result
            vector.three_terms(tasks, factors, (image, now, older), new)
            older, now = now, new
        scale_into(y, result, alpha, beta)

    def adjoint(self) -> Operator:
        return self

    def start_factors(self, ritz: Ritz) -> Array:
        """Return the coefficients, in the first Krylov basis, of a Chebyshev polynomial times its
        start.

        That costs no products, and gives the filtered search a start with little of the unwanted
        part.
        """
        degree = min(3 * self._degree, ritz.values.size - 1)
        damped = np.polynomial.Chebyshev.basis(degree)((ritz.values - self._centre) / self._half)
        return ritz.vectors @ (ritz.vectors[0].conj() * damped)

    def eigenvalues(self, values: Array) -> Array:
        """Return the points beyond the cut at which the polynomial has some values."""
        return self._centre + self._half * np.cosh(np.arccosh(np.maximum(values, 1)) / self._degree)

    def goal(self, original: Goal, norm: float, eps: float) -> Goal:
        """Return the goal that implies one for the matrix, which has about this norm."""

        def allowed(values: Array, greatest: float) -> Array:
            points = self.eigenvalues(values)
            # The polynomial's least slope from such a point to any in the damped interval.
            slopes = np.maximum(values - 1, 0) / abs(points - self._centre + self._half)
            return np.maximum(slopes * original.allowed(points, norm), eps * greatest)

        return Goal(original.number, "LA", allowed)


def fitted_filter(base: Operator, ritz: Ritz, goal: Goal, dimension: int) -> Filter | None:
    """Return a filter, fitted to the Ritz pairs of a few steps from a random start; or None.

    The squared first components of the Ritz vectors are the weights of a Gauss quadrature of the
    spectrum. Times the dimension, they estimate how many eigenvalues lie near each Ritz value. The
    cut is put where about `2 k + 10` lie beyond it.
    """
    values, residuals, weights = ritz.values, ritz.residuals, abs(ritz.vectors[0]) ** 2
    if goal.which == "SA" or (goal.which == "LM" and -values[0] > values[-1]):
        values, residuals, weights = values[::-1], residuals[::-1], weights[::-1]
    beyond = dimension * np.append(weights[:0:-1].cumsum()[::-1], 0)
    cut = values[np.flatnonzero(beyond >= 2 * goal.number + _SPARE_VALUES).max(initial=0)]
    width = values[-1] - values[0]
    far = values[0] - math.copysign(residuals[0], width) - _PADDING * width
    is_narrow = abs(values[-1] - cut) <= _LEAST_WIDTH * abs(values).max()
    if goal.which == "BE" or is_narrow or (goal.which == "LM" and abs(far) > abs(cut)):
        return None
    degree = round(_GROWTH / math.acosh(1 + 2 * (values[-1] - cut) / (cut - far)))
    return Filter(base, far, cut, min(degree, _MOST_DEGREE)) if degree > 1 else None
