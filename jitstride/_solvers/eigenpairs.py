"""The check of the pairs that `eigsh` found, against the caller's own matrices."""

from typing import Any, NamedTuple

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._copy.fresh import new_array
from jitstride._dtypes import DType
from jitstride._kernels import Array, vector
from jitstride._operator import Operator
from jitstride._solvers.convergence import ConvergenceError, failure, rounding_floor
from jitstride._solvers.hermitian import finite_size
from jitstride._solvers.lanczos import Lanczos
from jitstride._solvers.noise import Noise
from jitstride._solvers.tuned import Tuned


class Pairs(NamedTuple):
    """Ascending values, their vectors as rows, their residuals, and what those may be."""

    values: Array
    vectors: Array
    residuals: Array
    bounds: Any

    @property
    def are_accurate(self) -> bool:
        return bool((self.residuals <= self.bounds).all())

    def accepted(self, has_converged: bool, real: DType, dtype: DType) -> tuple[Array, Array]:
        """Return the values and the vectors as columns, or raise ConvergenceError."""
        result = self.values.astype(real), for_kernel(self.vectors, dtype).T
        if has_converged and self.are_accurate:
            return result
        cause = "lost accuracy" if has_converged else "reached maxiter"
        message = failure("eigsh", cause, self.residuals, self.bounds)
        raise ConvergenceError(message, *result, self.residuals)


class Pencil:
    """`A v = value * M v`, to a tolerance, for matrices that were given in a dtype.

    It `is_inexact` if the caller gave an inverse, which may be an iterative solver.
    """

    def __init__(
        self, tuned: Tuned, mass: Operator | None, tol: float, dtype: DType, is_inexact: bool
    ) -> None:
        self.tuned, self.mass, self._dtype = tuned, mass, dtype
        self._tol = max(tol, float(np.finfo(dtype).eps) ** 0.5 * is_inexact)

    def norm_of(self, operator: Operator, name: str, steps: int = 4) -> float:
        """Return a lower bound, from the power method."""
        space = self.tuned.space
        x, y = Noise(partition=space.partition).fill(space.empty()), space.empty()
        norm = space.norm(x)
        for _ in range(steps):
            space.run(vector.scale_and_add, 1 / norm if norm else 0.0, x, 0.0, y)
            operator.apply(y, x, 1.0, 0.0)
            norm = finite_size(space.norm(x), name)
        return norm

    def _measured(self, lanczos: Lanczos, values: Array, takes_quotients: bool) -> Pairs:
        space, order = self.tuned.space, np.argsort(values, kind="stable")
        values, residuals = values[order], np.empty(values.size)
        vectors = new_array((values.size, space.size), space.dtype)
        image, spare = space.empty(), space.empty()
        for i, (index, v) in enumerate(zip(order, vectors, strict=True)):
            space.copy(self.tuned.outward(lanczos.arnoldi.basis[index], spare), v)
            self.tuned.given.apply(v, image, 1.0, 0.0)
            if self.mass:
                self.mass.apply(v, spare, 1.0, 0.0)
            if takes_quotients:
                values[i] = space.dot(v, image).real / space.dot(v, v).real
            space.run(
                vector.scale_and_add, -float(values[i]), spare if self.mass else v, 1.0, image
            )
            residuals[i] = space.norm(image)
        return Pairs(np.sort(values), vectors, residuals, 0.0)

    def standard_pairs(self, lanczos: Lanczos, values: Array, norm: float) -> Pairs:
        """Measure the leading vectors of the basis, whose values are known roughly."""
        pairs = self._measured(lanczos, values, takes_quotients=True)
        floor = rounding_floor(self._dtype, lanczos.products) * norm
        return pairs._replace(bounds=self._tol * abs(pairs.values).max() + floor)

    def general_pairs(self, lanczos: Lanczos, values: Array) -> Pairs:
        """Measure them for given values. The bound is one on the backward error."""
        pairs = self._measured(lanczos, values, takes_quotients=False)
        mass_norm = self.norm_of(self.mass, "M") if self.mass else 1.0
        sizes = self.norm_of(self.tuned.given, "A") + abs(pairs.values) * mass_norm
        lengths = np.array([self.tuned.space.norm(v) for v in pairs.vectors])
        share = 2 * self._tol + 100 * rounding_floor(self._dtype, lanczos.products)
        return pairs._replace(bounds=np.where(np.isfinite(sizes), share * sizes * lengths, -1))
