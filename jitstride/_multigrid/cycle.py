"""A multigrid cycle as an operator: pre-smooth, correct from the coarser level, and post-smooth.

The smoother is two l1-Jacobi steps. A coarser level that is cheap is visited twice, as in a
W-cycle, so that the number of iterations does not grow as levels are added.
"""

import copy
import math
from typing import Any

import numpy as np

from jitstride._entries import values
from jitstride._kernels import Array, block, vector
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import SparseOperator
from jitstride._passes.vectors import scale_into, unscaled_room
from jitstride._runtime.scratch import scratch
from jitstride._runtime.threads import tasks_for

# Two Jacobi steps of these lengths make Chebyshev's polynomial for the eigenvalues from 1/6 to 1.
_STEPS = tuple(12 / (7 + side * 5 * math.sqrt(0.5)) for side in (1, -1))
_SKEWED_STEPS = 1.3, 1.3  # longer ones would amplify complex eigenvalues
PRODUCTS = 2 * len(_STEPS)  # with a level's matrix, in one cycle
_CHEAP_SHARE = 0.25  # of the entries; so small a coarser level is visited twice, if that is safe


def _passes(like: Array) -> Any:
    return vector if like.ndim == 1 else block


class Cycle(Operator):
    """Smooths with `weights`. Once it is given a coarser level, it also corrects from that."""

    def __init__(self, matrix: SparseOperator, weights: Array, is_skewed: bool) -> None:
        self.shape, self.dtype = matrix.shape, matrix.dtype
        self.matrix, self._weights = matrix, weights
        self._steps = _SKEWED_STEPS if is_skewed else _STEPS
        self._cheap_entries = 0 if is_skewed else _CHEAP_SHARE * matrix.nnz
        self._below: tuple[SparseOperator, Cycle | SparseOperator, SparseOperator] | None = None

    def correct_from(
        self, down: SparseOperator, coarser: "Cycle | SparseOperator", up: SparseOperator
    ) -> None:
        """Set the restriction, the next level or its inverse, and the prolongator."""
        self._below = down, coarser, up

    def adjoint(self) -> "Cycle":
        twin = copy.copy(self)
        twin.matrix = self.matrix.adjoint()
        twin._weights = values.apply(np.conjugate, self._weights)
        if self._below:
            down, coarser, up = self._below
            twin.correct_from(up.adjoint(), coarser.adjoint(), down.adjoint())
        return twin

    def apply(self, x: Array, y: Array, alpha: Any, beta: Any) -> None:
        self._improve(x, solution := unscaled_room(y, beta), is_zero=True)
        scale_into(y, solution, alpha, beta)

    apply_block = apply

    def _improve(self, b: Array, x: Array, is_zero: bool) -> None:
        """Run one cycle for `A x = b`, from the given x; or from zero, without reading x."""
        product, tasks = scratch((self, "product"), b.shape, b.dtype), tasks_for(b.size // 2)
        if is_zero:
            _passes(b).scale_rows(tasks, self._steps[0], self._weights, b, x)
        self._smooth(b, x, product, self._steps[is_zero:])
        if self._below:
            down, coarser, up = self._below
            self.matrix.apply_to(x, product)
            vector.scale_and_add(tasks, 1.0, b.ravel(), -1.0, product.ravel())
            shape = 2, down.shape[0], *b.shape[1:]
            residual, correction = scratch((self, "coarse"), shape, b.dtype)
            down.apply_to(product, residual)
            coarser.apply_to(residual, correction)
            if isinstance(coarser, Cycle) and coarser.matrix.nnz < self._cheap_entries:
                coarser._improve(residual, correction, is_zero=False)
            up.apply_to(correction, x, 1.0, 1.0)
        self._smooth(b, x, product, self._steps[::-1])

    def _smooth(self, b: Array, x: Array, product: Array, steps: tuple[float, ...]) -> None:
        for step in steps:
            self.matrix.apply_to(x, product)
            _passes(b).relax(tasks_for(b.size // 2), step, self._weights, b, product, x)
