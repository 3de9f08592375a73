"""Thick-restart Lanczos: Wu and Simon, SIAM J. Matrix Anal. Appl. 22 (2000) 602-616.

A *cycle* expands the Krylov basis until it is full, and a restart shrinks it to the best Ritz
vectors. A *round* is the cycles from one random start. It ends by *locking* converged vectors, to
which later rounds stay orthogonal. One round is the rule, and another follows in two cases:

- A wanted value is *swamped*: the rounding errors of a much larger value exceed its goal. The round
  then converges and locks the largest values, and the next one works at the smaller scale.
- The search in `copies.py` shows that a value was missed.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType
from jitstride._kernels import Array, vector
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._solvers.common import small
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.krylov.band import BandArnoldi
from jitstride._solvers.krylov.basis import Basis, Metric, WeightedBasis
from jitstride._solvers.krylov.copies import Threshold, passed_thresholds, thresholds

_SWAMPED_FROM = 200  # times smaller than the greatest value, unless the goal is loose enough
_STEPS_A_DIGIT = 0.5  # that is still to be gained, before the next look at the residuals
_SOLVED_WHOLE = 64  # rows
_NEARLY_CONVERGED = 0.02  # a residual, over the distance from a threshold
_NEGLIGIBLE_CHANCE = 1e-4  # that two distinct values have converged as one


class Goal(NamedTuple):
    """Which eigenvalues are wanted, and how accurately."""

    number: int
    which: str  # "LA", "SA", "LM" or "BE", as for `eigsh`
    # The residuals that some Ritz values may have, given also the greatest magnitude seen so far.
    allowed: Callable[[Array, float], Array]

    def ranked(self, values: Array) -> Array:
        """Return the positions of some values, the most wanted first."""
        if self.which == "BE":
            rising = np.argsort(values, kind="stable")
            return np.column_stack([rising[::-1], rising]).ravel()[: values.size]
        keys = values if self.which == "SA" else -values if self.which == "LA" else -abs(values)
        return keys.argsort(kind="stable")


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
    """The approximate eigenpairs in a basis: first the locked ones, then the others, ascending."""

    values: Array
    vectors: Array  # a column for each value, of coefficients of the basis
    couplings: Array  # a column for each value: its residual, in terms of the next basis vectors
    residuals: Array  # the norms of those
    locked: int
    wanted: Array  # the positions of the wanted values, the most wanted first
    others: Array  # those of the rest, in the same order
    allowed: Array  # the residual that each may have
    rounding: float  # the residual that none can get below in this round
    is_swamped: Array

    @property
    def ends(self) -> list[int]:
        """The positions of the least and the greatest value that is not locked."""
        return [self.locked, self.values.size - 1]

    def unlocked(self) -> Array:
        """Return the positions of the values that are not locked, the most wanted first."""
        order = np.concatenate((self.wanted, self.others))
        return order[order >= self.locked]


class Lanczos:
    """Finds eigenpairs of a Hermitian operator with `length` vectors, beside the locked ones.

    `width` is the number of start vectors, whose products are taken as a block. With a `metric` M,
    the operator is Hermitian, and the vectors are orthonormal, in the inner product `x^H M y`.
    After a search, `values` holds the wanted values first, and `vector(i)` belongs to `values[i]`.
    """

    def __init__(
        self,
        space: Space,
        wanted: int,
        length: int,
        noise: Noise,
        progress: Progress,
        width: int = 1,
        metric: Metric | None = None,
    ) -> None:
        self.dimension = rows = sum(space.partition.gather(space.size))
        self.length = rows if rows <= max(length, _SOLVED_WHOLE) else length
        limit, room = rows + width + 2, min(rows, wanted + self.length) + width
        self._basis = (
            WeightedBasis(space, limit, room, metric) if metric else Basis(space, limit, room)
        )
        self._takes_units = rows <= _SOLVED_WHOLE and not metric and width == 1
        self._takes_units &= space.partition.processes == 1
        self._arnoldi = BandArnoldi(self._basis, width, rows)
        self._space, self._noise, self._progress, self._width = space, noise, progress, width
        self.eps, self.products = float(np.finfo(space.dtype).eps), 0
        self.values, self.norm, self.has_converged = np.empty(0), 0.0, False

    def run(self, operator: Operator, goal: Goal, start: Array | None = None) -> None:
        """Search from a start, by default a random one, until the goal or `maxiter` is reached."""
        self.begin(operator, goal, start)
        self.converge()

    def begin(self, operator: Operator, goal: Goal, start: Array | None = None) -> None:
        """Forget any earlier search, and seed the first round of a new one."""
        self._operator, self._goal, self._missed = operator, goal, list[Threshold]()
        self.values, self.norm, self.has_converged = np.empty(0), 0.0, False
        self._arnoldi.lock(np.empty((0, 0)), self.values)
        self._can_expand = self._arnoldi.seed(self._noise, start) or self._arnoldi.seed(self._noise)

    def preview(self, steps: int) -> Ritz:
        """Take some of the first cycle's steps, and return what they show of the spectrum."""
        for _ in range(min(steps, self.length - 1)):
            self._step()
        return self._ritz()

    def converge(self, gives_up: Callable[[Ritz], bool] = lambda _: False) -> bool:
        """Finish the search, unless `gives_up` holds after some cycle: then return False."""
        while self._can_expand:
            ritz, is_converged = self._expand()
            self._progress.steps += 1
            is_last_cycle = self._progress.steps >= self._progress.limit
            if gives_up(ritz):
                return False
            is_swamped = ritz.is_swamped[ritz.wanted].any()
            if not is_converged and not is_last_cycle:
                self._restart(ritz)
            elif is_swamped and not is_last_cycle:
                self._lock_the_greatest(ritz)
                self._can_expand = self._arnoldi.seed(self._noise)
            else:
                is_converged = is_converged and not is_swamped
                self._missed = self._lock_the_wanted(ritz, is_converged)
                self.has_converged = is_converged and not self._missed
                if is_last_cycle or not self._missed:
                    break
                # The start that showed the missed value is known to have a share of it.
                self._can_expand = self._arnoldi.seed(self._noise, again=True)
        return True

    def vector(self, index: int) -> Array:
        """Return a locked vector, in the basis's own memory."""
        return self._basis[index]

    def vectors_into(self, order: Array, block: Array) -> None:
        """Write the first locked vectors, in some order, to the columns of a block."""
        self._basis.combine_into(np.eye(order.size)[:, order], block)

    def combination(self, coefficients: Array) -> Array:
        """Return a new vector, from its coefficients in the basis of the latest `Ritz`."""
        return self._arnoldi.combine(coefficients)

    def purify(self, count: int) -> None:
        """Multiply the first locked vectors by the operator once more, and orthonormalise them.

        For an inverse, that damps their errors along the stiff directions and the null space of M.
        """
        image = self._space.empty()
        for index in range(count):
            self._operator.apply(self._basis[index], image, 1.0, 0.0)
            self._basis.normalise(self._space.copy(image, self._basis[index]), index)

    def _step(self) -> None:
        self._can_expand = self._arnoldi.advance(self._operator, self._noise)
        self.products += 1

    def _expand(self) -> tuple[Ritz, bool]:
        """Take steps until the round has converged, which is returned too, or the basis is full.

        Solving the small eigenproblem is costly, so it is done only when convergence is plausible.
        """
        arnoldi, width, full = self._arnoldi, self._width, self.values.size + self.length
        due = max(arnoldi.steps, self.values.size + self._goal.number) + 2 * width
        due = due if full < self.dimension else full
        if self._takes_units and not arnoldi.steps:
            arnoldi.span_whole(self._operator)
            self._can_expand, self.products = False, self.products + self.dimension
            return self._ritz(), True
        while True:
            self._step()
            is_full = not self._can_expand or arnoldi.steps + width > full
            if is_full or arnoldi.steps >= due:
                excess = self._excess(ritz := self._ritz())
                if excess <= 1 or is_full:
                    return ritz, excess <= 1
                digits = min(8.0, math.log10(excess))
                due = arnoldi.steps + int(max(_STEPS_A_DIGIT * width * digits, arnoldi.steps / 32))

    def _ritz(self) -> Ritz:
        """Solve the projected eigenproblem, and note the greatest magnitude in `norm`."""
        goal, locked, table = self._goal, self.values.size, self._arnoldi.hessenberg()
        steps, vectors = table.shape[1], np.eye(table.shape[1], dtype=table.dtype)
        active, vectors[locked:, locked:] = small.eigh(table[locked:steps, locked:])
        values, greatest = np.concatenate((self.values, active)), float(abs(active).max())
        self.norm, rounding = max(self.norm, greatest), self.eps * greatest
        asked, order = goal.allowed(values, self.norm), goal.ranked(values)
        is_swamped = np.maximum(asked, _SWAMPED_FROM * self.eps * abs(values)) < rounding
        is_swamped[:locked] = False
        if is_swamped[order[: goal.number]].any():
            # The errors of those that are about to be locked will be magnified by their values.
            asked = np.zeros_like(asked)
        return Ritz(
            values,
            vectors,
            couplings=(couplings := small.product(table[steps:], vectors)),
            residuals=np.hypot.reduce(abs(couplings)),
            locked=locked,
            wanted=order[: goal.number],
            others=order[goal.number :],
            allowed=np.maximum(asked, rounding + np.finfo(float).tiny),
            rounding=rounding,
            is_swamped=is_swamped,
        )

    def _must_converge(self, ritz: Ritz) -> Array:
        """Return the positions of the pairs whose convergence ends this round."""
        # Even if all wanted values are locked, a round must show that it holds no better one.
        needed = ritz.wanted if self._missed else np.concatenate((ritz.wanted, ritz.unlocked()[:1]))
        if ritz.is_swamped[ritz.wanted].any():
            greatest = max(ritz.ends, key=lambda end: abs(ritz.values[end]))
            return np.r_[needed[~ritz.is_swamped[needed]], greatest]
        if self._goal.which == "LM":  # the end that lags may yet overtake
            ends = np.array(ritz.ends)
            reach = abs(ritz.values[ends]) + ritz.residuals[ends]
            return np.concatenate((needed, ends[reach > abs(ritz.values[ritz.wanted[-1]])]))
        return needed

    def _excess(self, ritz: Ritz) -> float:
        """Return the greatest ratio of a residual that must converge to what it may be."""
        needed, residuals = self._must_converge(ritz), ritz.residuals
        with np.errstate(over="ignore"):
            ratios = list(residuals[needed] / ritz.allowed[needed])
            # A missed value lies beyond each of these points. An end that stops short of its point
            # must converge to the tightest goal, before that is put down to rounding.
            for side, point in self._missed:
                end = ritz.ends[side > 0]
                has_arrived = side * ritz.values[end] >= point
                ratios.append(
                    residuals[end] / (ritz.allowed[end] if has_arrived else ritz.allowed.min())
                )
        return float(max(ratios))

    def _restart(self, ritz: Ritz) -> None:
        """Shrink the basis to the wanted Ritz vectors, and a third of the others."""
        wanted = max(1, int((ritz.wanted >= ritz.locked).sum()))
        count = min(wanted + max(2, (self.length - wanted) // 3), self.length - 2 * self._width)
        order = ritz.unlocked()
        if self._goal.which == "LM" or ritz.is_swamped.any() or self._missed:
            order = np.array(list(dict.fromkeys([*order[:wanted], *ritz.ends, *order])))
        # Pairs that have converged to rounding are decoupled, and go first, where LAPACK leaves
        # them alone. Otherwise each new copy of a repeated value would mix its residual into them.
        is_decoupled, kept, spare = ritz.residuals <= ritz.rounding, order[:count], order[count:]
        # Converged copies of an unwanted value must not crowd out the neighbours that are still
        # converging. A restart that discards those damps the wanted values beside them.
        crowded = int(np.count_nonzero(is_decoupled[kept[wanted:]])) - (count - wanted) // 3
        room = min(crowded, (self.length - count) // 3, self.length - 2 * self._width - count)
        kept = np.concatenate((kept, spare[~is_decoupled[spare]][: max(0, room)]))
        kept = np.r_[: ritz.locked, kept[is_decoupled[kept]], kept[~is_decoupled[kept]]]
        couplings = np.where(is_decoupled, 0, ritz.couplings)
        self._arnoldi.restart(ritz.vectors[:, kept], ritz.values[kept], couplings[:, kept])

    def _lock(self, ritz: Ritz, kept: Array) -> None:
        self.values = ritz.values[kept]
        self._arnoldi.lock(ritz.vectors[:, kept], self.values)

    def _lock_the_greatest(self, ritz: Ritz) -> None:
        """Lock all pairs that have converged and are not swamped."""
        is_kept = ~ritz.is_swamped & (ritz.residuals <= ritz.allowed)
        is_kept[: ritz.locked] = True
        self._lock(ritz, np.flatnonzero(is_kept))

    def _thresholds(self, ritz: Ritz) -> list[Threshold]:
        """Return the points beyond which a converged round may have missed a value."""
        if not self._can_expand or (self._missed and ritz.wanted.max() < ritz.locked):
            return []  # the basis spans everything, or this round has found nothing better
        values = ritz.values[ritz.wanted]
        allowed = self._goal.allowed(values, self.norm)
        margins = 4 * allowed + _SWAMPED_FROM * self.eps * abs(values)
        # A value hides in its neighbour's Ritz vector if the start has less of it than the
        # residual that is allowed, over their distance. Every start vector must be so unlucky.
        nearby = np.sort(abs(ritz.values - values[-1]))[: 1 + max(2, values.size // 2)]
        spacing = nearby[-1] / max(1, nearby.size - 1)
        may_hide = allowed[-1] > spacing * _NEGLIGIBLE_CHANCE ** (1 / self._width)
        return thresholds(values, margins, self._goal.which, self._width, may_hide)

    def _lock_the_wanted(self, ritz: Ritz, is_converged: bool) -> list[Threshold]:
        """Lock the wanted vectors, and return the thresholds beyond which a value is missing."""
        if not (tests := self._thresholds(ritz) if is_converged else []):
            self._lock(ritz, ritz.wanted)
            return []
        # Unwanted values that would swamp the wanted ones stay locked.
        values, others = ritz.values[ritz.wanted], ritz.others
        is_great = abs(ritz.values[others]) > _SWAMPED_FROM * abs(values).max()
        kept = np.concatenate((ritz.wanted, others[is_great & (others < ritz.locked)]))
        # Setting aside those that are nearly converged widens the gap that the search must resolve.
        others = others[~(is_great & (others < ritz.locked))][
            : max(0, self.length - values.size - 3)
        ]
        gaps = np.min([point - side * ritz.values[others] for side, point in tests], axis=0)
        is_near = np.logical_and.accumulate(ritz.residuals[others] < _NEARLY_CONVERGED * gaps)
        self._lock(ritz, np.concatenate((kept, others[is_near])))
        steps = (self._progress.limit - self._progress.steps + 1) * self.length
        passed = passed_thresholds(
            self._operator, self._basis, self.values.size, tests, self._noise, steps
        )
        self.values = self.values[: kept.size]
        self._arnoldi.forget(kept.size)
        return tests if passed is None else passed
