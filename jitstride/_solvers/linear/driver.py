"""The outer loop of all linear solvers.

A method only takes steps, and tracks its own estimate of the residual. This module computes the
true residual when the method claims success or breaks down, and restarts it from there while that
helps. Between steps, it moves the matrix to a tuned format once the rate of convergence shows that
this will pay.

A method is a generator, so each step returns to Python, and Ctrl-C is prompt.
"""

import cmath
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jitstride._formats.use import Use
from jitstride._kernels import Array
from jitstride._memory.fresh import new_array
from jitstride._operators.diagonal import Diagonal
from jitstride._operators.units import rescale, unit_for
from jitstride._passes import copy_into
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers.linear.system import System

# Values of `info`. The first two are SciPy's.
RHO_BREAKDOWN, STEP_BREAKDOWN, NOT_FINITE = -10, -11, -12
_RESTART_GAIN = 0.9  # a restart must shrink the true residual so much, or rounding has won
_RESTART_AIM = 0.5  # so it must try for more, even from just above the tolerance
_FRUITLESS_BREAKDOWNS = 3  # a new shadow vector often helps, but not a singular system
_TUNED_FROM_STEPS = 40  # with fewer to go, even choosing a format would not pay
_TRIAL_ITERATIONS = 4
_RESIDUAL_BITS = 8  # a residual whose norm is further from 1 is rescaled
_SAFE_POWERS = 6  # of the matrix's size, with room for the residual's, fit a dtype's range


class Method(NamedTuple):
    """`steps(system, r, unit)` improves `system.x`, whose residual is `unit * r`, and yields norms.

    The matrix and the preconditioner in `system.tuned` may change between steps.
    """

    steps: Callable[[System, Array, float], Iterator[float]]
    use: Use = Use(1)  # of the matrix, by one step
    iterations: int = 10  # for each unknown, unless the caller says
    steps_each: int = 1  # in an iteration
    minimises_energy: bool = False  # so x improves even while its residual grows
    shown: Callable[[System], Any] = System.solution  # to the callback


class Breakdown(Exception):
    """Carries the `info` of a method that cannot go on."""


def usable(number: Any, info: int) -> Any:
    """Return a number that a method can divide by, or raise Breakdown."""
    if not cmath.isfinite(number):
        raise Breakdown(NOT_FINITE)
    if number == 0:
        raise Breakdown(info)
    return number


def _balance(system: System, r: Array) -> None:
    """Precondition by a power of two if the matrix is so large or small that squares of its
    products would leave the dtype's range. `r` is a residual whose norm is about 1."""
    gain = system.space.image_norm(system.tuned.matrix, r)
    gain = gain if math.isfinite(gain) else float(np.finfo(r.dtype).max)
    if (unit := unit_for(gain, r.dtype, _SAFE_POWERS)) != 1:
        system.tuned.preconditioner = Diagonal(np.full_like(r, 1 / unit))


