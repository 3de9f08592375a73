"""The problem that `eigsh` solves, and the check of its pairs against the caller's own matrices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType, real_dtype
from jitstride._kernels import Array, vector
from jitstride._memory.fresh import new_array
from jitstride._operators.operator import Operator
from jitstride._solvers.common.convergence import ConvergenceError, failure, rounding_floor
from jitstride._solvers.common.hermitian import finite_size
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.common.tuned import Tuned
from jitstride._solvers.eigen.own_scale import Accuracy, OwnScale
from jitstride._solvers.krylov.basis import Metric
from jitstride._solvers.krylov.lanczos import Lanczos, mixed_start

AIM = 0.5  # of the tolerance, since the residuals of several rounds add up
_INVERSE_ROUNDING = 100  # times that of products, since a factorisation's errors may grow


class Request(NamedTuple):
    """What the caller of `eigsh` asked for."""

    k: int
    which: str
    ncv: int | None
    v0: Array | None
    noise: Noise
    progress: Progress


class Pairs(NamedTuple):
    """Ascending values with their vectors as rows, and what the check has found of each."""

    values: Array
    vectors: Array
    residuals: Array
    is_accurate: Array
    has_converged: bool

    @property
    def are_final(self) -> bool:
        """Whether another attempt is needless, or is ruled out by `maxiter`."""
        return bool(self.is_accurate.all()) or not self.has_converged

    def accepted(self, dtype: DType, remedy: str) -> tuple[Array, Array]:
        """Return the values and the vectors as columns, or raise ConvergenceError."""
        result = self.values.astype(real_dtype(dtype)), for_kernel(self.vectors, dtype).T
        if self.has_converged and self.is_accurate.all():
            return result
        cause = "lost accuracy" if self.has_converged else "reached maxiter"
        message = failure("eigsh", cause, self.residuals, self.is_accurate)
        raise ConvergenceError(message + remedy * self.has_converged, *result, self.residuals)


class Pencil:
    """`A v = value * M v`, where A is `tuned.given`, and M is `mass` or else the identity."""

    def __init__(self, tuned: Tuned, mass: Operator | None, accuracy: Accuracy) -> None:
        self.tuned, self.space, self.mass, self.accuracy = tuned, tuned.space, mass, accuracy
        self.own_scale = OwnScale(tuned.given, mass, tuned.space, accuracy)
        self.rows = sum(self.space.partition.gather(self.space.size))

    def lanczos(self, request: Request, metric: Metric | None = None) -> Lanczos:
        """Return the workspace for a search."""
        length = 2 * request.k + 20 if request.ncv is None else max(request.ncv, request.k + 4)
        return Lanczos(self.space, request.k, length, request.noise, request.progress, 1, metric)

    def start(self, request: Request) -> Array | None:
        """Return the caller's guess mixed with noise, in the tuned order."""
        if request.v0 is None:
            return None
        mixed = mixed_start(self.space, request.v0, request.noise)
        return self.tuned.inward(mixed, self.space.empty())

    def norm_of(self, operator: Operator, name: str, steps: int = 4) -> float:
        """Return a lower bound on an operator's norm, from the power method."""
        space = self.space
        x, y = Noise(partition=space.partition).fill(space.empty()), space.empty()
        norm = space.norm(x)
        for _ in range(steps):
            space.run(vector.scale_and_add, 1 / norm if norm else 0.0, x, 0.0, y)
            operator.apply(y, x, 1.0, 0.0)
            norm = finite_size(space.norm(x), name)
        return norm

    def _rayleigh_quotient(self, v: Array, r: Array, weighted: Array) -> float:
        """Normalise v in M's inner product, set its residual r, and return its value."""
        space = self.space
        if self.mass:
            if (square := space.apply_dot(self.mass, v, weighted).real) > 0:
                for each in v, weighted:
                    space.run(vector.scale_and_add, square**-0.5, each, 0.0, each)
        else:
            weighted = v
        self.tuned.given.apply(v, r, 1.0, 0.0)
        value = space.dot(v, r).real / (space.dot(v, weighted).real or np.nan)
        space.run(vector.scale_and_add, -value, weighted, 1.0, r)
        return float(value)

    def measured(
        self,
        vector_of: Callable[[int], Array],
        guesses: Array,
        search: Lanczos,
        norm: float | None = None,
        shift: float | None = None,
    ) -> Pairs:
        """Check the vectors of a search, each both by the matrix's norm and at its own scale.

        Args:
            vector_of: Returns the vector, in the tuned order, that belongs to a guess.
            guesses: The values as the search found them. The results are Rayleigh quotients.
            norm: That of A, if the search was on A itself.
            shift: That of the inverse, if the search was on one.
        """
        space, order, tol = self.space, np.argsort(guesses, kind="stable"), self.accuracy.tol
        values, residuals, is_accurate = *np.empty((2, order.size)), np.empty(order.size, bool)
        vectors, r, spare = (
            new_array((order.size, space.size), space.dtype),
            *(space.empty() for _ in range(2)),
        )
        for i, (index, v) in enumerate(zip(order, vectors, strict=True)):
            space.copy(self.tuned.outward(vector_of(index), spare), v)
            values[i] = value = self._rayleigh_quotient(v, r, spare)
            residuals[i], distance = space.norm(r), 0.0 if shift is None else abs(value - shift)
            error, allowed = self.own_scale.measured(value, v, r, search.products, tol * distance)
            # The inverse of some other matrix may give true pairs, but not those that were wanted.
            is_expected = shift is None or abs(guesses[index] - value) <= max(
                allowed + self.accuracy.relative * distance, abs(shift) * 100 * self.accuracy.eps
            )
            is_accurate[i] = error <= allowed and is_expected
        floor = rounding_floor(self.accuracy.eps, search.products)
        if norm is None:
            mass_norm = self.norm_of(self.mass, "M") if self.mass else 1.0
            sizes = self.norm_of(self.tuned.given, "A") + abs(values) * mass_norm
            lengths = np.array([space.norm(v) for v in vectors])
            tol = max(tol, self.accuracy.eps**0.5 * self.accuracy.has_own_inverse)
            is_accurate &= residuals <= (2 * tol + _INVERSE_ROUNDING * floor) * sizes * lengths
        else:
            is_accurate &= residuals <= tol * abs(values).max() + floor * norm
        return Pairs(np.sort(values), vectors, residuals, is_accurate, search.has_converged)
