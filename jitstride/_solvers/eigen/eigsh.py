"""`eigsh`: its arguments, and the choice between `spectrum_ends.py` and `shift_invert.py`."""

from collections.abc import Iterable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._dtypes import DType
from jitstride._interop.operators import as_square_operator
from jitstride._kernels import Array
from jitstride._operators.operator import Operator
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers.common import inputs
from jitstride._solvers.common.hermitian import checked_hermitian
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.progress import Progress
from jitstride._solvers.common.tuned import Tuned
from jitstride._solvers.eigen.eigenpairs import Pairs, Pencil, Request
from jitstride._solvers.eigen.inverses import ShiftedInverse, mass_inverse, shifted_inverses
from jitstride._solvers.eigen.own_scale import Accuracy
from jitstride._solvers.eigen.shift_invert import nearest_pairs
from jitstride._solvers.eigen.spectrum_ends import extreme_pairs
from jitstride._solvers.krylov.definiteness import check_semidefinite

Which = Literal["LM", "SM", "LA", "SA", "BE"]
_EXACT_INVERSE = (
    ". {} must be the exact inverse of {}, to rounding; lobpcg takes an approximate one"
)
_TOO_SMALL = (
    ". The values may be too small beside the norm of A to be resolved: give a sigma near them, or "
    "use lobpcg with a preconditioner"
)


def _pairs(
    matrix: Operator,
    mass: Operator | None,
    inverse: Operator | None,
    sigma: float | None,
    accuracy: Accuracy,
    dtype: DType,
    request: Request,
) -> Pairs:
    """Check the matrices, factorise if no inverse was given, and search."""
    factorises = not inverse and (sigma is not None or mass is not None)
    if factorises and matrix.partition.processes > 1:
        raise ValueError("a distributed matrix cannot be factorised: give OPinv or Minv")
    # A factorisation in single precision would lose the small values that it is made for.
    tuned = Tuned(matrix, dtype := np.promote_types(dtype, float) if factorises else dtype)
    size, asymmetry = checked_hermitian(tuned.matrix, tuned.space, "A", is_strict=factorises)
    if mass:
        checked_hermitian(mass := mass.prepared(dtype), tuned.space, "M", is_strict=True)
        check_semidefinite(mass, tuned.space, "M")
    pencil = Pencil(tuned, mass, accuracy._replace(asymmetry=asymmetry))
    if sigma is None:
        inverse = inverse or (mass_inverse(mass, dtype) if mass else None)
        return extreme_pairs(pencil, request, inverse.prepared(dtype) if inverse else None, size)
    inverses: Iterable[ShiftedInverse]
    if inverse:
        inverses = [ShiftedInverse(inverse, sigma)]
    else:  # a shift that must move goes away from the wanted values, so that it passes none of them
        direction = 1 if request.which == "SA" else -1
        inverses = shifted_inverses(tuned.matrix, mass, sigma, dtype, direction)
    return nearest_pairs(pencil, request, sigma, inverses)


def _check_inverses(M: Any, sigma: Any, Minv: Any, OPinv: Any, mode: Any) -> None:
    inputs.check_choice(mode, "mode", ("normal",))
    if OPinv is not None and sigma is None:
        raise ValueError("OPinv is the inverse of A - sigma * M, so it needs sigma")
    if Minv is not None and (M is None or sigma is not None):
        raise ValueError("Minv is used only with M, and without sigma or which='SM'")


