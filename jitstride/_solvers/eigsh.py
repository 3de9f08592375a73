"""Eigenvalues of a Hermitian matrix or pencil, by Lanczos's method on a transformation of it.

Shift and invert is that of Ericsson and Ruhe, Math. Comp. 35 (1980) 1251-1268.
"""

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._dtypes import DType, real_dtype
from jitstride._formats.operators import SparseOperator
from jitstride._interop.operators import Foreign, as_square_operator
from jitstride._kernels import Array
from jitstride._operator import Operator, Use
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers import inputs
from jitstride._solvers.chebyshev import fitted_filter
from jitstride._solvers.composed import Composed, unit_for
from jitstride._solvers.eigenpairs import Pairs, Pencil
from jitstride._solvers.hermitian import checked_hermitian
from jitstride._solvers.inverses import mass_inverse, shifted_inverse
from jitstride._solvers.lanczos import Goal, Lanczos, mixed_start, relative_to_norm
from jitstride._solvers.noise import Noise
from jitstride._solvers.progress import Progress
from jitstride._solvers.tuned import Tuned

Which = Literal["LM", "SM", "LA", "SA", "BE"]
_AIM = 0.5  # of the tolerance, since the residuals of several rounds add up
_FILTERED_FROM_ROWS, _FILTERED_UP_TO_ROW_LENGTH = 2000, 100
_PROBES = 11, 24  # steps: for a start, with one more for each value; and at most
_CLEAR_OF_THE_CUT = 1.02  # the filter's value there is 1
_PRODUCTS, _PRODUCTS_EACH = 100, 50  # expected in all, and for each value


def _suits_a_filter(matrix: Operator, rows: int) -> bool:
    """Return whether a product costs less than orthogonalising its result."""
    is_dense = isinstance(matrix, SparseOperator) and matrix.nnz > _FILTERED_UP_TO_ROW_LENGTH * rows
    return rows >= _FILTERED_FROM_ROWS and not (is_dense or isinstance(matrix, Foreign))


def _filtered_search(
    lanczos: Lanczos, operator: Operator, goal: Goal, start: Array | None
) -> tuple[Array, float]:
    """Return the eigenvalues and about the norm. A few plain steps show where they lie."""
    cycles = lanczos.cycles(operator, goal, start, min(_PROBES[0] + goal.number, _PROBES[1]))
    first, norm = next(cycles, None), lanczos.size
    if (
        first
        and not lanczos.values.size
        and (f := fitted_filter(operator, first, goal, lanczos.arnoldi.dimension))
    ):
        start = lanczos.arnoldi.combine(f.start_factors(first))
        for number, ritz in enumerate(lanczos.cycles(f, f.goal(goal, norm, lanczos.eps), start)):
            if number and ritz.values[ritz.order[goal.number - 1]] < _CLEAR_OF_THE_CUT:
                break
        else:
            if not lanczos.has_converged or lanczos.values.min() >= _CLEAR_OF_THE_CUT:
                return f.eigenvalues(lanczos.values), norm
        cycles = lanczos.cycles(operator, goal)  # it damped some that are wanted
    for _ in cycles:
        pass
    return lanczos.values, lanczos.size


def _standard(pencil: Pencil, lanczos: Lanczos, goal: Goal, start: Any, size: float) -> Pairs:
    tuned = pencil.tuned
    unit = unit_for(size, tuned.space.dtype)
    operator = tuned.matrix if unit == 1 else Composed(tuned.matrix, unit=unit)
    if _suits_a_filter(tuned.given, lanczos.arnoldi.dimension):
        values, norm = _filtered_search(lanczos, operator, goal, start)
    else:
        lanczos.run(operator, goal, start)
        values, norm = lanczos.values, lanczos.size
    return pencil.standard_pairs(lanczos, unit * values[: goal.number], unit * norm)