class _Run:
    def __init__(self, method: Method, system: System) -> None:
        self._method, self._system, self._progress = method, system, system.progress
        self._progress.allow(method.iterations * system.unknowns, method.steps_each)
        self._is_tuned, self._first_energy, self._columns_left = False, 0.0, 1
        self._norm = math.inf  # of the last true residual

    def solve(self, column: int) -> tuple[Array, int]:
        """Return `(x, info)`. After a failure, x is the best that was seen, or else the start."""
        system, r = self._system, self._system.space.empty()
        system.select(column)
        self._first_energy, self._columns_left = 0.0, system.columns - column
        info = self._iterate(r)
        if not info and system.b_norm and system.has_unsolved_rows(r, self._norm):
            return self._solve_soft_rows(r)
        if not info or not math.isfinite(system.best.norm) or self._was_cut_short(r):
            return system.solution(), info
        if self._progress.steps and isinstance(residuals := self._progress.residuals, list):
            residuals[-1] = system.best.norm
        return system.space.zeros() if system.best.x is None else system.best.x, info

    def _was_cut_short(self, r: Array) -> bool:
        """Return whether `maxiter` stopped a method that was gaining in energy, not in residual."""
        system = self._system
        is_early = self._progress.limit <= self._progress.steps < system.unknowns
        return self._method.minimises_energy and is_early and self._energy(r) < self._first_energy

    def _energy(self, r: Array) -> float:
        """Return `x A x - 2 x b`, given the residual."""
        system, dot = self._system, self._system.space.dot
        return float(-(dot(system.solution(), system.b) + dot(system.x, r)).real)

    def _residual(self, r: Array) -> float:
        system = self._system
        if system.starts_at_zero and not self._progress.steps:
            copy_into(r, system.tuned.inward(system.b, r))
            return system.b_norm
        norm = system.true_residual(r)
        if self._method.minimises_energy and not self._progress.steps:
            self._first_energy = self._energy(r)
        return norm

    def _iterate(self, r: Array) -> int:
        """Iterate until the true residual is small enough, and return `info`."""
        system = self._system
        best, info, fruitless, has_moved = math.inf, 0, 0, True
        while system.b_norm != 0:
            self._norm = norm = self._residual(r)
            if not math.isfinite(norm + system.b_norm):
                return NOT_FINITE
            if norm <= system.tolerance:
                break
            fruitless = 0 if norm <= _RESTART_GAIN * best else fruitless + 1
            is_stuck = fruitless > (_FRUITLESS_BREAKDOWNS if info else 0) or not has_moved
            if is_stuck or info == NOT_FINITE or self._progress.steps >= self._progress.limit:
                return info or max(1, self._progress.iterations())
            if self._progress.steps:
                system.aim = min(system.tolerance, _RESTART_AIM * norm)
            best, before = min(best, norm), self._progress.steps
            info = self._cycle(r, norm)
            has_moved = self._progress.steps > before
        return 0

    def _solve_soft_rows(self, r: Array) -> tuple[Array, int]:
        """Go on from an x that meets the tolerance, until the scaled system meets it too.

        Return the best x by that measure, and `info`, which is 0 unless rows are still unsolved.
        """
        system, space, tuned = self._system, self._system.space, self._system.tuned
        rows, best, least, fruitless, is_solved = (
            system.soft_rows,
            space.copy(system.solution()),
            math.inf,
            0,
            False,
        )
        system.drops_rounding, spare = True, space.empty()
        if not tuned.preconditioner:
            tuned.preconditioner = Diagonal(tuned.inward(rows.equilibration(), space.empty()))
        while math.isfinite(norm := system.true_residual(r)):
            x, own = system.solution(), tuned.outward(r, spare)
            excess = max(rows.excess(system.b, x, own), norm / system.tolerance)
            fruitless = 0 if excess <= _RESTART_GAIN * least else fruitless + 1
            if excess < least and norm <= system.tolerance:
                least, is_solved = excess, not rows.are_unsolved(system.b, space.copy(x, best), own)
            is_spent = self._progress.steps >= self._progress.limit
            if excess <= 1 or fruitless > _FRUITLESS_BREAKDOWNS or is_spent:
                break
            system.aim = _RESTART_AIM * min(norm, system.tolerance, rows.aim(own, excess))
            self._cycle(r, norm)
        return best, 0 if is_solved else max(1, self._progress.iterations())

    def _cycle(self, r: Array, first_norm: float) -> int:
        """Run the method until it claims success or must stop; return a breakdown's `info`."""
        system = self._system
        unit = rescale(system.space, r, first_norm, _RESIDUAL_BITS)
        if not self._progress.steps and not system.tuned.preconditioner:
            _balance(system, r)
        shown = functools.partial(self._method.shown, system)
        try:
            for norm in self._method.steps(system, r, unit):
                is_last = system.stops_at(norm)
                self._progress.count(norm, shown)
                if is_last:
                    break
                if not self._is_tuned:
                    self._tune(self._steps_left(first_norm, norm) * self._columns_left, r)
        except Breakdown as breakdown:
            return int(breakdown.args[0])
        finally:
            system.carried.clear()
        return 0

    def _tune(self, steps: float, r: Array) -> None:
        if steps >= _TUNED_FROM_STEPS:
            system, use = self._system, self._method.use
            shows_x = self._progress.callback is not None and self._method.shown is System.solution
            use = use._replace(products=steps * use.products, is_order_free=not shows_x)
            system.tuned.tune_and_renumber(use, itertools.chain([system.x, r], *system.carried))
            self._is_tuned = True

    def _steps_left(self, first_norm: float, norm: float) -> float:
        """Return the number of steps still to come, extrapolated from the rate of convergence so
        far."""
        steps, tolerance = self._progress.steps, min(self._system.tolerance, self._system.aim)
        allowed = self._progress.limit - steps
        if not tolerance:
            return allowed
        if steps < _TRIAL_ITERATIONS or not norm < math.inf:
            return 0
        gained, needed = math.log(first_norm) - math.log(norm), math.log(norm) - math.log(tolerance)
        return min(allowed, steps * needed / gained if gained > 0 else math.inf)


def solve(method: Method, system: System) -> tuple[Array, int]:
    """Return `(x, info)`. For several columns, `info` is the first that is not 0."""
    run, first_info = _Run(method, system), 0
    with keeping_scratch():
        if system.columns == 1:
            return run.solve(0)
        solutions = new_array((system.columns, system.space.size), system.space.dtype)
        for column, solution in enumerate(solutions):
            x, info = run.solve(column)
            copy_into(solution, x)
            first_info = first_info or info
    return solutions.T, first_info
