"""The exponential's action, by Faber's series: Moret and Novati, J. Comput. Appl. Math. 131 (2001)
361-380. A few of Arnoldi's steps show where the spectrum lies."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jitstride._arrays import as_ndarray, checked_scalar, for_kernel
from jitstride._copy import cast_into, copy_into
from jitstride._copy.fresh import new_array
from jitstride._dtypes import Number, value_dtype
from jitstride._entries import values
from jitstride._interop.operators import as_square_operator
from jitstride._kernels import Array
from jitstride._operator import Operator, Use
from jitstride._runtime.machine import require_memory
from jitstride._runtime.scratch import keeping_scratch
from jitstride._solvers import inputs
from jitstride._solvers.arnoldi import Arnoldi
from jitstride._solvers.basis import Basis
from jitstride._solvers.composed import Composed, unit_for
from jitstride._solvers.faber import fitted_ellipse
from jitstride._solvers.hermitian import finite_size
from jitstride._solvers.noise import Noise
from jitstride._solvers.stepper import MOST_PRODUCTS, Stepper
from jitstride._solvers.tuned import Tuned
from jitstride._space import Space

_LEAST_STEPS, _MOST_STEPS = 2, 12  # of Arnoldi's
_TERMS_A_STEP = 10  # that repay one more of those
_PLAIN_RANGE = 1e-9, 1e9


def _is_finite(items: Array) -> bool:
    return bool(values.apply(np.isfinite, items).all())


def _terms(hessenberg: Array, t: complex) -> float:
    """Return about the length of the series: that of an oscillation, and the root of a decay's."""
    with np.errstate(all="ignore"):
        exponents = t * np.linalg.eigvals(hessenberg[:-1])
        return float(np.ptp(exponents.imag) + 6 * np.sqrt(np.ptp(exponents.real)))


def _spectrum(matrix: Operator, space: Space, t: complex) -> Array:
    """Return the Hessenberg matrix of a few steps from a random start: more for a long series."""
    start = Noise(partition=space.partition).fill(space.empty())
    arnoldi, norm = Arnoldi(Basis(space, _MOST_STEPS + 1)), space.norm(start)
    arnoldi.start(start, norm)
    column, unit = arnoldi.expand(matrix), 1.0
    if not _PLAIN_RANGE[0] < (size := math.hypot(*map(abs, column))) < _PLAIN_RANGE[1]:
        size = finite_size(space.image_norm(matrix, start), "A") / norm
        arnoldi.start(start, norm)
        column = arnoldi.expand(
            matrix := Composed(matrix, unit=(unit := unit_for(size, space.dtype)))
        )
    while arnoldi.steps < _MOST_STEPS and finite_size(column[-1], "A"):
        if arnoldi.steps >= _LEAST_STEPS + _terms(unit * arnoldi.hessenberg(), t) / _TERMS_A_STEP:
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
    require_memory(8 * count, f"{count} times")
    return t, np.linspace(*ends, count, endpoint=endpoint is None or bool(endpoint))


def _evolve(tuned: Tuned, B: Array, t: complex, times: Array, results: Array) -> None:
    """Go outward from 0 on each side: going back would magnify the errors of what had decayed."""
    dtype, given = tuned.space.dtype, tuned.given.dtype
    is_real = given.kind != "c" and tuned.given.takes_any_dtype
    space = Space(len(B), np.finfo(dtype).dtype, tuned.space.partition) if is_real else tuned.space
    hessenberg = _spectrum(tuned.matrix, space, longest := t * float(abs(times).max()))
    if (reach := abs(longest) * float(abs(hessenberg).max())) > MOST_PRODUCTS:
        raise ValueError(f"t times the norm of A is about {reach:.1e}, which is too many products")
    products = 15 * times.size + _terms(hessenberg, longest)
    tuned.tune(Use(products, math.prod(B.shape[1:]), can_renumber=True))
    stepper = Stepper(tuned, B.shape)
    for side in 1, -1:
        order = [i for i in np.argsort(abs(times)) if (times[i] >= 0) == (side > 0)]
        ellipse, now = fitted_ellipse(hessenberg, side * t, dtype.kind != "c" or is_real), 0.0
        if order:
            cast_into(stepper.spare if tuned.order else stepper.state, B)
            tuned.inward(stepper.spare, stepper.state)
        for i in order:
            if step := t * float(times[i] - now):
                ellipse = stepper.advance(ellipse, step)
            if not all(space.partition.gather(_is_finite(stepper.state))):
                raise OverflowError(f"exp(t A) B overflows {dtype} at a time of {times[i]:g}")
            copy_into(results[i], tuned.outward(stepper.state, stepper.spare))
            now = times[i]


def expm_multiply(
    A: object,
    B: ArrayLike,
    start: float | None = None,
    stop: float | None = None,
    num: int | None = None,
    endpoint: bool | None = None,
    traceA: Number | None = None,
    *,
    t: Number = 1,
) -> Array:
    """Return `exp(t A) @ B`, to rounding, without forming the exponential.

    Args:
        A: Whatever `cg` takes. It need not be Hermitian.
        B: A vector, or an (n, k) block.
        start: With `stop`, and if wanted `num` and `endpoint`, asks for `exp(s t A) @ B` at each
            `s` of `np.linspace(start, stop, num, endpoint)`.
        stop: See `start`.
        num: See `start`.
        endpoint: See `start`.
        traceA: Is not needed.
        t: A real or complex number. With `t=-1j * time`, a real Hamiltonian can stay real.

    Returns:
        An array of the shape of `B`; for a range of times, with those along a new first axis.

    Raises:
        ValueError: A shape or a time is wrong, or `A` or `B` holds NaN or infinity.
        OverflowError: The result is too large for its dtype.

    >>> J = js.CSRTensor.from_dense([[0, 1], [-1, 0]])
    >>> js.linalg.expm_multiply(J, [1, 0], t=np.pi / 3).round(3)
    array([ 0.5  , -0.866])
    """
    with inputs.agreeing(A) as shared:
        size, block = (matrix := as_square_operator(A)).shape[0], as_ndarray(B, "B")
        inputs.checked_columns(block, "B", size)
        t, given_times = _checked_times(t, start, stop, num, endpoint)
        times = np.ones(1) if given_times is None else given_times
        shared += block.shape[1:], t, times.tolist()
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
    return results[0] if given_times is None else results
