"""Thick-restart Lanczos: Wu and Simon, SIAM J. Matrix Anal. Appl. 22 (2000) 602-616.

It works in *rounds*. Each ends by *locking* converged vectors, which later rounds stay orthogonal
to. One round is the rule. Another follows if a copy of a repeated value was missed, or if some
values were so much larger than the rest that their rounding errors swamped those.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType
from jitstride._kernels import Array, vector
from jitstride._operator import Operator
from jitstride._solvers.band import BandArnoldi
from jitstride._solvers.basis import Basis, WeightedBasis
from jitstride._solvers.copies import Threshold, finds_value_beyond, thresholds
from jitstride._solvers.noise import Noise
from jitstride._solvers.progress import Progress
from jitstride._space import Space

_SWAMPED_FROM = 200  # times smaller than the greatest value, unless the goal is loose enough
_STEPS_A_DIGIT = 0.5  # before the next look at the residuals
_SOLVED_WHOLE = 64  # rows
_NEARLY_CONVERGED = 0.02  # a residual, over the distance from a threshold


class Goal(NamedTuple):
    """`allowed(values, size)` gives residuals; `size` is the greatest magnitude seen."""

    number: int
    which: str  # "LA", "SA", "LM" or "BE"
    allowed: Callable[[Array, float], Array]

    def ranked(self, values: Array) -> Array:
        """Return the positions of some values, the most wanted first."""
        if self.which == "BE":
            rising = np.argsort(values, kind="stable")
            return np.column_stack([rising[::-1], rising]).ravel()[: values.size]
        keys = {"LA": -values, "SA": values, "LM": -abs(values)}[self.which]
        return np.argsort(keys, kind="stable")


def relative_to_norm(tol: float, dtype: DType) -> Callable[[Array, float], Array]:
    """Return a goal's `allowed`, for an operator whose errors are eps times its norm."""
    eps = float(np.finfo(dtype).eps)
    return lambda values, norm: np.maximum(tol * abs(values), eps * norm)


def mixed_start(space: Space, v0: Array, noise: Noise) -> Array:
    """Return a guess with as much noise, since it may be orthogonal to the wanted vectors."""
    v0 = v0.real + v0.imag if v0.dtype.kind == "c" != space.dtype.kind else v0
    given, start = for_kernel(v0, space.dtype), noise.fill(space.empty())
    if not math.isfinite(norm := space.norm(given)):
        raise ValueError("v0 holds NaN or infinity")
    if norm > np.finfo(space.dtype).tiny:
        space.run(vector.scale_and_add, 1 / norm, given, 1 / space.norm(start), start)
    return start


class Ritz(NamedTuple):
    """Approximate eigenpairs, of which the locked ones come first, and the rest ascend."""

    values: Array
    vectors: Array  # in terms of the Krylov basis
    residuals: Array
    order: Array  # the most wanted first
    is_swamped: Array
    excess: float  # the worst residual that matters, over what it may be


