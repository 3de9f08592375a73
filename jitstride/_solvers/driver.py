"""What all solvers share: counting, callbacks, restarts, optimizing and the final check.

A method is a generator, so each step returns to Python, and Ctrl-C is prompt.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from jitstride._copy import copy_into
from jitstride._kernels import Array, vector
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers.system import NOT_FINITE, Breakdown, System

Method = Callable[[System, Array, float], Iterator[float]]

_RESTART_GAIN = 0.9  # a restart must shrink the true residual so much, or rounding has won
_RESTART_AIM = 0.5  # so it must try for more, even from just above the tolerance
_FRUITLESS_BREAKDOWNS = 3  # a new shadow vector often helps, but not a singular system
_OPTIMIZE_FROM_STEPS = 40  # with fewer to go, even choosing a format would not pay
_TRIAL_ITERATIONS = 4
_UNSCALED_RANGE = 2.0**-8, 2.0**8  # of the norm of a residual


def _normalize(system: System, r: Array, norm: float) -> float:
    """Divide a residual by a power of two, so that squares stay in range; return that."""
    if _UNSCALED_RANGE[0] < norm < _UNSCALED_RANGE[1]:
        return 1.0
    limit = np.finfo(r.dtype).maxexp - 2
    unit = 2.0 ** max(-limit, min(limit, math.frexp(norm)[1]))
    system.space.run(vector.scale_and_add, 1 / unit, r, 0.0, r)
    return unit


class _Run:
    def __init__(self, method: Method, system: System) -> None:
        self._method, self._system = method, system
        self._is_optimized, self._first_energy = False, 0.0

    def solve(self) -> tuple[Array, int]:
        """Return `(x, info)`. After a failure, x is the best that was seen, or else the start."""
        system, r = self._system, self._system.space.empty()
        info = self._iterate(r)
        if not info or not math.isfinite(system.least_residual) or self._was_cut_short(r):
            return system.solution(), info
        if system.steps and isinstance(residuals := system.settings.residuals, list):
            residuals[-1] = system.least_residual
        return system.best_solution(), info

    def _was_cut_short(self, r: Array) -> bool:
        """Return whether `maxiter` stopped a method that was gaining in energy, not in residual."""
        system = self._system
        is_early = system.max_steps <= system.steps < system.unknowns
        return system.needs.minimises_energy and is_early and self._energy(r) < self._first_energy

    def _energy(self, r: Array) -> float:
        """Return `x A x - 2 x b`, given the residual."""
        system, dot = self._system, self._system.space.dot
        return float(-(dot(system.solution(), system.b) + dot(system.x, r)).real)

    def _residual(self, r: Array) -> float:
        system = self._system
        if system.starts_at_zero and not system.steps:
            copy_into(r, system.b)
            return system.b_norm
        norm = system.true_residual(r)
        if system.needs.minimises_energy and not system.steps:
            self._first_energy = self._energy(r)
        return norm

    def _iterate(self, r: Array) -> int:
        """Iterate until the true residual is small enough, and return `info`."""
        system = self._system
        best, info, fruitless, has_moved = math.inf, 0, 0, True
        while system.b_norm != 0:
            norm = self._residual(r)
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
        unit = _normalize(system, r, first_norm)
        if not system.steps and not system.preconditioner:
            system.balance(r)
        try:
            for norm in self._method(system, r, unit):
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
        return _Run(method, system).solve()
