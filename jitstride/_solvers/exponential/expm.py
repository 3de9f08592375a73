"""The exponential's action, by Faber's series: Moret and Novati, J. Comput. Appl. Math. 131 (2001)
361-380. A few of Arnoldi's steps show where the spectrum lies."""

import math
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import as_ndarray, checked_scalar, for_kernel
from jitstride._dtypes import Number, value_dtype
from jitstride._entries import values
from jitstride._exchange.scipy import is_scipy_sparse
from jitstride._formats.use import Use
from jitstride._interop.importing import from_scipy
from jitstride._interop.operators import as_square_operator
from jitstride._kernels import Array
from jitstride._memory.fresh import new_array
from jitstride._operators.composed import Composed
from jitstride._operators.diagonal import Diagonal
from jitstride._operators.operator import Operator
from jitstride._operators.space import Space
from jitstride._operators.units import unit_for
from jitstride._passes import cast_into
from jitstride._runtime.machine import require_memory
from jitstride._runtime.scratch import keeping_scratch, scratch
from jitstride._solvers.common import inputs
from jitstride._solvers.common.hermitian import finite_size
from jitstride._solvers.common.noise import Noise
from jitstride._solvers.common.row_sizes import inverted
from jitstride._solvers.common.tuned import Tuned
from jitstride._solvers.exponential.balancing import balancing_scales, is_unbalanced, similar
from jitstride._solvers.exponential.faber import fitted_ellipse, spread
from jitstride._solvers.exponential.stepper import MOST_PRODUCTS, Stepper
from jitstride._solvers.krylov.arnoldi import Arnoldi
from jitstride._solvers.krylov.basis import Basis
from jitstride._sparse.linear import LinearMap, entries_of
from jitstride._sparse.matrices import CSRTensor, Sparse, matrix_of

_LEAST_STEPS, _MOST_STEPS = 2, 12  # of Arnoldi's
_TERMS_A_STEP = 10  # that repay one more of those
_MOST_TIMES = 10**7
_LEAST_STEP = 1e-280  # a shorter one changes nothing, and its reciprocal may overflow
_MOST_DRIFT = 1e-3  # `eps * abs(t) * norm(A)`, beyond which single precision steps in double


def _is_finite(items: Array) -> bool:
    return bool(values.apply(np.isfinite, items).all())


def _is_sparse(B: Any) -> bool:
    return is_scipy_sparse(B) or isinstance(B, LinearMap)


def _densified(B: Any) -> Array:
    if not is_scipy_sparse(B):
        return matrix_of(entries_of(B, "B")).toarray()
    return from_scipy(B.reshape(B.shape[0], -1), copy=False).toarray().reshape(B.shape)


def _terms(hessenberg: Array, t: complex) -> float:
    """Return about the length of the series: that of an oscillation, and the root of a decay's."""
    with np.errstate(all="ignore"):
        exponents = t * np.linalg.eigvals(hessenberg[:-1])
        return spread(exponents.imag) + 6 * math.sqrt(spread(exponents.real))


def _spectrum(matrix: Operator, space: Space, t: complex) -> Array:
    """Return the Hessenberg matrix of a few steps from a random start: more for a long series."""
    start = Noise(partition=space.partition).fill(space.empty())
    arnoldi, norm = Arnoldi(Basis(space, _MOST_STEPS + 1)), space.norm(start)
    arnoldi.start(start, norm)
    column, unit = arnoldi.expand(matrix), 1.0
    size = math.hypot(*map(abs, column))
    if not 0 < size < math.inf or unit_for(size, space.dtype) != 1:
        size = finite_size(space.image_norm(matrix, start), "A") / norm
        arnoldi.start(start, norm)
        column = arnoldi.expand(
            matrix := Composed(matrix, unit=(unit := unit_for(size, space.dtype)))
        )
    while arnoldi.steps < _MOST_STEPS and finite_size(column[-1], "A"):
        spare = arnoldi.steps - _LEAST_STEPS
        if spare >= 0 and spare >= _terms(unit * arnoldi.hessenberg(), t) / _TERMS_A_STEP:
            break
        column = arnoldi.expand(matrix)
    return unit * arnoldi.hessenberg()