class Lanczos:
    """Finds eigenpairs of a Hermitian operator with `length` vectors, beside the locked ones.

    Afterwards `values` holds the best, in the order of their vectors, which lead `arnoldi.basis`.
    """

    def __init__(
        self,
        space: Space,
        wanted: int,
        length: int,
        noise: Noise,
        progress: Progress,
        width: int = 1,
        metric: Operator | None = None,
    ) -> None:
        rows = sum(space.partition.gather(space.size))
        self._length = rows if rows <= max(length, _SOLVED_WHOLE) else length
        room = min(rows, wanted + self._length) + width
        basis = (
            Basis(space, rows + width + 2, room)
            if metric is None
            else WeightedBasis(space, rows + width + 2, room, metric)
        )
        self.arnoldi, self._noise, self._progress = BandArnoldi(basis, width, rows), noise, progress
        self.eps, self.products = float(np.finfo(space.dtype).eps), 0
        self.values, self.size, self.has_converged = np.empty(0), 0.0, False

    def cycles(
        self, operator: Operator, goal: Goal, start: Array | None = None, pause: int = 0
    ) -> Iterator[Ritz]:
        """Begin anew, and yield before each restart, until the goal or the limit is reached.

        With `pause`, it also yields after so many steps, unless the first cycle is that short.
        """
        self._operator, self._goal, self._targets = operator, goal, list[Threshold]()
        self.values, self.size, self.has_converged = np.empty(0), 0.0, False
        self.arnoldi.lock(np.empty((0, 0)), self.values)
        is_open = self.arnoldi.seed(self._noise, start) or self.arnoldi.seed(self._noise)
        if 0 < pause < self._length < self.arnoldi.dimension:
            for _ in range(pause):
                self.arnoldi.advance(operator, self._noise)
            yield self._ritz()
        while is_open:
            ritz, is_open = self._extend()
            self._progress.steps += 1
            if ritz.excess > 1 and self._progress.steps < self._progress.limit:
                yield ritz
                self._restart(ritz)
            elif ritz.excess > 1 or not ritz.is_swamped[ritz.order[: goal.number]].any():
                self._targets = self._finish_round(ritz, is_open)
                self.has_converged = ritz.excess <= 1 and not self._targets
                if not self._targets or self._progress.steps >= self._progress.limit:
                    return
                is_open = self.arnoldi.seed(self._noise, again=True)
            else:
                self._lock_the_greatest(ritz)
                is_open = self.arnoldi.seed(self._noise)

    def run(self, operator: Operator, goal: Goal, start: Array | None = None) -> None:
        """Go through all cycles."""
        for _ in self.cycles(operator, goal, start):
            pass

    def _extend(self) -> tuple[Ritz, bool]:
        """Take steps until the goal is met or the basis is full. Say whether any space is left."""
        arnoldi, width = self.arnoldi, self.arnoldi.width
        full = self.values.size + self._length
        due = max(arnoldi.steps, self.values.size + self._goal.number) + 2 * width
        due = due if full < arnoldi.dimension else full
        while True:
            is_open = arnoldi.advance(self._operator, self._noise)
            self.products += 1
            is_full = not is_open or arnoldi.steps + width > full
            if is_full or arnoldi.steps >= due:
                if (ritz := self._ritz()).excess <= 1 or is_full:
                    return ritz, is_open
                digits = min(8.0, math.log10(ritz.excess))
                due = arnoldi.steps + int(max(_STEPS_A_DIGIT * width * digits, arnoldi.steps / 32))

    def _ritz(self) -> Ritz:
        goal, locked, table = self._goal, self.values.size, self.arnoldi.hessenberg()
        steps, vectors = table.shape[1], np.eye(table.shape[1], dtype=table.dtype)
        active, vectors[locked:, locked:] = np.linalg.eigh(table[locked:steps, locked:])
        values, residuals = (
            np.r_[self.values, active],
            np.linalg.norm(table[steps:] @ vectors, axis=0),
        )
        self.size, rounding = max(self.size, abs(active).max()), self.eps * abs(active).max()
        allowed, order = goal.allowed(values, self.size), goal.ranked(values)
        is_swamped = np.maximum(allowed, _SWAMPED_FROM * self.eps * abs(values)) < rounding
        is_swamped[:locked], wanted = False, order[: goal.number]
        matters = np.isin(np.arange(steps), wanted) & ~is_swamped
        matters[order[order >= locked][0]] |= not self._targets
        if is_swamped[wanted].any():
            matters &= ~is_swamped
            matters[locked + abs(active).argmax()] = True
        elif goal.which == "LM":  # the end that lags may yet overtake
            ends = [locked, steps - 1]
            matters[ends] |= abs(values[ends]) + residuals[ends] > abs(values[wanted[-1]])
        allowed = np.maximum(allowed, rounding + np.finfo(float).tiny)
        for side, point in self._targets:
            matters[end := steps - 1 if side > 0 else locked] = True
            allowed[end] = allowed[end] if side * values[end] >= point else allowed.min()
        with np.errstate(over="ignore"):
            excess = (residuals / allowed)[matters].max(initial=0)
        is_swamped |= (residuals > allowed) & is_swamped[wanted].any()
        return Ritz(values, vectors, residuals, order, is_swamped, excess)

    def _restart(self, ritz: Ritz) -> None:
        locked, steps, width = self.values.size, ritz.values.size, self.arnoldi.width
        wanted = max(1, int((ritz.order[: self._goal.number] >= locked).sum()))
        count = min(wanted + max(2, (self._length - wanted) // 3), self._length - 2 * width)
        order = ritz.order[ritz.order >= locked]
        if self._goal.which == "LM" or ritz.is_swamped.any() or self._targets:
            order = np.array(list(dict.fromkeys([*order[:wanted], locked, steps - 1, *order])))
        self.arnoldi.restart(ritz.vectors[:, np.r_[:locked, order[:count]]])

    def _lock(self, ritz: Ritz, kept: Array) -> None:
        self.values = ritz.values[kept]
        self.arnoldi.lock(ritz.vectors[:, kept], self.values)

    def _lock_the_greatest(self, ritz: Ritz) -> None:
        is_kept = ~ritz.is_swamped
        is_kept[: self.values.size] = True
        self._lock(ritz, np.flatnonzero(is_kept))

    def _finish_round(self, ritz: Ritz, is_open: bool) -> list[Threshold]:
        """Lock the wanted vectors, and return the thresholds beyond which a value is missing."""
        goal, locked = self._goal, self.values.size
        wanted, others = ritz.order[: goal.number], ritz.order[goal.number :]
        values, tests = ritz.values[wanted], []
        if is_open and ritz.excess <= 1 and not (self._targets and wanted.max() < locked):
            margins = 4 * goal.allowed(values, self.size) + _SWAMPED_FROM * self.eps * abs(values)
            tests = thresholds(values, margins, goal.which, self.arnoldi.width)
        if not tests:
            self._lock(ritz, wanted)
            return []
        is_great = abs(ritz.values[others]) > _SWAMPED_FROM * abs(values).max()
        kept = np.r_[wanted, others[is_great & (others < locked)]]
        # Setting aside those that are nearly converged widens the gap that the search must resolve.
        others = others[~np.isin(others, kept)][: max(0, self._length - goal.number - 3)]
        gaps = np.min([point - side * ritz.values[others] for side, point in tests], axis=0)
        is_near = np.logical_and.accumulate(ritz.residuals[others] < _NEARLY_CONVERGED * gaps)
        self._lock(ritz, np.r_[kept, others[is_near]])
        most = (self._progress.limit - self._progress.steps + 1) * self._length
        found = finds_value_beyond(self._operator, self.arnoldi, tests, self._noise, most)
        self.values = self.values[: kept.size]
        self.arnoldi.forget(kept.size)
        return found
