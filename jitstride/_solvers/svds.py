"""Singular triplets, from the eigenvectors of `A^H A` or `A A^H`, whichever is smaller.

Where rows are long, a product with a block costs little more than one with a vector, so Lanczos
takes the band form of Ruhe, Math. Comp. 33 (1979) 680-687.
"""

import math
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import for_kernel
from jitstride._copy import copy_into, gathered
from jitstride._copy.fresh import new_array
from jitstride._dtypes import DType, real_dtype
from jitstride._formats.operators import SparseOperator
from jitstride._interop.operators import as_matrix_operator
from jitstride._kernels import Array
from jitstride._operator import Operator, Use
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers import inputs, tall
from jitstride._solvers.basis import Basis
from jitstride._solvers.centred import centred
from jitstride._solvers.composed import Composed, unit_for
from jitstride._solvers.convergence import ConvergenceError, failure, rounding_floor
from jitstride._solvers.hermitian import finite_size
from jitstride._solvers.lanczos import Goal, Lanczos, mixed_start, relative_to_norm
from jitstride._solvers.noise import Noise
from jitstride._solvers.normal import ROW_BYTES, Normal
from jitstride._solvers.progress import Progress
from jitstride._space import Space

_AIM = 0.7  # of the tolerance
_LONG_LINES = 100  # entries in each line of the shorter side
_BLOCKS_FROM = 8  # values
_PRODUCTS, _PRODUCTS_EACH = 40, 4  # expected in all, and for each value
_SMALLEST_LENGTH = 200  # vectors; short cycles hardly gain on a cluster near 0
_NOISE = 16  # times eps


def _block_width(matrix: Operator, k: int, dtype: DType) -> int:
    side, width = min(matrix.shape), ROW_BYTES // dtype.itemsize
    has_long_lines = isinstance(matrix, SparseOperator) and matrix.nnz > _LONG_LINES * side
    return width if has_long_lines and k >= _BLOCKS_FROM and side > 8 * (k + width) else 1


