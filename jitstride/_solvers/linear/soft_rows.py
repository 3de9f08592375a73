"""The rows of a linear system that its goal overlooks.

`norm(r) <= rtol * norm(b)` is met as soon as the stiff rows are solved, if those make up `norm(b)`,
as penalty rows with non-zero boundary values do. So a solution is also checked with each row of
the system divided by its size, and the solve goes on if that shows rows far from solved.
"""

import numpy as np

from jitstride._entries import values
from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._solvers.common.row_sizes import diagonal_sizes, inverted, row_sizes, weighted_norm

_QUICK_SAMPLES, _CAREFUL_SAMPLES = 2, 8
_MARGIN = 10  # times rtol, by which the scaled system may miss it
_ROUNDING = 8  # times eps


class SoftRows:
    """Measures residuals in the scaled system `W A x = W b`. Vectors are in the caller's order."""

    def __init__(self, matrix: Operator, space: Space, rtol: float) -> None:
        self._matrix, self._space = matrix, space
        self._rounding = _ROUNDING * float(np.finfo(space.dtype).eps)
        self._rtol, self._is_careful = max(rtol, self._rounding), False
        self._sizes = row_sizes(matrix, space, samples=_QUICK_SAMPLES)
        self._weights = inverted(space, self._sizes)

    def _norm(self, x: Array) -> float:
        return weighted_norm(self._space, self._weights, x)

    def are_unsolved(self, b: Array, x: Array, r: Array) -> bool:
        """Return whether the backward error of the scaled system is far above `rtol`."""
        allowed, error = _MARGIN * self._rtol, self._norm(r)
        if error <= allowed * (x_norm := self._space.norm(x)):
            return False
        if error <= allowed * (x_norm + self._norm(b)):
            return False
        if self._is_careful:
            return True
        # A few rows may have been taken for soft by chance.
        self._sizes = row_sizes(self._matrix, self._space, samples=_CAREFUL_SAMPLES)
        self._weights, self._is_careful = inverted(self._space, self._sizes), True
        return self.are_unsolved(b, x, r)

    def excess(self, b: Array, x: Array, r: Array) -> float:
        """Return the scaled system's residual, over its goal of `rtol * norm(W b)`."""
        goal = max(self._rtol * self._norm(b), self._rounding * self._space.norm(x))
        return self._norm(r) / goal

    def aim(self, r: Array, excess: float) -> float:
        """Return the plain norm to reach, so that the rows which hold an excess lose it."""
        self._space.run(vector.scale_rows, 1.0, self._weights, r, scaled := self._space.empty())
        norm = self._space.norm(scaled)
        return norm / excess * (norm / self._norm(scaled))

    def drop_rounding(self, x: Array, r: Array) -> None:
        """Zero the residual of each row that is solved to rounding. It could swamp the rest."""
        space = self._space
        space.run(vector.scale_rows, 1.0, self._weights, r, scaled := space.empty())
        noise = values.apply(np.multiply, values.apply(np.absolute, x), self._rounding)
        is_unsolved = values.apply(np.greater, values.apply(np.absolute, scaled), noise)
        values.apply(np.multiply, r, is_unsolved, out=r)

    def equilibration(self) -> Array:
        """Return positive weights that even out the rows, to precondition with."""
        sizes = diagonal_sizes(self._matrix, self._space, self._sizes)
        floor = values.apply(np.multiply, self._sizes, 1 / _MARGIN**2)  # for a tiny diagonal entry
        self._space.run(vector.keep_largest, sizes, floor)
        return inverted(self._space, floor)
