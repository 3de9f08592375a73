"""Iterative refinement, until each row's residual is at the rounding level of that row's terms.

Skeel, Math. Comp. 35 (1980) 817-832. In a row where b is 0 and the solution is
negligible, no method can promise that, and x counts as a small share of its largest item: Arioli,
Demmel and Duff, SIAM J. Matrix Anal. Appl. 10 (1989) 165-190.
"""

import math
from typing import NamedTuple

import numpy as np

from jitstride._direct.factors import Factors
from jitstride._dtypes import DType
from jitstride._entries import values
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array, Csr
from jitstride._kernels.direct import residual as kernels
from jitstride._kernels.direct.layout import SLIVER
from jitstride._kernels.vector import fill_noise
from jitstride._memory.fresh import new_array
from jitstride._operators.sparse import Plain
from jitstride._runtime.threads import tasks_for

_EPS = 2.0**-52
GOAL = 32 * _EPS  # the backward error that ends refinement
_STALLED_GOAL = 8 * GOAL  # what will do once it stops falling: a long row's own sum errs as much
_STABLE = 1e-10  # the backward error before refinement
_MOST_STEPS = 12
_NEGLIGIBLE = 1e-6  # of the solution's largest item, with the columns equilibrated
_UNSETTLED = 0.01  # of x, if rounding errors in the terms move it so far


def noise(shape: tuple[int, ...], dtype: DType) -> Array:
    """Return the same numbers between -1 and 1 each time."""
    numbers = np.empty(shape, dtype)
    fill_noise(tasks_for(numbers.size), 0, numbers.ravel().view(float))
    return numbers


class Solution(NamedTuple):
    """x, with its residual and its componentwise backward error."""

    x: Array
    r: Array
    error: float
    lost_columns: list[int]  # in which b is hardly larger than the rounding errors of the terms

    @property
    def is_accurate(self) -> bool:
        """Whether no other factorisation need be tried."""
        return self.error <= _STALLED_GOAL


class Equations:
    """`M x = b` for a vector or a block. M is A or its transpose, and the scales equilibrate it."""

    def __init__(self, matrix: Csr, col_scales: Array, is_transposed: bool, b: Array) -> None:
        self._matrix, self._col_scales = matrix, col_scales
        self._is_transposed, self.b = is_transposed, b

    def _checked(self, x: Array) -> Solution:
        b, r, width = self.b, new_array(x.shape, x.dtype, recycles=True), x.size // len(x)
        kernel = kernels.vector_residual if b.ndim == 1 else kernels.block_residual
        tasks = tasks_for(self._matrix.cols.size * (1 + width // 4))
        found = np.empty((tasks, 1 + width))
        kernel(tasks, kernels.System(self._matrix, b, x, r), found)
        errors, *excesses = found.T.tolist()
        return Solution(x, r, max(errors), [i for i, own in enumerate(excesses) if sum(own) > 0])

    def _terms(self, sizes: Array) -> Array:
        """Return `abs(M) @ sizes`."""
        indptr, cols, entries = self._matrix
        pattern, terms = CsrPattern(indptr, cols, (len(sizes),) * 2, True), np.empty_like(sizes)
        Plain(Entries(pattern, values.apply(np.absolute, entries))).apply_to(sizes, terms)
        return terms

    def _largest(self, x: Array) -> Array:
        """Return the size of each solution, as if M were equilibrated."""
        with np.errstate(all="ignore"):
            return (abs(x.T) / self._col_scales).max(-1)

    def first_solution(self, factors: Factors) -> Solution:
        """Solve without refinement."""
        return self._checked(factors.solve(self.b, self._is_transposed))

    def solution(self, factors: Factors, goal: float = GOAL) -> Solution:
        """Refine while the error or the correction halves, and return the best solution."""
        best = last = first = self.first_solution(factors)
        change: Array | float = math.inf
        for _ in range(_MOST_STEPS):
            if not goal < last.error < math.inf:
                break
            x = factors.solve(last.r, self._is_transposed)
            kernels.add_correction(tasks_for(x.size), last.x.ravel(), x.ravel())
            earlier, last = last, self._checked(x)
            best = last if last.error < best.error else best
            if not 2 * last.error < earlier.error:
                # The error of a row whose terms tend to 0 stays near 1 until they have vanished.
                with np.errstate(all="ignore"):
                    earlier_change, change = change, self._largest(last.x - earlier.x)
                if best.is_accurate or not (2 * change < earlier_change).any():
                    break
        if best.is_accurate or best.error <= goal:
            return best
        # Unstable factors may have spoilt the small items of x, where others would not.
        if not factors.is_stable and self._leniently(first).error > _STABLE:
            return best
        return min(map(self._leniently, (best, last)), key=lambda solution: solution.error)

    def _leniently(self, solution: Solution) -> Solution:
        """Judge the rows where b is 0 as if no item of x were less than negligible."""
        (x, r, error, _), b = solution, self.b
        if error == math.inf or b.all():
            return solution
        with np.errstate(all="ignore"):
            extra = self._terms(np.multiply.outer(self._col_scales, _NEGLIGIBLE * self._largest(x)))
            terms = self._terms(abs(x)) + abs(b) + kernels.UNDERFLOW
            lenient = (abs(r) / np.where(b == 0, terms + extra, terms)).max()
        is_better = lenient < error and np.isfinite(extra).all()
        return solution._replace(error=lenient) if is_better else solution

    def is_meaningless(self, solution: Solution, factors: Factors) -> bool:
        """Return whether b is lost in the rounding of the terms, and that may change x entirely.

        The second is tried with random errors: Kenney, Laub and Reese, SIAM J. Sci. Comput. 19
        (1998) 566-583. It spares a solution that just grows, as that of a triangular system may.
        """
        for column in solution.lost_columns:
            x = solution.x.reshape(len(self.b), -1)[:, column]
            errors = noise((x.size, SLIVER), x.dtype) * (_EPS * self._terms(abs(x)))[:, None]
            changes = self._largest(factors.solve(errors, self._is_transposed))
            if not changes.max() < _UNSETTLED * self._largest(x):
                return True
        return False
