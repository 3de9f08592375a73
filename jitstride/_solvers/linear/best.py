"""The best x that a linear solve has seen, to return if it fails."""

import math

import numpy as np

from jitstride._kernels import Array
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._solvers.common.row_sizes import row_sizes

_SMALL_GAIN, _BLOWN_UP = 0.01, 1e9  # `norm(r)` and `norm(A) * norm(x)`, over `norm(b)`
_MISJUDGED = 1.001  # the true residual, over the one that the method tracked


class Best:
    """The iterate with the least true residual so far, `norm`. An `x` of None stands for the zero
    vector."""

    def __init__(self, space: Space, b: Array, b_norm: float, starts_at_zero: bool) -> None:
        self._space, self._b, self._b_norm, self._gain = space, b, b_norm, 0.0
        self.x: Array | None = None
        self.norm = b_norm if starts_at_zero else math.inf

    def _rounding(self, x: Array, matrix: Operator) -> float:
        terms = row_sizes(matrix, self._space, x, samples=1)
        return float(np.finfo(x.dtype).eps) * self._space.norm(terms)

    def consider(self, x: Array, norm: float, believed: float, matrix: Operator) -> None:
        """Keep x if its true residual `norm` is the least so far, unless x has blown up.

        On a singular system, rounding can add a huge null vector to x. The signs are a residual
        that has hardly fallen, with `norm(A) norm(x)` far above `norm(b)`; and that either exceeds
        what the method `believed`, or is lost in the rounding errors of `A x`.
        """
        if not norm < self.norm:
            return
        if norm >= _SMALL_GAIN * self._b_norm:
            # `norm(A b) / norm(b)` is a lower bound of the matrix's norm.
            self._gain = self._gain or self._space.image_norm(matrix, self._b) / self._b_norm
            is_huge = self._gain * self._space.norm(x) > _BLOWN_UP * self._b_norm
            if is_huge and (norm >= _MISJUDGED * believed or norm < self._rounding(x, matrix)):
                return
        self.x, self.norm = self._space.copy(x, self.x), norm
