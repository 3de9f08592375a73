"""`eigsh` with `sigma`: Lanczos on `inv(A - shift M) M`, with eigenvalues `1 / (value - shift)`.

The method is that of Ericsson and Ruhe, Math. Comp. 35 (1980) 1251-1268. The shift is `sigma`,
unless that is an eigenvalue to rounding. The search around a moved shift then goes on until it has
covered all the values that are wanted around `sigma`.
"""

import contextlib
from collections.abc import Iterable

import numpy as np

from jitstride._entries import values as ufuncs
from jitstride._kernels import Array
from jitstride._operators.composed import Composed
from jitstride._operators.operator import Operator
from jitstride._operators.shifted import Shifted
from jitstride._operators.units import unit_for
from jitstride._runtime.lazy import on_demand
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.row_sizes import weighted_norm
from jitstride._solvers.eigen.eigenpairs import AIM, Pairs, Pencil, Request
from jitstride._solvers.eigen.inverses import ShiftedInverse
from jitstride._solvers.krylov.basis import DegenerateMetric, IndefiniteError, Metric
from jitstride._solvers.krylov.definiteness import check_semidefinite
from jitstride._solvers.krylov.lanczos import Goal, Lanczos

_STIFFNESS_SHARE = 0.1  # of a blended metric, for a typical vector
_MASSLESS = 1e-12  # `v^H M v`, for a vector of unit length in that metric


class _Search:
    """The search with one inverse."""

    def __init__(self, pencil: Pencil, inverse: ShiftedInverse) -> None:
        self._pencil, self._inverse = pencil, inverse
        solve = inverse.operator.prepared(pencil.space.dtype)
        operator = Composed(solve, pencil.mass) if pencil.mass else solve
        self._unit = unit_for(pencil.norm_of(operator, "the inverse", steps=1), pencil.space.dtype)
        self._operator = Composed(operator, unit=self._unit)

    @on_demand
    def _mass_roots(self) -> Array:
        return ufuncs.apply(np.sqrt, self._pencil.own_scale.mass_rows)

    def _blended_metric(self, mass: Operator) -> Metric:
        """Return `M + c A`, in which the operator is Hermitian too. It must be definite."""
        pencil, space = self._pencil, self._pencil.space
        noise = Noise(partition=space.partition).fill(space.empty())
        self._operator.apply(noise, typical := space.empty(), 1.0, 0.0)
        roots = self._mass_roots, ufuncs.apply(np.sqrt, pencil.own_scale.rows.sizes)
        of_mass, of_stiffness = (weighted_norm(space, each, typical) for each in roots)
        blend = Shifted(
            mass, -_STIFFNESS_SHARE * (of_mass / of_stiffness) ** 2, pencil.tuned.matrix
        )
        check_semidefinite(blend, space, "M + c A")
        return Metric(blend)

    def _run_in(self, metric: Metric | None, request: Request) -> Lanczos:
        lanczos = self._pencil.lanczos(request, metric)
        aim = max(AIM * self._pencil.accuracy.tol, lanczos.eps)
        goal = Goal(request.k, request.which, lambda values, _: aim * abs(values))
        lanczos.run(self._operator, goal, self._pencil.start(request))
        return lanczos

    def _run(self, request: Request) -> Lanczos:
        """Search in M's inner product, unless M turns out to be singular.

        That product does not see M's null space, where rounding errors then grow exponentially:
        Nour-Omid, Parlett, Ericsson and Jensen, Math. Comp. 48 (1987) 663-673.
        """
        if not (mass := self._pencil.mass):
            return self._run_in(None, request)
        with contextlib.suppress(DegenerateMetric):
            return self._run_in(Metric(mass, self._mass_roots), request)
        with contextlib.suppress(IndefiniteError):
            return self._run_in(self._blended_metric(mass), request)
        return self._run_in(Metric(mass), request)

    def _finite_values(self, lanczos: Lanczos, count: int) -> tuple[Array, Array]:
        """Return the positions and the values of the first pairs, less those in M's null space."""
        pencil, places = self._pencil, np.arange(min(count, lanczos.values.size))
        if pencil.mass:
            image = pencil.space.empty()
            masses = [
                pencil.space.apply_dot(pencil.mass, lanczos.vector(i), image)
                for i in places.tolist()
            ]
            places = places[np.real(masses) > _MASSLESS]
        with np.errstate(divide="ignore"):
            return places, self._inverse.shift + 1 / (self._unit * lanczos.values[places])

    def _chosen(self, values: Array, request: Request, sigma: float) -> tuple[Array, bool]:
        """Return which of the values around the shift are wanted around sigma, and whether those
        are all that are wanted. A value that equals sigma to rounding counts as above it."""
        shift, rounding, k = self._inverse.shift, self._inverse.rounding, request.k
        if shift == sigma:
            return np.arange(k), True
        if request.which == "LM":
            chosen = np.argsort(abs(values - sigma), kind="stable")[:k]
            covered = max(0.0, abs(values - shift).max() - abs(sigma - shift))
            return chosen, abs(values[chosen[-1]] - sigma) <= covered + rounding
        divide = sigma - rounding
        with np.errstate(divide="ignore"):
            chosen = Goal(k, request.which, np.maximum).ranked(1 / (values - divide))[:k]
        on_the_wrong_side = np.count_nonzero((values < divide) != (values < shift))
        return chosen, values.size >= k + (2 if request.which == "BE" else 1) * int(
            on_the_wrong_side
        )

    def pairs(self, request: Request, sigma: float) -> Pairs:
        """Return the checked pairs."""
        pencil, count = self._pencil, request.k
        while True:
            lanczos = self._run(request._replace(k=count))
            places, values = self._finite_values(lanczos, count)
            if values.size < request.k:
                raise ValueError(f"k is {request.k}, but the rank of M is {values.size}")
            chosen, is_complete = self._chosen(values, request, sigma)
            if (
                is_complete
                or values.size < count
                or count == pencil.rows
                or not lanczos.has_converged
            ):
                break
            count = min(pencil.rows, 2 * count + 2)

        def measured() -> Pairs:
            return pencil.measured(
                lambda i: lanczos.vector(places[chosen[i]]),
                values[chosen],
                lanczos,
                shift=self._inverse.shift,
            )

        if (pairs := measured()).is_accurate.all():
            return pairs
        lanczos.purify(places.max() + 1)
        return measured()


def nearest_pairs(
    pencil: Pencil, request: Request, sigma: float, inverses: Iterable[ShiftedInverse]
) -> Pairs:
    """Return the checked pairs, from the first of some inverses that gives accurate ones."""
    pairs = None
    for inverse in inverses:
        if (pairs := _Search(pencil, inverse).pairs(request, sigma)).are_final:
            break
    if pairs is None:
        raise ValueError(f"A - sigma * M is singular for sigma={sigma} and for all values near it")
    return pairs