def _transformed(
    pencil: Pencil, lanczos: Lanczos, goal: Goal, start: Any, inverse: Operator, shift: float | None
) -> Pairs:
    """Search `inv(M) A` or `inv(A - shift M) M`, which are Hermitian in M's inner product."""
    space, second = pencil.tuned.space, pencil.tuned.matrix if shift is None else pencil.mass
    operator = Composed(inverse, second) if second else inverse
    unit = unit_for(pencil.norm_of(operator, "the inverse", steps=1), space.dtype)
    operator = Composed(operator, unit=unit)
    lanczos.run(operator, goal, start)
    if lanczos.values.size < goal.number:
        raise ValueError(f"k is {goal.number}, but the rank of M is {lanczos.values.size}")
    values = unit * lanczos.values[: goal.number]
    with np.errstate(divide="ignore"):
        values = values if shift is None else shift + 1 / values
    pairs = pencil.general_pairs(lanczos, values)
    if pairs.are_accurate or shift is None:
        return pairs
    # One more product removes what a singular M, or a nearly singular shift, has let in.
    basis, image = lanczos.arnoldi.basis, space.empty()
    for index in range(goal.number):
        operator.apply(basis[index], image, 1.0, 0.0)
        basis.normalise(space.copy(image, basis[index]), index)
    return pencil.general_pairs(lanczos, values)


def _inverse(
    matrix: Operator, mass: Operator | None, given: Operator | None, sigma: Any, dtype: DType
) -> tuple[Operator, float | None]:
    if given:
        return given, sigma
    if matrix.partition.processes > 1:
        raise ValueError("a distributed matrix cannot be factorised: give OPinv or Minv")
    if sigma is None and mass:
        return mass_inverse(mass, dtype), None
    return shifted_inverse(matrix, mass, sigma, dtype)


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
        Minv: The inverse of `M`, in any form that `cg` takes as `M`. By default, SciPy's `splu`.
        OPinv: The same for `A - sigma * M`.
        mode: Only "normal".
        rng: A seed or a generator for the start. By default the seed is fixed.

    Returns:
        The ascending values, and the columns of an (n, k) array that are their vectors. Those are
        orthonormal, in the inner product of `M` if it is given.

    Raises:
        ValueError: A shape or an option is wrong, or a matrix has NaN or is not Hermitian.
        ConvergenceError: The goal was not reached.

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
    is_standard, noise = sigma is None and mass is None, Noise(rng, matrix.partition)
    # A factorisation in single precision would lose the small values that it is made for.
    wide = dtype if is_standard or inverse else np.promote_types(dtype, float)
    tuned = Tuned(matrix, wide)
    progress.allow(10 * rows)
    with keeping_scratch():
        typical = checked_hermitian(tuned.matrix, tuned.space, "A", is_strict=not is_standard)
        if mass:
            checked_hermitian(mass := mass.prepared(wide), tuned.space, "M", is_strict=True)
        if is_standard:
            tuned.tune(Use(_PRODUCTS + _PRODUCTS_EACH * k, may_round=True, can_renumber=True))
        else:
            inverse, sigma = _inverse(tuned.matrix, mass, inverse, sigma, wide)
        length = 2 * k + 20 if ncv is None else max(ncv, k + 4)
        lanczos = Lanczos(tuned.space, k, length, noise, progress, metric=mass)
        pencil = Pencil(tuned, mass, tol, dtype, is_inexact=Minv is not None or OPinv is not None)
        goal = Goal(k, which, relative_to_norm(_AIM * tol, wide))
        if start is not None:
            start = tuned.inward(mixed_start(tuned.space, start, noise), tuned.space.empty())
        if inverse is None:
            pairs = _standard(pencil, lanczos, goal, start, typical)
        else:
            if sigma is not None:
                aim = max(_AIM * tol, float(np.finfo(wide).eps))
                goal = goal._replace(allowed=lambda values, _: aim * abs(values))
            pairs = _transformed(pencil, lanczos, goal, start, inverse.prepared(wide), sigma)
    values, vectors = pairs.accepted(lanczos.has_converged, real_dtype(dtype), dtype)
    return (values, vectors) if return_eigenvectors else values
