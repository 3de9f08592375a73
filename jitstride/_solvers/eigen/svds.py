"""Singular triplets, from the eigenvectors of `A^H A` or `A A^H`, as a rule the smaller.

Where rows are long, a product with a block costs little more than one with a vector, so Lanczos
takes the band form of Ruhe, Math. Comp. 33 (1979) 680-687.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import for_kernel
from jitstride._dtypes import DType, real_dtype
from jitstride._formats.tuning import optimized
from jitstride._formats.use import Use
from jitstride._interop.operators import as_matrix_operator
from jitstride._kernels import Array
from jitstride._memory.fresh import new_array
from jitstride._operators import tall
from jitstride._operators.centred import centred
from jitstride._operators.composed import Composed
from jitstride._operators.normal import ROW_BYTES, Normal
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._operators.sparse import Plain, SparseOperator
from jitstride._operators.units import unit_for
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers.common import inputs
from jitstride._solvers.common.convergence import ConvergenceError, failure
from jitstride._solvers.common.hermitian import finite_size
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.eigen.own_scale import Accuracy
from jitstride._solvers.eigen.triplets import Decomposition, Triplets
from jitstride._solvers.krylov.lanczos import Goal, Lanczos, mixed_start, relative_to_norm

_AIM = 0.7  # of the tolerance
_LONG_LINES = 100  # entries in each line of the shorter side
_BLOCKS_FROM = 2  # values
_PRODUCTS, _PRODUCTS_EACH = 40, 4  # expected in all, and for each value
_SMALLEST_LENGTH = 200  # vectors; short cycles hardly gain on a cluster near 0
_SPANNED_WHOLE, _MOST_DENSE_ITEMS = 500, 10**7  # a side, and the items of `A @ eye(side)`
_NOISE = 16  # times eps
_REFINEMENTS = 3
_RESOLVED_FROM = 1e-4  # times the norm; `A^H A` mixes the vectors of smaller values
_TOO_SMALL = ". Some values may be too small beside the largest to be resolved"


class _Request(NamedTuple):
    k: int
    are_least: bool
    ncv: int | None
    v0: Array | None
    center: bool
    accuracy: Accuracy
    noise: Noise
    progress: Progress


def _has_long_lines(matrix: Operator) -> bool:
    return isinstance(matrix, SparseOperator) and matrix.nnz > _LONG_LINES * min(matrix.shape)


def _searches_rows(matrix: Operator, request: _Request) -> bool:
    """Return whether to take `A A^H`, and so to find the left vectors first.

    If the sides are alike, the one that spares `Normal` from writing out a transpose is quicker.
    """
    rows, cols = matrix.shape
    is_free = (
        not request.are_least and request.v0 is None and max(rows, cols) <= 2 * min(rows, cols)
    )
    if is_free and isinstance(matrix, Plain) and _has_long_lines(matrix):
        return matrix.entries().pattern.is_transposed
    return rows < cols


class _Search:
    """Lanczos on `A^H A` in one dtype, after dividing A by `unit`, and perhaps transposing it."""

    def __init__(self, matrix: Operator, dtype: DType, request: _Request) -> None:
        self._request, self._eps = request, float(np.finfo(dtype).eps)
        self._has_long_lines = _has_long_lines(matrix)
        self.is_transposed = _searches_rows(matrix, request)
        if isinstance(matrix, Plain) and self.is_transposed and self._has_long_lines:
            columns = Plain(matrix.entries().transposed()).prepared(dtype)  # as `Normal` reads it
            matrix = columns.transposed()
        else:
            matrix = matrix.prepared(dtype)
        matrix = centred(matrix, dtype) if request.center else matrix
        self._given = (matrix, matrix.adjoint())[:: -1 if self.is_transposed else 1]
        image, self._domain = (Space(side, dtype) for side in self._given[0].shape)
        x = request.noise.fill(self._domain.empty())
        size = finite_size(image.image_norm(self._given[0], x), "A") / self._domain.norm(x)
        self.unit = unit_for(size, dtype)
        forward, backward = (Composed(operator, unit=self.unit) for operator in self._given)
        self._triplets = Decomposition(forward, backward, dtype, request.accuracy, request.noise)

    def _sizes(self, k: int) -> tuple[int, int]:
        """Return the number of vectors in the basis, and in a block."""
        request, width = self._request, ROW_BYTES // self._domain.dtype.itemsize

        def length(width: int) -> int:
            if request.ncv is not None:
                return max(request.ncv, k + 4 * width)
            usual = 2 * k + 20 if width == 1 else 4 * (k + width)
            least = self._domain.size if self._domain.size <= _SPANNED_WHOLE else _SMALLEST_LENGTH
            return max(usual, least * request.are_least)

        has_room = self._domain.size > 2 * length(width)  # blocks cannot fill the whole space
        width = width if self._has_long_lines and k >= _BLOCKS_FROM and has_room else 1
        return length(width), width

    def _normal(self, k: int, width: int) -> Operator:
        dtype = self._domain.dtype
        if width > 1 and self.unit == 1:
            return Normal(self._given[0], dtype)
        use = Use(_PRODUCTS + _PRODUCTS_EACH * k, width)
        tuned = (optimized(operator.prepared(dtype), use) for operator in self._given[::-1])
        return Composed(*tuned, unit=self.unit)

    def _right_vectors(self, k: int, which: str, allowed: Callable[..., Array]) -> Array:
        """Return k vectors as columns, by descending value. Set what else the search has found."""
        request, domain, (length, width) = self._request, self._domain, self._sizes(k)
        lanczos = Lanczos(domain, k, length, request.noise, request.progress, width)
        start = None if request.v0 is None else mixed_start(domain, request.v0, request.noise)
        lanczos.run(self._normal(k, width), Goal(k, which, allowed), start)
        self.has_converged, self._norm = lanczos.has_converged, math.sqrt(lanczos.norm)
        self._products = lanczos.products * width
        order = np.argsort(-lanczos.values[:k], kind="stable")
        lanczos.vectors_into(order, v := new_array((domain.size, k), domain.dtype))
        return v

    def largest(self, to_each_value: bool = False) -> Triplets:
        """Return the triplets, resolved to eps times the norm, or by locking to their own size."""
        accuracy, triplets = self._request.accuracy, self._triplets
        tol, resolution = _AIM * accuracy.tol, math.inf
        if to_each_value:
            softest = min(side.lines.least(side.space) for side in (triplets.left, triplets.right))
            tol, resolution = min(tol, accuracy.aim), accuracy.aim * softest

        def allowed(squares: Array, greatest: float) -> Array:
            noise = min(_NOISE * self._eps * math.sqrt(greatest), resolution)
            return np.maximum(tol * abs(squares), noise * np.maximum(abs(squares) ** 0.5, noise))

        v = self._right_vectors(self._request.k, "LA", allowed)
        return triplets.from_right_vectors(v, self._norm, self._products, are_least=False)

    def smallest(self) -> Triplets:
        """Return the triplets, refined if need be. That needs all vectors that `A^H A` mixes."""
        k, side, count = self._request.k, self._domain.size, self._request.k
        allowed = relative_to_norm(_AIM * self._request.accuracy.tol, self._domain.dtype)
        v = self._right_vectors(count, "SA", allowed)
        while True:
            found = self._triplets.from_right_vectors(v, self._norm, self._products, are_least=True)
            found.is_accurate[:] &= count == k  # further vectors come in no known order
            for _ in range(_REFINEMENTS if self.has_converged else 0):
                if found.is_accurate[-k:].all() or not (
                    refined := self._triplets.refined(found.v, self._norm, self._products)
                ):
                    break
                found = refined
            if found.is_accurate[-k:].all() or not self.has_converged or count == side:
                break
            if side <= _SPANNED_WHOLE and math.prod(self._given[0].shape) <= _MOST_DENSE_ITEMS:
                count, v = side, np.eye(side, dtype=v.dtype)
            elif found.values[0] < _RESOLVED_FROM * self._norm and 4 * count <= _SMALLEST_LENGTH:
                v = self._right_vectors(count := 4 * count, "SA", allowed)
            else:
                break
        return Triplets(*(part[..., -k:] for part in found))


def _searched(matrix: Operator, dtype: DType, request: _Request) -> tuple[_Search, Triplets]:
    """Return the triplets, from a second search in double precision if the first was too coarse."""
    wide = np.promote_types(dtype, float) if matrix.takes_any_dtype else dtype
    if request.are_least:
        return (search := _Search(matrix, wide, request)), search.smallest()
    first = (search := _Search(matrix, dtype, request)).largest()
    if first.is_accurate.all() or not search.has_converged:
        return search, first
    return (search := _Search(matrix, wide, request)), search.largest(to_each_value=True)


def _ascending(found: Triplets, dtype: DType) -> Triplets:
    order = found.values.size - 1 - np.argsort(found.values[::-1], kind="stable")
    u, v = (for_kernel(vectors, vectors.dtype) for vectors in (found.u, found.v))
    for vectors in u, v:
        tall.combine(vectors, np.eye(order.size)[:, order], vectors)
    u, v = (for_kernel(vectors, dtype) for vectors in (u, v))
    return Triplets(u, found.values[order], v, found.residuals[order], found.is_accurate[order])


@overload
def svds(
    A: object,
    k: int = ...,
    ncv: int | None = ...,
    tol: float = ...,
    which: Literal["LM", "SM"] = ...,
    v0: ArrayLike | None = ...,
    maxiter: int | None = ...,
    return_singular_vectors: Literal[True] = ...,
    solver: str = ...,
    rng: object = ...,
    options: None = ...,
    *,
    random_state: object = ...,
    center: bool = ...,
) -> tuple[Array, Array, Array]: ...
@overload
def svds(
    A: object, k: int = ..., *, return_singular_vectors: Literal[False, "u", "vh"], **others: Any
) -> Any: ...
def svds(  # type: ignore[misc]
    A: object,
    k: int = 6,
    ncv: int | None = None,
    tol: float = 0,
    which: Literal["LM", "SM"] = "LM",
    v0: ArrayLike | None = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | Literal["u", "vh"] = True,
    solver: str = "arpack",
    rng: object = None,
    options: None = None,
    *,
    random_state: object = None,
    center: bool = False,
) -> Any:
    """Return `k` singular values of a matrix, repeated ones included, and their vectors.

    Args:
        A: As for `cg`, but of any shape, and not a `DistributedCSR`. An operator needs `rmatvec`.
        k: How many, from 1 to `min(m, n)`.
        ncv: The Lanczos vectors to keep; by default `2 k + 20`, about `4 k + 16` for long rows,
            and at least 200 for the smallest values.
        tol: Its square is the goal for each residual, relative to its value, as in SciPy. By
            default that goal is `sqrt(eps)`, which makes the values right to rounding.
        which: The largest ("LM") or the smallest ("SM"). The smallest converge slowly.
        v0: A guess at a vector of the shorter side, to which as much noise is added.
        maxiter: The most cycles between restarts; by default `10 min(m, n)`.
        return_singular_vectors: False returns the values alone; "u" or "vh", only that side.
        solver: Any of SciPy's names. All give the same method.
        rng: A seed or a generator for the start. By default the seed is fixed.
        options: None. SciPy has this argument, but defines no options.
        random_state: SciPy's older name for `rng`.
        center: Whether to subtract each column's mean, without forming that dense matrix. Then
            `vh` holds principal axes, and `u * s` the scores.

    Returns:
        `(u, s, vh)`, of shapes (m, k), (k,) and (k, n), with `s` ascending.

    Raises:
        ValueError: A shape or an option is wrong, or `A` holds NaN or infinity.
        ConvergenceError: The goal was not reached, or a value is too small beside the largest
            to be vouched for.

    >>> u, s, vh = js.linalg.svds(js.CSRTensor.from_dense([[3, 0], [0, 4], [0, 0]]), 2)
    >>> s.round(9), u.shape, vh.shape
    (array([3., 4.]), (3, 2), (2, 2))
    """
    matrix, progress = as_matrix_operator(A, "svds"), Progress(A, maxiter)
    side = min(matrix.shape)
    k, tol = inputs.checked_number(k, "k", True, least=1), inputs.checked_number(tol, "tol")
    if k > side:
        raise ValueError(
            f"k is {k}, but a matrix of shape {matrix.shape} has {side} singular values"
        )
    inputs.check_choice(which, "which", ("LM", "SM"))
    inputs.check_choice(solver, "solver", ("arpack", "lobpcg", "propack"))
    inputs.check_choice(
        return_singular_vectors, "return_singular_vectors", (True, False, "u", "vh")
    )
    if options:
        raise ValueError(f"options must be None, as no solver has any, got {options!r}")
    ncv = None if ncv is None else inputs.checked_number(ncv, "ncv", True, least=k)
    start = None if v0 is None else inputs.checked_vector(v0, "v0", side)
    dtype = inputs.working_dtype(matrix, np.zeros(matrix.shape[1], bool))
    accuracy = Accuracy.of(dtype, tol**2 or float(np.finfo(dtype).eps) ** 0.5)
    noise = Noise(random_state if rng is None else rng)
    progress.allow(10 * side)
    with keeping_scratch():
        request = _Request(k, which == "SM", ncv, start, bool(center), accuracy, noise, progress)
        search, found = _searched(matrix, dtype, request)
        found = _ascending(found, dtype)
    u, v = (found.v, found.u) if search.is_transposed else (found.u, found.v)
    s, residuals = (
        (search.unit * found.values).astype(real_dtype(dtype)),
        search.unit * found.residuals,
    )
    vh = (v.conj() if dtype.kind == "c" else v).T
    if not (search.has_converged and found.is_accurate.all()):
        cause = "lost accuracy" if search.has_converged else "reached maxiter"
        message = failure("svds", cause, residuals, found.is_accurate)
        raise ConvergenceError(message + _TOO_SMALL * search.has_converged, s, (u, vh), residuals)
    if not return_singular_vectors:
        return s
    return (
        None if return_singular_vectors == "vh" else u,
        s,
        None if return_singular_vectors == "u" else vh,
    )
