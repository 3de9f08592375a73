"""`eigsh` without a shift: the ends of the spectrum of `A`, or of `inv(M) A`.

Lanczos resolves eigenvalues to eps times the greatest. Where the wanted ones are far smaller than
that, as beside penalty rows, its result fails the check, and two slower methods are tried in double
precision: LOBPCG with a diagonal preconditioner, and Lanczos that first locks the greatest values.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from jitstride._formats.use import Use
from jitstride._kernels import Array
from jitstride._memory.fresh import new_array
from jitstride._operators.composed import Composed
from jitstride._operators.diagonal import Diagonal
from jitstride._operators.foreign import Foreign
from jitstride._operators.operator import Operator
from jitstride._operators.sparse import SparseOperator
from jitstride._operators.units import unit_for
from jitstride._passes import gathered
from jitstride._solvers.common.convergence import ConvergenceError
from jitstride._solvers.common.row_sizes import diagonal_sizes, inverted
from jitstride._solvers.common.tuned import Tuned
from jitstride._solvers.eigen.chebyshev import fitted_filter
from jitstride._solvers.eigen.eigenpairs import AIM, Pairs, Pencil, Request
from jitstride._solvers.eigen.lobpcg import lobpcg
from jitstride._solvers.krylov.basis import Metric
from jitstride._solvers.krylov.lanczos import Goal, Lanczos, Ritz, relative_to_norm

_FILTERED_FROM_ROWS, _FILTERED_UP_TO_ROW_LENGTH = 2000, 100
_PREVIEW_STEPS, _MOST_PREVIEW_STEPS = 11, 24  # the first grows by one for each value
_CLEAR_OF_THE_CUT = 1.02  # the filter's value at the cut is 1
_PRODUCTS, _PRODUCTS_EACH = 100, 50  # expected in all, and for each value


def _suits_a_filter(matrix: Operator, rows: int) -> bool:
    """Return whether a product costs less than orthogonalising its result."""
    is_dense = isinstance(matrix, SparseOperator) and matrix.nnz > _FILTERED_UP_TO_ROW_LENGTH * rows
    return rows >= _FILTERED_FROM_ROWS and not (is_dense or isinstance(matrix, Foreign))


def _filtered_search(
    lanczos: Lanczos, operator: Operator, goal: Goal, start: Array | None
) -> tuple[Array, float]:
    """Return the eigenvalues and about the norm, from Lanczos on a Chebyshev polynomial.

    A few plain steps show where the spectrum lies. If no polynomial suits it, those go on.
    """
    lanczos.begin(operator, goal, start)
    preview = lanczos.preview(min(_PREVIEW_STEPS + goal.number, _MOST_PREVIEW_STEPS))
    if polynomial := fitted_filter(operator, preview, goal, lanczos.dimension):
        norm, cycles = lanczos.norm, itertools.count()

        def damps_wanted_values(ritz: Ritz) -> bool:
            return next(cycles) > 0 and ritz.values[ritz.wanted[-1]] < _CLEAR_OF_THE_CUT

        start = lanczos.combination(polynomial.start_factors(preview))
        lanczos.begin(polynomial, polynomial.goal(goal, norm, lanczos.eps), start)
        if lanczos.converge(damps_wanted_values) and (
            not lanczos.has_converged or lanczos.values.min() >= _CLEAR_OF_THE_CUT
        ):
            return polynomial.eigenvalues(lanczos.values), norm
        lanczos.begin(operator, goal)
    lanczos.converge()
    return lanczos.values, lanczos.norm


class _Search:
    """Lanczos on `A`, or on `inv(M) A` in M's inner product, divided by a `unit` near its size."""

    def __init__(
        self, pencil: Pencil, request: Request, inverse: Operator | None, size: float
    ) -> None:
        self._pencil, self._request, operator = pencil, request, pencil.tuned.matrix
        if inverse:
            operator = Composed(inverse, operator)
            size = pencil.norm_of(operator, "the inverse", steps=1)
        self._unit = unit_for(size, pencil.space.dtype)
        self._operator = operator if self._unit == 1 else Composed(operator, unit=self._unit)
        self.lanczos, self.norm = (
            pencil.lanczos(request, Metric(pencil.mass) if pencil.mass else None),
            size,
        )
        allowed = relative_to_norm(AIM * pencil.accuracy.tol, pencil.space.dtype)
        self._goal = Goal(request.k, request.which, allowed)

    def _measured(self, values: Array, norm: float) -> Pairs:
        pencil, k, self.norm = self._pencil, self._request.k, self._unit * norm
        if values.size < k:
            raise ValueError("M is singular: without sigma, it must be positive definite")
        guesses, of_a = self._unit * values[:k], None if pencil.mass else self.norm
        return pencil.measured(self.lanczos.vector, guesses, self.lanczos, of_a)

    def to_the_norm(self) -> Pairs:
        """Search to the caller's tolerance, or to eps times the norm."""
        pencil, lanczos, start = self._pencil, self.lanczos, self._pencil.start(self._request)
        if not pencil.mass and _suits_a_filter(pencil.tuned.given, pencil.rows):
            return self._measured(*_filtered_search(lanczos, self._operator, self._goal, start))
        lanczos.run(self._operator, self._goal, start)
        return self._measured(lanczos.values, lanczos.norm)

    def to_each_value(self) -> Pairs | None:
        """Search to a share of each value, unless too many great ones would have to be locked."""
        pencil, lanczos, own_scale = self._pencil, self.lanczos, self._pencil.own_scale
        heaviest = pencil.norm_of(pencil.mass, "M") if pencil.mass else 1.0
        softest = own_scale.rows.least(pencil.space) / heaviest / self._unit

        def allowed(values: Array, norm: float) -> Array:
            own = pencil.accuracy.aim * np.maximum(abs(values), softest)
            return np.asarray(np.minimum(own, lanczos.eps * norm))

        lanczos.begin(self._operator, self._goal._replace(allowed=allowed))
        if not lanczos.converge(lambda ritz: ritz.locked > self._request.k + lanczos.length):
            return None
        return self._measured(lanczos.values, lanczos.norm) if lanczos.has_converged else None

    def preconditioned(self) -> Pairs | None:
        """Search by LOBPCG, whose diagonal preconditioner evens out the sizes of the rows."""
        pencil, request, space = self._pencil, self._request, self._pencil.space
        sizes = diagonal_sizes(pencil.tuned.given, space, pencil.own_scale.rows.sizes)
        try:
            values, block = lobpcg(
                pencil.tuned.given,
                request.noise.fill(new_array((space.size, request.k), space.dtype)),
                pencil.mass,
                Diagonal(inverted(space, sizes)),
                maxiter=max(0, request.progress.limit - request.progress.steps),
                largest=request.which == "LA",
            )
        except ConvergenceError:
            return None
        vectors, of_a = gathered(block.T), None if pencil.mass else self.norm
        self.lanczos.has_converged = True
        return pencil.measured(vectors.__getitem__, values, self.lanczos, of_a)