def _checked_times(
    t: Any, start: Any, stop: Any, num: Any, endpoint: Any
) -> tuple[Any, Array | None]:
    if not np.isfinite(t := checked_scalar(t, "t")):
        raise ValueError(f"t must be finite, got {t!r}")
    if all(option is None for option in (start, stop, num, endpoint)):
        return t, None
    if start is None or stop is None:
        raise ValueError("a range of times needs both start and stop")
    ends = inputs.checked_finite(start, "start"), inputs.checked_finite(stop, "stop")
    count = 50 if num is None else inputs.checked_number(num, "num", True)
    if count > _MOST_TIMES:
        raise ValueError(f"num is {count}, but each time takes a step: the most is {_MOST_TIMES}")
    return t, np.linspace(*ends, count, endpoint=endpoint is None or bool(endpoint))


def _survey(matrix: Operator, space: Space, t: complex) -> tuple[Array, Array | None]:
    """Return the Hessenberg matrix that shows the spectrum, and any scales that balance A."""
    hessenberg = _spectrum(matrix, space, t)
    if not is_unbalanced(hessenberg) or (scales := balancing_scales(matrix, space)) is None:
        return hessenberg, None
    return _spectrum(similar(matrix, space, scales), space, t), scales


def _evolve(tuned: Tuned, B: Array, t: complex, times: Array, results: Array) -> None:
    """Set `results[i] = exp(times[i] t A) B`.

    Positive and negative times are each reached outward from 0. Stepping back towards 0 would
    magnify the errors of the components that have decayed.
    """
    dtype, given = tuned.space.dtype, tuned.given
    is_real = given.dtype.kind != "c" and given.takes_any_dtype
    space = Space(len(B), np.finfo(dtype).dtype, given.partition) if is_real else tuned.space
    hessenberg, scales = _survey(tuned.matrix, space, longest := t * float(abs(times).max()))
    if (reach := abs(longest) * float(abs(hessenberg).max())) > MOST_PRODUCTS:
        raise ValueError(
            f"t times the norm of A is about {reach:.1e}: that takes too many products, and "
            "magnifies their rounding errors"
        )
    if reach * float(np.finfo(dtype).eps) > _MOST_DRIFT and given.takes_any_dtype:
        tuned = Tuned(given, dtype := np.promote_types(dtype, float))
    products = 15 * times.size + _terms(hessenberg, longest)
    tuned.tune_and_renumber(Use(products, math.prod(B.shape[1:]), is_order_free=True))
    matrix, scaling = tuned.matrix, None
    if scales is not None:
        scales = tuned.inward(for_kernel(scales, dtype), tuned.space.empty())
        matrix = similar(matrix, tuned.space, scales)
        scaling = Diagonal(inverted(tuned.space, scales)), Diagonal(scales)
    if (unit := unit_for(float(abs(hessenberg).max()), dtype)) != 1:
        matrix, hessenberg, t = Composed(matrix, unit=unit), hessenberg / unit, t * unit
    stepper, by_distance = Stepper(matrix, B.shape, dtype), np.argsort(abs(times))
    for side in 1, -1:
        order = by_distance[(times[by_distance] >= 0) == (side > 0)]
        ellipse, now = fitted_ellipse(hessenberg, side * t, dtype.kind != "c" or is_real), 0.0
        if order.size:
            cast_into(stepper.spare if tuned.order else stepper.state, B)
            tuned.inward(stepper.spare, stepper.state)
            if scaling:
                scaling[0].apply_to(stepper.state, stepper.spare)
                stepper.state, stepper.spare = stepper.spare, stepper.state
        for i in order:
            if abs(step := t * float(times[i] - now)) > _LEAST_STEP:
                ellipse = stepper.advance(ellipse, step)
            state, now = stepper.state, times[i]
            if scaling:
                scaling[1].apply_to(state, state := scratch("unscaled", B.shape, dtype))
            with np.errstate(all="ignore"):
                cast_into(results[i], tuned.outward(state, stepper.spare))
            if not all(space.partition.gather(_is_finite(results[i]))):
                raise OverflowError(f"exp(t A) B overflows {results.dtype} at a time of {now:g}")