class _Decomposition:
    """Of a `forward` operator that is not wide. Inside, both operators are divided by `unit`."""

    def __init__(
        self, forward: Operator, backward: Operator, dtype: DType, noise: Noise, progress: Progress
    ) -> None:
        self._noise, self._progress, self._eps = noise, progress, float(np.finfo(dtype).eps)
        self._space, self.domain = (Space(size, dtype) for size in forward.shape)
        x, y = noise.fill(self.domain.empty()), self._space.empty()
        forward.apply(x, y, 1.0, 0.0)
        self.unit = unit_for(finite_size(self._space.norm(y), "A") / self.domain.norm(x), dtype)
        self._given = forward, backward
        self._forward, self._backward = (Composed(f, unit=self.unit) for f in (forward, backward))

    def _normal(self, k: int, width: int) -> Operator:
        if width > 1 and self.unit == 1:
            return Normal(self._given[0], self.domain.dtype)
        use = Use(_PRODUCTS + _PRODUCTS_EACH * k, width)
        tuned = (
            operator.prepared(self.domain.dtype).optimized(use) for operator in self._given[::-1]
        )
        return Composed(*tuned, unit=self.unit)

    def _allowed_for_largest(self, tol: float) -> Any:
        def allowed(squares: Array, greatest: float) -> Array:
            noise = _NOISE * self._eps * math.sqrt(greatest)
            return np.maximum(tol * abs(squares), noise * np.maximum(abs(squares) ** 0.5, noise))

        return allowed

    def search(self, k: int, which: str, tol: float, sizes: tuple[int, int], start: Any) -> None:
        """Find the right vectors. `sizes` are those of the basis and of a block."""
        self._is_least, length, width = which == "SM", *sizes
        self._lanczos = Lanczos(self.domain, k, length, self._noise, self._progress, width)
        self._goal = Goal(k, "LA", self._allowed_for_largest(tol))
        if self._is_least:
            self._goal = Goal(k, "SA", relative_to_norm(tol, self.domain.dtype))
        self._lanczos.run(self._normal(k, width), self._goal, start)
        self.has_converged, self.norm = self._lanczos.has_converged, math.sqrt(self._lanczos.size)
        self.floor = rounding_floor(self.domain.dtype, self._lanczos.products)
        # A^H A cannot tell small values from 0, unless the large ones have been set aside.
        self.zero = _NOISE * self._eps ** (0.5 if self._is_least else 1) * self.norm

    def _null_vectors(self, count: int) -> Basis:
        lanczos = Lanczos(self._space, count, 2 * count + 20, self._noise, self._progress)
        lanczos.run(Composed(self._forward, self._backward), self._goal._replace(number=count))
        return lanczos.arnoldi.basis

    def _left_vectors(self, images: Array) -> tuple[Array, Array]:
        """Orthonormalise columns that descend in length; return what was left of those lengths."""
        basis, values = Basis(self._space, k := images.shape[1], k), np.zeros(k)
        copy_into(basis.rows(0, k), images.T)
        nulls, first_null = None, 0
        for i in range(k):
            values[i] = basis.normalise(basis[i], i)
            if values[i] > self.zero:
                continue
            if not self._is_least:
                self._noise.fill(basis[i])
            else:
                if nulls is None:
                    nulls, first_null = self._null_vectors(k - i), i
                self._space.copy(nulls[i - first_null], basis[i])
            basis.normalise(basis[i], i)
        return values, basis.rows(0, k)

    def triplets(self) -> tuple[Array, Array, Array, Array]:
        """Return left vectors, ascending values, right vectors and residuals."""
        k, dtype = self._goal.number, self.domain.dtype
        order = np.argsort(-self._lanczos.values[:k], kind="stable")
        v = new_array((self.domain.size, k), dtype)
        self._lanczos.arnoldi.basis.combine_into(np.eye(k)[:, order], v)
        del self._lanczos
        self._forward.apply_block(v, images := new_array((self._space.size, k), dtype), 1.0, 0.0)
        values, rows = self._left_vectors(images)
        squares = tall.residuals(images, values, u := gathered(rows.T), images)
        del rows, images
        self._backward.apply_block(u, images := new_array(v.shape, dtype), 1.0, 0.0)
        squares = np.maximum(squares, tall.residuals(images, values, v, images))
        order = np.argsort(values[::-1], kind="stable")
        for vectors in u, v:
            tall.combine(vectors, np.eye(k)[:, ::-1][:, order], vectors)
        return u, values[::-1][order], v, np.sqrt(squares[::-1][order])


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
    *,
    random_state: object = ...,
    center: bool = ...,
) -> tuple[Array, Array, Array]: ...
@overload
def svds(
    A: object, k: int = ..., *, return_singular_vectors: Literal[False, "u", "vh"], **options: Any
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
    *,
    random_state: object = None,
    center: bool = False,
) -> Any:
    """Return `k` singular values of a matrix, repeated ones included, and their vectors.

    Args:
        A: Whatever `cg` takes, of any shape. An operator needs `rmatvec`.
        k: How many, from 1 to `min(m, n)`.
        ncv: The Lanczos vectors to keep; by default `2 k + 20`, about `4 k` for long rows,
            and at least 200 for the smallest values.
        tol: Its square is the goal for each residual, relative to its value, as in SciPy. By
            default that goal is `sqrt(eps)`, which makes the values right to rounding.
        which: The largest ("LM") or the smallest ("SM"). The smallest converge slowly, and those
            below 1e-7 times the largest are not told from 0.
        v0: A guess at a vector of the shorter side, to which as much noise is added.
        maxiter: The most cycles between restarts; by default `10 min(m, n)`.
        return_singular_vectors: False returns the values alone; "u" or "vh", only that side.
        solver: Any of SciPy's names. All give the same method.
        rng: A seed or a generator for the start. By default the seed is fixed.
        random_state: SciPy's older name for `rng`.
        center: Whether to subtract each column's mean, without forming that dense matrix. Then
            `vh` holds principal axes, and `u * s` the scores.

    Returns:
        `(u, s, vh)`, of shapes (m, k), (k,) and (k, n), with `s` ascending.

    Raises:
        ValueError: A shape or an option is wrong, or `A` holds NaN or infinity.
        ConvergenceError: The goal was not reached.

    >>> u, s, vh = js.linalg.svds(js.CSRTensor.from_dense([[3, 0], [0, 4], [0, 0]]), 2)
    >>> s.round(9), u.shape, vh.shape
    (array([3., 4.]), (3, 2), (2, 2))
    """
    matrix, progress = as_matrix_operator(A, "svds"), Progress(A, maxiter)
    side, is_wide = min(matrix.shape), matrix.shape[0] < matrix.shape[1]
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
    ncv = None if ncv is None else inputs.checked_number(ncv, "ncv", True, least=k)
    start = None if v0 is None else inputs.checked_vector(v0, "v0", side)
    dtype = inputs.working_dtype(matrix, np.zeros(matrix.shape[1], bool))
    wide = np.promote_types(dtype, float) if which == "SM" and matrix.takes_any_dtype else dtype
    width, noise = _block_width(matrix, k, wide), Noise(random_state if rng is None else rng)
    usual = max(2 * k + 20 if width == 1 else 4 * (k + width), _SMALLEST_LENGTH * (which == "SM"))
    tol = tol**2 or float(np.finfo(wide).eps) ** 0.5
    progress.allow(10 * side)
    with keeping_scratch():
        matrix = matrix.prepared(wide)
        cancelled = 0.0  # the rounding errors of the means, which the result cannot be free of
        if center:
            matrix = less_means = centred(matrix, wide)
            cancelled = _NOISE * float(np.finfo(wide).eps) * less_means.subtracted_norm()
        pair = (matrix.adjoint(), matrix) if is_wide else (matrix, matrix.adjoint())
        found = _Decomposition(*pair, wide, noise, progress)
        start = None if start is None else mixed_start(found.domain, start, noise)
        sizes = usual if ncv is None else max(ncv, k + 4 * width), width
        found.search(k, which, _AIM * tol, sizes, start)
        u, s, v, residuals = found.triplets()
    u, v = (for_kernel(vectors, dtype) for vectors in ((v, u) if is_wide else (u, v)))
    s, residuals = (found.unit * s).astype(real_dtype(dtype)), found.unit * residuals
    vh, bound = (v.conj() if dtype.kind == "c" else v).T, (tol + found.floor) * found.norm
    bound = found.unit * (bound + 2 * found.zero) + cancelled
    if not (found.has_converged and (residuals <= bound).all()):
        cause = "lost accuracy" if found.has_converged else "reached maxiter"
        raise ConvergenceError(failure("svds", cause, residuals, bound), s, (u, vh), residuals)
    if not return_singular_vectors:
        return s
    return (
        None if return_singular_vectors == "vh" else u,
        s,
        None if return_singular_vectors == "u" else vh,
    )