def _second_attempts(
    pencil: Pencil, request: Request, inverse: Operator | None, first: Pairs, norm: float
) -> Iterator[Pairs | None]:
    given, dtype = pencil.tuned.given, pencil.space.dtype
    if all(part.takes_any_dtype for part in (given, pencil.mass, inverse) if part):
        dtype = np.promote_types(dtype, float)
    search = _Search(
        Pencil(Tuned(given, dtype), pencil.mass, pencil.accuracy), request, inverse, norm
    )
    is_soft_end = request.which in ("SA", "LA") and abs(first.values).max() < norm / 2
    if is_soft_end and given.partition.name is None:
        yield search.preconditioned()
    yield search.to_each_value()


def extreme_pairs(pencil: Pencil, request: Request, inverse: Operator | None, size: float) -> Pairs:
    """Return the checked pairs. `inverse` is that of M, and `size` is about the norm of A."""
    if not inverse:
        products = _PRODUCTS + _PRODUCTS_EACH * request.k
        pencil.tuned.tune_and_renumber(Use(products, may_round=True, is_order_free=True))
    search = _Search(pencil, request, inverse, size)
    first, norm = search.to_the_norm(), search.norm
    del search  # with its basis
    if first.are_final:
        return first
    attempts = _second_attempts(pencil, request, inverse, first, norm)
    return next((pairs for pairs in attempts if pairs and pairs.are_final), first)
