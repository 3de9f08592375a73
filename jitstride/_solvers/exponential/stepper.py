"""Time stepping by Faber series, with control of the step size.

If a step's largest term far exceeds its sum, cancellation has cost digits, and the step is taken
again with a shorter time.
"""

import math

import numpy as np

from jitstride._dtypes import RESCALE, DType, kernel_scalars
from jitstride._kernels import Array, vector
from jitstride._memory.fresh import new_array
from jitstride._operators import tall
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._passes import copy_into
from jitstride._solvers.exponential.faber import Ellipse, Series, series_for

_MOST_LOSS, _AIMED_LOSS = 300.0, 30.0  # the largest term, over the sum
_MOST_EXPONENT = 30.0  # of the growth or decay in one step, which float32 must hold
_MOST_TERMS = 100_000  # in one step, roughly
MOST_PRODUCTS = 1e12
_MEASURED_EVERY = 8  # terms


class Stepper:
    """Takes `state`, a vector or a block, through time."""

    def __init__(self, matrix: Operator, shape: tuple[int, ...], dtype: DType) -> None:
        self._matrix, self._space = matrix, Space(math.prod(shape), dtype, matrix.partition)
        self.state, self.spare, self._total, *self._terms = (
            new_array(shape, dtype) for _ in range(5)
        )
        self._eps = float(np.finfo(dtype).eps)

    def norms(self, x: Array) -> Array:
        """Return the norm of a vector, or of each column."""
        if x.ndim == 1:
            return np.array([self._space.norm(x)])
        return np.sqrt(self._space.partition.sum(tall.squares(x)))

    def _sum(self, series: Series, norms: Array) -> Array:
        """Sum a series into the total. Return each column's largest term, or NaN on failure."""
        space, matrix, image, total = self._space, self._matrix, self.spare, self._total
        factors = (series.factors if total.dtype.kind == "c" else series.factors.real).tolist()
        tail = np.maximum.accumulate(abs(series.factors)[::-1])[::-1]
        (now, old), largest, small, growth = self._terms, tail[0] * norms, 0, math.inf
        for factor, target in (1.0, now), (1.0, old), (factors[0], total):
            space.run(vector.scale_and_add, factor, self.state.ravel(), 0.0, target.ravel())
        for k in range(1, len(factors) - 1):
            matrix.apply_to(now, image)
            back = 0.0 if k == 1 else -series.ratio * (2 if k == 2 else 1)
            weights = kernel_scalars(
                total.dtype, 1 / series.radius, -series.centre / series.radius, back
            )
            vectors = image.ravel(), now.ravel(), old.ravel()
            space.run(vector.turn_and_step, tuple(weights), vectors, factors[k], total.ravel())
            now, old = old, now
            if k % _MEASURED_EVERY == 0 or tail[k] * growth <= self._eps:
                if not np.isfinite(sizes := tail[k] * self.norms(now)).all():
                    break
                largest = np.maximum(largest, sizes)
                share = float((sizes / largest)[largest > 0].max(initial=0))
                small, growth = small + 1 if share <= self._eps else 0, share and share / tail[k]
                if small == 2:  # one small term may be chance
                    return largest
        return largest * math.nan

    def _try(self, ellipse: Ellipse, t: complex, norms: Array) -> tuple[float, Array]:
        """Sum the series of one step. Return its largest term over its sum, and the result's
        norms."""
        with np.errstate(all="ignore"):
            largest, after = self._sum(series_for(ellipse, t), norms), self.norms(self._total)
            losses = np.where(largest == 0, 1, largest / after)
        return math.inf if np.isnan(losses).any() else float(losses.max()), after

    def advance(self, ellipse: Ellipse, t: complex) -> Ellipse:
        """Multiply the state by `exp(t A)`, in as many steps as needed.

        Return the ellipse, widened if the state grew faster than it allows.
        """
        left, share, exponents = 1.0, 1.0, np.zeros(self.state.shape[1:] or 1, int)
        while left > 0 and (norms := self._balance(exponents)).any():
            most = 1 / max(
                abs(ellipse.reach(t)) / _MOST_EXPONENT, ellipse.terms(t) / _MOST_TERMS, 1
            )
            step = left / math.ceil(left / min(share, most) - 1e-9)
            loss, after = self._try(ellipse, t * step, norms)
            share = step * min(2, math.log(_AIMED_LOSS) / math.log(min(max(loss, 2), 1e12)))
            if loss > _MOST_LOSS:
                if share < 1 / MOST_PRODUCTS:
                    raise ValueError("the products with A hold NaN or infinity, or are not linear")
                continue
            self.state, self._total, left = (
                self._total,
                self.state,
                left - step if step < left else 0,
            )
            if not t.imag and left:  # the growth that was seen bounds the spectrum from within
                growth = (after[norms > 0] / norms[norms > 0]).max()
                if (rate := math.log(growth) / step) > ellipse.reach(t):
                    ellipse = ellipse.including(rate / t.real)
            beyond, reached = 4 * np.finfo(self.state.dtype).maxexp, exponents[norms > 0].max()
            if reached > beyond or (reached < -beyond and ellipse.reach(t) < 0):
                break  # it has overflowed, or all has underflowed
        self._scale(exponents)
        return ellipse

    def _scale(self, exponents: Array) -> None:
        """Multiply each column by a power of two, in parts that the dtype holds."""
        most = np.finfo(self.state.dtype).maxexp // 2
        left = exponents.clip(-6 * most, 6 * most)
        while (part := left.clip(-most, most)).any():
            if self.state.ndim == 1:
                self._space.run(
                    vector.scale_and_add, 2.0 ** int(part[0]), self.state, 0.0, self.state
                )
            else:
                tall.scale_columns(self.state, 2.0**part)
            left = left - part

    def _are_tiny(self, norms: Array) -> Array:
        copy_into(self.spare, self.state)
        if self.spare.dtype.char in "dD":
            tall.scale_columns(self.spare, np.full(self.spare.shape[1], RESCALE))
        return (norms == 0) & (self.norms(self.spare) > 0)

    def _balance(self, exponents: Array) -> Array:
        """Scale each column by a power of two to a norm near 1, and return the new norms.

        The powers are added to `exponents`, so the true state stays `state * 2 ** exponents`.
        """
        for _ in range(4):
            norms = self.norms(self.state)
            change = np.where(norms == math.inf, 512, np.frexp(norms)[1])
            if self.state.ndim > 1 and not norms.all():  # its squares may have underflowed
                change[self._are_tiny(norms)] = -512
            if not (change := change * (abs(change) > 16)).any():
                break
            self._scale(-change)
            exponents += change
        return norms
