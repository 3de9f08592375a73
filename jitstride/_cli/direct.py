"""The direct solve of `jitstride solve`: whether it is cheap, and its progress."""

import math
import time

import jitstride as js
from jitstride._arrays import for_kernel
from jitstride._cli import convergence, report
from jitstride._direct import inputs
from jitstride._direct.ladder import Ladder
from jitstride._direct.recipes import Recipes
from jitstride._direct.survey import SingularError
from jitstride._kernels import Array
from jitstride._runtime.lazy import on_demand
from jitstride._runtime.machine import memory_bytes

# Cheap is a blink, or about the time of 500 products with the matrix, in a quarter of the memory.
_FEW_FLOPS, _FLOPS_AN_ENTRY, _MEMORY_SHARE = 2e10, 3e4, 0.25


class Direct:
    """Analyses and factorises a matrix once, when that is first needed."""

    def __init__(self, A: js.CSRTensor) -> None:
        self._matrix = A

    @on_demand
    def _ladder(self) -> Ladder:
        return Ladder(Recipes(*inputs.prepared(self._matrix._entries, is_kept=False)))

    def is_cheap(self) -> bool:
        """Return whether a factorisation is likely to beat an iteration."""
        with report.progress() as show:
            show("analysing the pattern")
            try:
                flops, nbytes = self._ladder.recipes.predicted_cost()
            except SingularError:  # an iteration may still find one of many solutions
                return False
        is_quick = flops <= max(_FEW_FLOPS, _FLOPS_AN_ENTRY * self._matrix.nnz)
        return is_quick and nbytes <= _MEMORY_SHARE * memory_bytes()

    def solve(self, b: Array) -> tuple[Array, int, convergence.History]:
        """Return what an iterative method does, as if it had converged in one step."""
        start, ladder, b_norm = time.perf_counter(), self._ladder, float(js.linalg.norm(b))
        b, dtype = inputs.right_side(b, len(b), ladder.dtype)
        if not math.isfinite(b_norm):
            raise ValueError("b holds NaN or infinity")
        with report.progress() as show:
            show("factorising")
            ladder.recipes.report = lambda share: show(f"factorising: {share:.0%}")
            x = for_kernel(ladder.solve(b, "N", dtype), dtype)
            seconds, history = time.perf_counter() - start, convergence.History(b_norm, show)
            residual = float(js.linalg.norm(js.linalg.axpby(1, b, -1, self._matrix @ x)))
            history.extend([residual])
        print(
            f"solved by {ladder.lowest().method} in {report.duration(seconds)}: "
            f"relative residual {residual / (b_norm or 1):.2e}",
            flush=True,
        )
        return x, 0, history
