"""Iterative refinement, until each row's residual is at the rounding level of that row's terms.

Skeel, Math. Comp. 35 (1980) 817-832. In a row where b is 0 and the solution is
negligible, no method can promise that, and x counts as a small share of its largest item: Arioli,
Demmel and Duff, SIAM J. Matrix Anal. Appl. 10 (1989) 165-190.
"""

import math
from typing import NamedTuple

import numpy as np

from jitstride._direct.factors import Factors
from jitstride._entries.entries import Entries
from jitstride._entries.pattern import CsrPattern
from jitstride._kernels import Array, Csr, Pair
from jitstride._kernels.direct import residual as kernels
from jitstride._memory.fresh import new_array
from jitstride._operators.sparse import Plain
from jitstride._runtime.threads import tasks_for

GOAL = 32 * 2.0**-52  # the backward error that ends refinement
_STALLED_GOAL = 8 * GOAL  # what will do once it stops falling: a long row's own sum errs as much
_MOST_STEPS = 12
_NEGLIGIBLE = 1e-6  # of the solution's largest item, with the columns equilibrated
# A solution means nothing if the residual has this share of b, and the next correction that of x.
_UNMET, _UNSETTLED = 0.1, 0.01


class Solution(NamedTuple):
    """x, with its residual and its componentwise backward error."""

    x: Array
    r: Array
    error: float

    @property
    def is_accurate(self) -> bool:
        """Whether no other factorisation need be tried."""
        return self.error <= _STALLED_GOAL


class Equations:
    """`M x = b` for a vector or a block, where M is A or its transpose. `scales` equilibrate M."""

    def __init__(self, matrix: Csr, scales: Pair, is_transposed: bool, b: Array) -> None:
        self._matrix, self._scales, self._is_transposed, self.b = matrix, scales, is_transposed, b

    def _checked(self, x: Array) -> Solution:
        b, r = self.b, new_array(x.shape, x.dtype, recycles=True)
        kernel = kernels.vector_residual if b.ndim == 1 else kernels.block_residual
        tasks = tasks_for(self._matrix.cols.size * (1 + b[:1].size // 4))
        kernel(tasks, kernels.System(self._matrix, b, x, r), errors := np.empty(tasks))
        return Solution(x, r, max(errors.tolist()))

    def _largest(self, vectors: Array, axis: int) -> Array:
        """Return the size of each residual (axis 0) or solution (axis 1), as if M were
        equilibrated."""
        with np.errstate(all="ignore"):
            sizes = abs(vectors.T)
            return (sizes / self._scales[1] if axis else sizes * self._scales[0]).max(-1)

    def first_solution(self, factors: Factors) -> Solution:
        """Solve without refinement."""
        return self._checked(factors.solve(self.b, self._is_transposed))

    def solution(self, factors: Factors, goal: float = GOAL) -> Solution:
        """Refine while the error or the correction halves, and return the best solution."""
        best = last = self.first_solution(factors)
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
                    earlier_change, change = change, self._largest(last.x - earlier.x, 1)
                if best.is_accurate or not (2 * change < earlier_change).any():
                    break
        if best.is_accurate or best.error <= goal:
            return best
        return min(map(self._leniently, (best, last)), key=lambda solution: solution.error)

    def _leniently(self, solution: Solution) -> Solution:
        """Judge the rows where b is 0 as if no item of x were less than negligible."""
        (x, r, error), (indptr, cols, entries), b = solution, self._matrix, self.b
        if error == math.inf or b.all():
            return solution
        sizes = Entries(CsrPattern(indptr, cols, (len(b), len(b)), True), abs(entries))
        with np.errstate(all="ignore"):
            floor = np.multiply.outer(self._scales[1], _NEGLIGIBLE * self._largest(x, 1))
            terms = abs(b) + kernels.UNDERFLOW
            Plain(sizes).apply_to(abs(x), terms, 1.0, 1.0)
            Plain(sizes).apply_to(floor, extra := np.empty_like(terms))
            lenient = (abs(r) / np.where(b == 0, terms + extra, terms)).max()
        return Solution(x, r, lenient) if lenient < error and np.isfinite(extra).all() else solution

    def is_meaningless(self, solution: Solution, factors: Factors) -> bool:
        """Return whether x is only a huge multiple of a null vector. Its backward error is then
        tiny too."""
        is_unmet = self._largest(solution.r, 0) > _UNMET * self._largest(self.b, 0)
        if not is_unmet.any():
            return False
        correction = self._largest(factors.solve(solution.r, self._is_transposed), 1)
        return bool((is_unmet & ~(correction < _UNSETTLED * self._largest(solution.x, 1))).any())
