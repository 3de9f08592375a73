"""What all solvers share: counting, callbacks, restarts, optimizing and the final check.

A method is a generator, so each step returns to Python, and Ctrl-C is prompt.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from jitstride._kernels import Array, vector
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers.system import NOT_FINITE, Breakdown, System

Method = Callable[[System, Array, float], Iterator[float]]

_RESTART_GAIN = 0.9  # a restart must shrink the true residual so much, or rounding has won
_RESTART_AIM = 0.5  # so it must try for more, even from just above the tolerance
_FRUITLESS_BREAKDOWNS = 3  # a new shadow vector often helps, but not a singular system
_OPTIMIZE_FROM_STEPS = 40  # with fewer to go, even choosing a format would not pay
_TRIAL_ITERATIONS = 4
_UNSCALED_RANGE = 2.0**-40, 2.0**40  # of the norm of a residual


def _normalize(system: System, r: Array, norm: float) -> float:
    """Divide an extreme residual by a power of two, so that squares stay in range; return that."""
    if _UNSCALED_RANGE[0] < norm < _UNSCALED_RANGE[1]:
        return 1.0
    limit = np.finfo(r.dtype).maxexp - 2
    unit = 2.0 ** max(-limit, min(limit, math.frexp(norm)[1]))
    system.space.run(vector.scale_and_add, 1 / unit, r, 0.0, r)
    return unit


class _Run:
    def __init__(self, method: Method, system: System) -> None:
        self._method, self._system = method, system
        self._is_optimized = False

    def solve(self) -> int:
        """Iterate until the true residual is small enough, and return `info`."""
        system, r = self._system, self._system.space.empty()
        best, info, fruitless, has_moved = math.inf, 0, 0, True
        while system.b_norm != 0:
            norm = system.true_residual(r)
            if not math.isfinite(norm + system.b_norm):
                return NOT_FINITE
            if norm <= system.tolerance:
                break
            fruitless = 0 if norm <= _RESTART_GAIN * best else fruitless + 1
            is_stuck = fruitless > (_FRUITLESS_BREAKDOWNS if info else 0) or not has_moved
            if is_stuck or info == NOT_FINITE or system.steps >= system.max_steps:
                return info or max(1, system.iterations())
            if system.steps:
                system.aim = min(system.tolerance, _RESTART_AIM * norm)
            best, before = min(best, norm), system.steps
            info = self._cycle(r, norm)
            has_moved = system.steps > before
        return 0

    def _cycle(self, r: Array, first_norm: float) -> int:
        """Run the method until it claims success or must stop; return a breakdown's `info`."""
        system = self._system
        try:
            for norm in self._method(system, r, _normalize(system, r, first_norm)):
                is_last = system.stops_at(norm)
                system.count_step(norm)
                if is_last:
                    break
                if (
                    not self._is_optimized
                    and (left := self._steps_left(first_norm, norm)) >= _OPTIMIZE_FROM_STEPS
                ):
                    system.optimize(left)
                    self._is_optimized = True
        except Breakdown as breakdown:
            return int(breakdown.args[0])
        return 0

    def _steps_left(self, first_norm: float, norm: float) -> float:
        steps, tolerance = self._system.steps, self._system.tolerance
        allowed = self._system.max_steps - steps
        if not tolerance:
            return allowed
        if steps < _TRIAL_ITERATIONS or not norm < math.inf:
            return 0
        gained, needed = math.log(first_norm) - math.log(norm), math.log(norm) - math.log(tolerance)
        return min(allowed, steps * needed / gained if gained > 0 else math.inf)


def solve(method: Method, system: System) -> tuple[Array, int]:
    """Return `(x, info)`."""
    with keeping_scratch():
        info = _Run(method, system).solve()
    return system.solution(), info
