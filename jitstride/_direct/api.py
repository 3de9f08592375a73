"""The public functions, under SciPy's names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._arrays import for_kernel
from jitstride._direct import inputs
from jitstride._direct.classes import LU, Cholesky
from jitstride._direct.ladder import Ladder
from jitstride._direct.recipes import Recipes
from jitstride._direct.refinement import GOAL
from jitstride._entries.entries import Entries
from jitstride._exchange.scipy import is_scipy_sparse
from jitstride._interop.importing import from_scipy
from jitstride._kernels import Array
from jitstride._kernels.direct.residual import WIDEST
from jitstride._kernels.direct.small import solve_small
from jitstride._sparse.functions import vstack
from jitstride._sparse.matrices import CSRTensor, SparseMatrix
from jitstride._sparse.products import like

_MOST_DENSE_ROWS = 160


def _solve_if_small(matrix: Entries, b: Array) -> Array | None:
    """Return the solution of a small, harmless system with one right side; or else None."""
    if b.ndim > 1 or b.size > _MOST_DENSE_ROWS or b.dtype.kind == "c" != matrix.dtype.kind:
        return None
    x = np.empty(b.size, matrix.dtype)
    return x if solve_small(matrix.arrays(), for_kernel(b, x.dtype), x, GOAL) else None


def _solve_dense(ladder: Ladder, b: Any) -> Any:
    given, dtype = inputs.right_side(b, ladder.shape[0], ladder.dtype)
    return for_kernel(ladder.solve(given, "N", dtype), dtype)


def _solve_sparse(ladder: Ladder, b: Any) -> Any:
    """Solve a few columns at a time, so that only the solution's entries need fit in memory."""
    inputs.check_right_shape(b.shape, ladder.shape[0])
    columns = (from_scipy(b) if is_scipy_sparse(b) else b).T.to_csr()
    parts = (columns[start : start + WIDEST] for start in range(0, b.shape[1] or 1, WIDEST))
    x = vstack([CSRTensor.from_dense(_solve_dense(ladder, part.toarray().T).T) for part in parts]).T
    return type(b)(x.to_csr().to_scipy()) if is_scipy_sparse(b) else x.to_csr()


def spsolve(A: object, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """Solve `A @ x = b` by a sparse factorisation, which it then forgets.

    It finds the method, the ordering and the pivots by itself. Each row's residual ends at the
    rounding level of that row's terms, `abs(A) @ abs(x) + abs(b)`.

    Args:
        A: A square matrix: ours, SciPy's or dense.
        b: A vector, a block of shape (n, k), or a sparse matrix.
        permc_spec: SciPy's option, which is ignored.
        use_umfpack: Likewise.

    Returns:
        A vector if `b` has a single column, as in SciPy. Otherwise it has the shape of `b`, and is
        sparse if that is.

    Raises:
        numpy.linalg.LinAlgError: `A` has an empty row or column; or it is singular to working
            precision, and `b` is not in its range. The error is a RuntimeError too.
        ValueError: The shapes do not fit, or `A` holds NaN or infinity.
        MemoryError: The factors would not fit in memory, as the analysis shows.

    >>> js.linalg.spsolve(js.CSRTensor.from_dense([[0, 1], [1, 0]]), [1, 2])
    array([2., 1.])
    """
    matrix, precision = inputs.prepared(inputs.square_entries(A), False)
    if isinstance(b, SparseMatrix) or is_scipy_sparse(b):
        if b.shape[1:] not in ((), (1,)):
            return _solve_sparse(Ladder(Recipes(matrix, precision)), b)
        b = b.toarray()
    given, dtype = inputs.right_side(b, matrix.shape[0], precision)
    given = given[:, 0] if given.shape[1:] == (1,) else given
    if (x := _solve_if_small(matrix, given)) is None:
        x = Ladder(Recipes(matrix, precision)).solve(given, "N", dtype)
    return like(b, for_kernel(x, dtype))


def splu(
    A: object,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: dict[str, Any] | None = None,
) -> LU:
    """Factorise any square matrix, by the cheapest method that suits it.

    The other arguments are SciPy's, and are ignored.

    Raises:
        numpy.linalg.LinAlgError: `A` is exactly singular. The error is a RuntimeError too.
        ValueError: `A` is not square, or holds NaN or infinity.
        MemoryError: The factors would not fit in memory, as the analysis shows.

    >>> A = js.CSRTensor.from_dense([[2, 1], [0, 4]])
    >>> F = js.linalg.splu(A)
    >>> F.solve([4, 8]), F.refactor(2 * A).solve([4, 8])
    (array([1., 2.]), array([0.5, 1. ]))
    """
    return LU(A)


def factorized(A: object) -> Callable[..., Any]:
    """Return `splu(A).solve`."""
    return LU(A).solve


def cholesky(A: object) -> Cholesky:
    """Factorise a Hermitian positive definite matrix, of which both triangles must be stored.

    Raises:
        numpy.linalg.LinAlgError: `A` is not positive definite. The message names a row.
        ValueError: `A` is not Hermitian to rounding, or holds NaN or infinity.
        MemoryError: The factor would not fit in memory, as the analysis shows.

    >>> js.linalg.cholesky(js.sparse.diags_array([4, 16])).solve_LH([1, 1])
    array([0.5 , 0.25])
    """
    return Cholesky(A)