@overload
def eigsh(
    A: object,
    k: int = ...,
    M: object = ...,
    sigma: float | None = ...,
    which: Which = ...,
    v0: ArrayLike | None = ...,
    ncv: int | None = ...,
    maxiter: int | None = ...,
    tol: float = ...,
    return_eigenvectors: Literal[True] = ...,
    Minv: object = ...,
    OPinv: object = ...,
    mode: Literal["normal"] = ...,
    rng: object = ...,
) -> tuple[Array, Array]: ...
@overload
def eigsh(
    A: object, k: int = ..., *, return_eigenvectors: Literal[False], **options: Any
) -> Array: ...
def eigsh(  # type: ignore[misc]
    A: object,
    k: int = 6,
    M: object = None,
    sigma: float | None = None,
    which: Which = "LM",
    v0: ArrayLike | None = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: object = None,
    OPinv: object = None,
    mode: Literal["normal"] = "normal",
    rng: object = None,
) -> tuple[Array, Array] | Array:
    """Return `k` eigenvalues of a Hermitian matrix, repeated ones included, and their vectors.

    Args:
        A: Whatever `cg` takes, real or complex.
        k: How many, from 1 to n.
        M: A positive definite matrix, for `A v = value * M v`. With `sigma` it may be singular.
        sigma: Find those near this number: `which` then refers to `1 / (value - sigma)`.
        which: Those of largest ("LM") or smallest ("SM") magnitude, the largest ("LA"), the
            smallest ("SA"), or half from each end ("BE"). "SM" without `sigma` means `sigma=0`.
        v0: A guess, to which as much noise is added.
        ncv: The Lanczos vectors to keep; by default `2 k + 20`.
        maxiter: The most cycles between restarts; by default 10 n.
        tol: The goal for each residual, relative to its value. 0 asks for all that rounding allows.
        return_eigenvectors: Whether to return the vectors too.
        Minv: The inverse of `M`, in any form that `cg` takes as `M`. By default, our `splu`.
            It must be exact to about `sqrt(eps)`: a preconditioner will not do.
        OPinv: The same for `A - sigma * M`. It too must be exact.
        mode: Only "normal".
        rng: A seed or a generator for the start. By default the seed is fixed.

    Returns:
        The ascending values, and the columns of an (n, k) array that are their vectors. Those are
        orthonormal, in the inner product of `M` if it is given. The values ascend also without
        the vectors, unlike SciPy's.

    Raises:
        ValueError: A shape or an option is wrong, or a matrix has NaN or is not Hermitian, or `M`
            is indefinite.
        ConvergenceError: The goal was not reached, or a value is too small beside the norm of `A`
            to be vouched for.

    >>> values, vectors = js.linalg.eigsh(js.sparse.diags_array(np.arange(100.0)), 3, which="LA")
    >>> values.round(9), vectors.shape
    (array([97., 98., 99.]), (100, 3))
    """
    progress = Progress(A, maxiter)
    with inputs.agreeing(A) as shared:
        size = (matrix := as_square_operator(A)).shape[0]
        inputs.check_choice(which, "which", ("LM", "SM", "LA", "SA", "BE"))
        if which == "SM" and sigma is not None:
            raise ValueError(
                "with sigma, 'SM' asks for the farthest values: use 'LM' for the nearest"
            )
        if which == "SM":
            which, sigma = "LM", 0.0
        k, tol = inputs.checked_number(k, "k", True, least=1), inputs.checked_number(tol, "tol")
        ncv = None if ncv is None else inputs.checked_number(ncv, "ncv", True, least=k)
        sigma = None if sigma is None else inputs.checked_finite(sigma, "sigma")
        _check_inverses(M, sigma, Minv, OPinv, mode)
        mass = inputs.checked_operator(M, "M", size)
        inverse = inputs.checked_operator(
            *(Minv, "Minv") if sigma is None else (OPinv, "OPinv"), size
        )
        start = None if v0 is None else inputs.checked_vector(v0, "v0", size)
        shared += k, tol, ncv, sigma, which, mass is None, inverse is None, start is None
    if k > (rows := sum(matrix.partition.gather(size))):
        raise ValueError(f"k is {k}, but A has only {rows} rows")
    dtype = inputs.working_dtype(matrix, np.zeros(size, bool), mass)
    request = Request(k, which, ncv, start, Noise(rng, matrix.partition), progress)
    progress.allow(10 * rows)
    remedy = _TOO_SMALL if sigma is None else ""
    if inverse:
        names = ("Minv", "M") if sigma is None else ("OPinv", "A - sigma * M")
        remedy = _EXACT_INVERSE.format(*names) + remedy
    with keeping_scratch():
        accuracy = Accuracy.of(dtype, tol, has_own_inverse=bool(inverse))
        pairs = _pairs(matrix, mass, inverse, sigma, accuracy, dtype, request)
    values, vectors = pairs.accepted(dtype, remedy)
    return (values, vectors) if return_eigenvectors else values