@overload
def expm_multiply(  # type: ignore[overload-overlap]
    A: object, B: Sparse, *, traceA: Number | None = ..., t: Number = ...
) -> CSRTensor: ...
@overload
def expm_multiply(
    A: object,
    B: ArrayLike | Sparse,
    start: float | None = ...,
    stop: float | None = ...,
    num: int | None = ...,
    endpoint: bool | None = ...,
    traceA: Number | None = ...,
    *,
    t: Number = ...,
) -> Array: ...
def expm_multiply(
    A: object,
    B: ArrayLike | Sparse,
    start: float | None = None,
    stop: float | None = None,
    num: int | None = None,
    endpoint: bool | None = None,
    traceA: Number | None = None,
    *,
    t: Number = 1,
) -> Array | CSRTensor:
    """Return `exp(t A) @ B`, to rounding, without forming the exponential.

    Args:
        A: Whatever `cg` takes. It need not be Hermitian.
        B: A vector, or an (n, k) block, which may be sparse.
        start: With `stop`, and if wanted `num` and `endpoint`, asks for `exp(s t A) @ B` at each
            `s` of `np.linspace(start, stop, num, endpoint)`.
        stop: See `start`.
        num: See `start`. It is at most 10,000,000.
        endpoint: See `start`.
        traceA: Is not needed.
        t: A real or complex number. With `t=-1j * time`, a real Hamiltonian can stay real.

    Returns:
        An array of the shape of `B`; for a range of times, with those along a new first axis.
        For a sparse `B` at one time it is a `CSRTensor`, as in SciPy, though seldom a sparse one.

    Raises:
        ValueError: A shape or a time is wrong, or `A` or `B` holds NaN or infinity.
        OverflowError: The result is too large for its dtype.

    >>> J = js.CSRTensor.from_dense([[0, 1], [-1, 0]])
    >>> js.linalg.expm_multiply(J, [1, 0], t=np.pi / 3).round(3)
    array([ 0.5  , -0.866])
    """
    with inputs.agreeing(A) as shared:
        size, is_sparse = (matrix := as_square_operator(A)).shape[0], _is_sparse(B)
        block = _densified(B) if is_sparse else as_ndarray(B, "B")
        inputs.checked_columns(block, "B", size)
        t, given_times = _checked_times(t, start, stop, num, endpoint)
        times = np.ones(1) if given_times is None else given_times
        shared += block.shape[1:], t, times.tobytes()
    like = np.zeros(size, value_dtype(block.dtype, "B"))
    dtype = inputs.working_dtype(matrix, like)
    dtype = np.promote_types(dtype, np.complex64) if np.iscomplexobj(t) else dtype
    with matrix.partition.together():
        require_memory(
            times.size * block.size * dtype.itemsize, f"the states at {times.size} times"
        )
        results = new_array((times.size, *block.shape), dtype)
        if block.dtype.kind in "fc" and not _is_finite(for_kernel(block, like.dtype)):
            raise ValueError("B holds NaN or infinity")
    if times.size and sum(matrix.partition.gather(block.size)):
        shape = (size,) if block.shape[1:] == (1,) else block.shape
        with keeping_scratch():
            _evolve(
                Tuned(matrix, dtype),
                block.reshape(shape),
                complex(t),
                times,
                results.reshape(times.size, *shape),
            )
    if given_times is not None:
        return results
    return CSRTensor.from_dense(results[0]) if is_sparse and block.ndim == 2 else results[0]
