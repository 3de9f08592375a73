"""A matrix less its column means, which is never formed."""

from typing import Any

import numpy as np

from jitstride._copy import converted
from jitstride._dtypes import DType
from jitstride._entries import reduce, values
from jitstride._formats.operators import SparseOperator
from jitstride._kernels import Array, vector
from jitstride._operator import Operator, Use
from jitstride._solvers import tall
from jitstride._space import Space, scale_into, unscaled_room


class LessRankOne(Operator):
    """`base - outer(left, conj(right))`."""

    def __init__(self, base: Operator, left: Array, right: Array) -> None:
        self.base, self.left, self.right = base, left, right
        self.shape, self.dtype = base.shape, left.dtype
        self._spaces = Space(left.size, left.dtype), Space(right.size, right.dtype)

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        product, (space, domain) = unscaled_room(y, beta), self._spaces
        if x.ndim == 1:
            self.base.apply(x, product, 1.0, 0.0)
            space.run(vector.scale_and_add, -domain.dot(self.right, x), self.left, 1.0, product)
        else:
            self.base.apply_block(x, product, 1.0, 0.0)
            tall.combine(self.left[:, None], -tall.gram(self.right[:, None], x), product, adds=True)
        scale_into(y, product, alpha, beta)

    apply_block = apply

    def subtracted_norm(self) -> float:
        """Return the norm of the outer product."""
        return self._spaces[0].norm(self.left) * self._spaces[1].norm(self.right)

    def adjoint(self) -> Operator:
        return LessRankOne(self.base.adjoint(), self.right, self.left)

    def prepared(self, dtype: DType) -> Operator:
        return LessRankOne(self.base.prepared(dtype), self.left, self.right)

    def optimized(self, use: Use) -> Operator:
        return LessRankOne(self.base.optimized(use), self.left, self.right)


def centred(matrix: Operator, dtype: DType) -> LessRankOne:
    """Return a matrix whose columns have lost their means."""
    ones = np.ones(matrix.shape[0], dtype)
    if isinstance(matrix, SparseOperator):
        means = values.apply(np.conjugate, converted(reduce.means(matrix.entries(), 0), dtype))
    else:
        matrix.adjoint().apply(ones, means := np.empty(matrix.shape[1], dtype), 1 / ones.size, 0.0)
    return LessRankOne(matrix, ones, means)
