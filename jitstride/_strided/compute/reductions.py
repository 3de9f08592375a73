"""Sums, variances, extremes and dot products over ascending `dims`, as contiguous arrays.

Floats are summed in double precision. NumPy gets small inputs, and dtypes that kernels lack.
"""

import functools
import math
import operator
from typing import Any

import numpy as np

from jitstride._dtypes import (
    INDEX_LIMIT,
    INT64,
    RESCALE,
    SAFE_SQUARES,
    DType,
    inexact_dtype,
    is_other_float,
    real_dtype,
    sum_dtype,
)
from jitstride._kernels import Array
from jitstride._kernels.reduce import families
from jitstride._passes import converted
from jitstride._passes.choice import PASS_FROM_ITEMS, SHARED_BYTES, is_number
from jitstride._passes.float_errors import INVALID, OVERFLOW, report
from jitstride._passes.forms import Call, Form, by_numpy, form_of, new_form, planner
from jitstride._passes.reduce.run import Reduction, ReductionLaunch
from jitstride._runtime.machine import require_memory
from jitstride._strided.compute import pointwise
from jitstride._strided.layout import Ints

ENGINE_FROM_ITEMS = 2048
_EARLY_ITEMS = 16
_LONG_ROW, _LONG_SEARCH = 1024, 32  # items, for a maximum and for its position
_BOOL, _UINT8, _FLOAT32, _FLOAT64 = map(np.dtype, "?Bfd")
_EXACT_INTEGERS, _LOW_BITS = (
    2**53,
    2**11 - 1,
)  # without those bits, float64 holds any 64-bit integer


def _is_small(x: Array | Form) -> bool:
    return x.size < ENGINE_FROM_ITEMS or not is_number(x.dtype)


def _result(values: Any, dtype: DType | None = None) -> Array:
    if dtype is None and not values.dtype.isnative:
        dtype = _native(values.dtype)
    return np.asarray(values, dtype, "C")


def _native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _wide(dtype: DType) -> Any:
    """Return the dtype in which NumPy should sum."""
    if dtype.kind == "m":
        return None
    if is_other_float(dtype):
        return _FLOAT64
    return np.promote_types(dtype, _FLOAT64) if dtype.kind in "fc" else dtype


def _count(x: Array | Form, dims: Ints) -> int:
    return x.shape[dims[0]] if len(dims) == 1 else math.prod([x.shape[dim] for dim in dims])


def _as_pairs(x: Array) -> Array:
    """View complex numbers with a last axis of their two parts."""
    return x[..., None].view(x.real.dtype)


def _pairs_form(x: Form) -> Form:
    part = np.empty(0, x.dtype).real.dtype
    return new_form(part, (*x.shape, 2), (*x.strides, part.itemsize))


def _as_word(number: Any, dtype: DType) -> int:
    return int(np.full(8 // dtype.itemsize, number, dtype).view(np.intp)[0])


def _report(flags: int, result: Array) -> None:
    """Report, as `np.errstate` says, those of a kernel's flags that its result bears out."""
    if flags & (OVERFLOW | INVALID) and not np.isfinite(result).all():
        report("reduce", flags & (OVERFLOW | INVALID * bool(np.isnan(result).any())))


@planner
def _plan_sums(
    family: families.Family, dims: Ints, dtype: DType, divisor: float, option: int, *forms: Form
) -> Call:
    wide = (_FLOAT64 if dtype.kind == "f" else INT64,)
    reduction = Reduction(family, wide, wide, (dtype,))
    launch = ReductionLaunch(reduction, dims, *forms, option=option, divisor=divisor)

    def run(x: Array, y: Array | None = None) -> Array:
        (totals,), flags = launch.run(x, x if y is None else y)
        if flags:
            _report(flags, totals)
        if launch.counts is None:
            return totals
        totals = np.add.reduce(totals)
        return np.asarray(totals if divisor == 1 else totals / divisor).astype(dtype)

    return Call(run)


def _plan_sums_of_numbers(x: Form, dims: Ints, dtype: DType, divisor: float = 1.0) -> Call:
    """Complex items are summed as pairs of real ones, which lie at the same address."""
    if x.dtype.kind != "c":
        return _plan_sums(families.SUM, dims, dtype, divisor, 0, x)
    pairs = _plan_sums(families.SUM, dims, real_dtype(dtype), divisor, 0, _pairs_form(x))
    return Call(lambda items: pairs.run(items).view(dtype)[..., 0])


def _suits_sums(own: DType, dtype: DType) -> bool:
    """Return whether items can be summed as they are, and only the total cast."""
    kinds = own.kind + dtype.kind
    is_alike = kinds in ("ff", "cc", "bi", "bu", "bf") or (kinds[0] in "iu" and kinds[1] in "iuf")
    return is_alike and is_number(dtype) and is_number(own)


def _reducing(ufunc: np.ufunc, dims: Ints, in_dtype: Any, dtype: DType | None) -> Call:
    """Plan NumPy's own reduction, with a C-contiguous result of a dtype."""
    reduce = ufunc.reduce
    return by_numpy(lambda x: reduce(x, dims, in_dtype), lambda y: np.asarray(y, dtype, "C"))


@planner
def plan_total(x: Form, dims: Ints, dtype: DType | None) -> Call:
    """Plan the sums; by default in the dtype that NumPy gives them."""
    dtype = sum_dtype(x.dtype) if dtype is None else dtype
    if x.size >= ENGINE_FROM_ITEMS and _suits_sums(x.dtype, dtype):
        return _plan_sums_of_numbers(x, dims, _native(dtype))
    return _reducing(np.add, dims, _wide(dtype), dtype)


def total(x: Array, dims: Ints, dtype: DType | None = None) -> Array:
    """Return those sums."""
    result: Array = plan_total(form_of(x), dims, dtype).run(x)
    return result


@planner
def plan_mean(x: Form, dims: Ints, dtype: DType | None) -> Call:
    """Plan the means."""
    stored = dtype or (_FLOAT64 if x.dtype.kind in "biu" else _native(x.dtype))
    wide, count = _wide(stored), float(_count(x, dims))
    if stored.kind in "fc" and x.size and _suits_sums(x.dtype, stored):
        if x.size >= ENGINE_FROM_ITEMS:
            return _plan_sums_of_numbers(x, dims, _native(stored), count)
        if stored.kind == "f":
            return Call(lambda y: np.asarray(np.add.reduce(y, dims, wide) / count, stored, "C"))
    if x.dtype.kind == stored.kind == "c":  # part by part, or an infinite one would spoil the other
        parts = plan_mean(_pairs_form(x), dims, real_dtype(stored))
        return Call(lambda items: parts.run(_as_pairs(items)).view(stored)[..., 0])
    return Call(lambda items: _result(items.mean(dims, wide), stored))


@functools.lru_cache(maxsize=256)
def _first_key(dims: Ints, rank: int) -> Any:
    return *[slice(1 if dim in dims else None) for dim in range(rank)], ...


def _first_items(x: Array, dims: Ints) -> Array:
    return x[_first_key(dims, x.ndim)]


def _small_variance(x: Array, dims: Ints, correction: float) -> Array:
    wide, count = (
        _wide(inexact_dtype(x.dtype) if x.dtype.kind in "biu" else x.dtype),
        _count(x, dims),
    )
    x = x.astype(wide)
    if x.size:
        x -= _first_items(x, dims).copy()
    if wide.kind not in "fc" or not x.size or count <= correction:
        return np.var(x, dims, ddof=correction)
    x -= np.add.reduce(x, dims, keepdims=True) / count
    squares = (x * x.conj()).real if wide.kind == "c" else x * x
    return np.add.reduce(squares, dims) / (count - correction)


@planner
def _moments(x: Form, dims: Ints, divisor: float, is_root: bool, dtype: DType) -> ReductionLaunch:
    reduction = Reduction(families.MOMENTS, (_FLOAT64,), (_FLOAT64,) * 3, (dtype,))
    return ReductionLaunch(reduction, dims, x, divisor=divisor, is_root=is_root)


def _real_variance(x: Array, dims: Ints, divisor: float, is_root: bool, dtype: DType) -> Array:
    planes, flags = (launch := _moments(form_of(x), dims, divisor, is_root, dtype)).run(x, x)
    _report(flags, planes[0])
    if (counts := launch.counts) is None:
        return planes[0]
    squares, items, means = planes
    weights = counts.reshape(-1, *[1] * (squares.ndim - 1))
    means += items - items[0]
    means -= (weights * means).sum(0) / counts.sum()
    result = (squares + weights * means * means).sum(0) / divisor
    return _result(np.sqrt(result) if is_root else result, dtype)


def _variance(x: Array, dims: Ints, correction: float, is_root: bool, dtype: DType) -> Array:
    if _is_small(x) or _count(x, dims) <= correction:
        result = _small_variance(x, dims, correction)
        return _result(np.sqrt(result) if is_root else result, dtype)
    divisor = float(_count(x, dims) - correction)
    if x.dtype.kind != "c":
        return _real_variance(x, dims, divisor, is_root, dtype)
    parts = _real_variance(_as_pairs(x), dims, divisor, False, _FLOAT64)
    result = total(parts, (parts.ndim - 1,), _FLOAT64 if is_root else dtype)
    return _result(pointwise.apply(np.sqrt, np.sqrt, result), dtype) if is_root else result


_strict_variance = np.errstate(over="raise", invalid="ignore", under="ignore")(_variance)


def _without_offset(x: Array, dims: Ints) -> Array:
    """Return 64-bit integers as floats less a number for each output, if floats would round them.

    Beside a first item under 2**52, any item that rounds is so far off that this does no harm.
    """
    first = _first_items(x, dims)
    ends = (extreme(first, tuple(range(x.ndim)), is_least) for is_least in (False, True))
    if not x.size or all(abs(int(end)) < _EXACT_INTEGERS // 2 for end in ends):
        return x
    low = pointwise.apply(np.bitwise_and, np.bitwise_and, x, _LOW_BITS)
    high = converted(pointwise.apply(np.subtract, np.subtract, x, low), _FLOAT64)
    pointwise.update(np.subtract, high, _first_items(high, dims).copy())
    pointwise.update(np.add, high, low)
    return high


def variance(x: Array, dims: Ints, correction: float, is_root: bool = False) -> Array:
    """Return the variances, or their roots. The divisor is the count less the correction."""
    dtype = x.dtype if is_other_float(x.dtype) else _native(real_dtype(x.dtype))
    if x.dtype.kind in "iu" and x.itemsize == 8:
        x = _without_offset(x, dims)
    try:
        return _strict_variance(x, dims, correction, is_root, dtype)
    except FloatingPointError:
        pass
    # Squares have overflowed. Scaled items show whether the result itself does.
    wide = real_dtype(_wide(x.dtype))
    with np.errstate(all="ignore"):
        result = _variance(x, dims, correction, is_root, wide)
        scaled = pointwise.apply(np.multiply, np.multiply, x, np.float64(1 / RESCALE))
        scaled = _variance(scaled, dims, correction, is_root, wide)
    scaled = np.where(np.isfinite(result), 0, scaled) * RESCALE * (1 if is_root else RESCALE)
    return _result(np.where(np.isfinite(result), result, scaled), dtype)


@functools.cache
def _ordered(dtype: DType, is_least: bool) -> tuple[DType, int]:
    """Return the dtype in which items are compared, and the bits to flip in them first."""
    held = _UINT8 if dtype.kind == "b" else _FLOAT32 if dtype.char == "e" else _native(dtype)
    reversing = -0.0 if held.kind == "f" else ~held.type(0)
    return held, _as_word(reversing, held) if is_least else 0


def _plan_ordered(x: Form, dims: Ints, is_least: bool, dtype: DType) -> Call:
    held, flip = _ordered(dtype, is_least)
    stored = held if dtype.kind == "b" else dtype
    casts = (dtype, held) if dtype.kind == "b" else (held,)
    reduction = Reduction(families.EXTREME, casts, (held,), (stored,))
    launch, ufunc = ReductionLaunch(reduction, dims, x, option=flip), _ufunc(is_least)

    def run(items: Array) -> Array:
        (best,), _ = launch.run(items, items)
        if launch.counts is not None:
            best = _result(ufunc.reduce(best), stored)
        return best if stored is dtype else best.view(dtype)

    return Call(run)


def _ufunc(is_least: bool) -> np.ufunc:
    return np.minimum if is_least else np.maximum


def _has_long_rows(x: Form, dims: Ints, least: int) -> bool:
    """Return whether an array fits the cache, and each output's items are many and adjacent.

    NumPy's loop is then vectorised, and starts sooner than ours.
    """
    is_inner = dims == tuple(range(len(x.shape)))[len(x.shape) - len(dims) :]
    is_quick = x.is_row_major and x.dtype.char != "e" and x.nbytes < SHARED_BYTES
    return is_quick and is_inner and _count(x, dims) >= least


@planner
def plan_extreme(x: Form, dims: Ints, is_least: bool) -> Call:
    """Plan the maxima or the minima, over dimensions that are not empty."""
    if x.dtype == bool:
        return plan_truth(x, dims, is_least)
    if _is_small(x) or x.dtype.kind == "c" or _has_long_rows(x, dims, _LONG_ROW):
        return _reducing(_ufunc(is_least), dims, None, _native(x.dtype))
    return _plan_ordered(x, dims, is_least, _native(x.dtype))


def extreme(x: Array, dims: Ints, is_least: bool) -> Array:
    """Return those extremes."""
    result: Array = plan_extreme(form_of(x), dims, is_least).run(x)
    return result


def greatest(integers: Array) -> int:
    """Return the maximum of a vector that is not empty."""
    if integers.size < PASS_FROM_ITEMS:
        return integers.item(integers.argmax())
    return int(extreme(integers, (0,), False))


@planner
def plan_truth(x: Form, dims: Ints, is_all: bool) -> Call:
    """Plan whether any item is other than zero, or all are."""
    ufunc: np.ufunc = np.logical_and if is_all else np.logical_or
    if not is_number(x.dtype):
        return Call(lambda items: _result(items.all(dims) if is_all else items.any(dims)))
    if _is_small(x) or (x.dtype == bool and _has_long_rows(x, dims, _LONG_ROW)):
        return _reducing(ufunc, dims, _BOOL, None)
    if x.dtype.kind == "c":

        def whole(items: Array) -> Any:
            flags = pointwise.apply(np.not_equal, np.not_equal, items, 0)
            return plan_truth(form_of(flags), dims, is_all).run(flags)

    else:
        whole = _plan_ordered(x, dims, is_all, _BOOL).run
    if len(dims) < len(x.shape):
        return Call(whole)
    longest = x.shape.index(max(x.shape))
    head = tuple(slice(_EARLY_ITEMS) if dim == longest else 0 for dim in dims)

    def run(items: Array) -> Any:
        """The first few items usually settle it."""
        is_settled = (all if is_all else any)(items[head].tolist()) != is_all
        return np.array(not is_all) if is_settled else whole(items)

    return Call(run)


def _plan_located_by_numpy(x: Form, dim: int | None, is_least: bool, has_values: bool) -> Call:
    search = np.ndarray.argmin if is_least else np.ndarray.argmax

    def run(items: Array) -> list[Array]:
        indices = np.asarray(search(items, dim), order="C")
        if not has_values or dim is None:
            return [indices]
        if x.dtype.kind in "biuf":
            return [_result(_ufunc(is_least).reduce(items, dim)), indices]
        values = np.take_along_axis(items, np.expand_dims(indices, dim), dim)
        return [_result(values.squeeze(dim)), indices]

    return Call(run)


@planner
def plan_located(x: Form, dim: int | None, is_least: bool, has_values: bool) -> Call:
    """Plan a list of the extremes, if they are wanted, and of where each first occurs.

    That is along a dimension that is not empty, or among all items in row-major order. A NaN beats
    every number.
    """
    dims = tuple(range(len(x.shape))) if dim is None else (dim,)
    stops_early = x.dtype == bool and x.is_row_major and dim is None
    is_quick = stops_early or (not has_values and _has_long_rows(x, dims, _LONG_SEARCH))
    if is_quick or _is_small(x) or x.dtype.kind == "c":
        return _plan_located_by_numpy(x, dim, is_least, has_values)
    dtype, (held, flip) = _native(x.dtype), _ordered(x.dtype, is_least)
    stored = held if dtype.kind == "b" else dtype
    results = stored if has_values else None, INT64
    reduction = Reduction(families.LOCATED, (held,), (held, INT64), results)
    launch = ReductionLaunch(reduction, dims, x, option=flip)

    def run(items: Array) -> list[Array]:
        found, _ = launch.run(items, items)
        if launch.counts is not None:
            values, indices = found
            best = _ufunc(is_least).reduce(values)
            is_best = (values == best) | (values != values)
            first = np.minimum.reduce(indices, where=is_best, initial=INDEX_LIMIT)
            found = [_result(best, stored), _result(first)]
        return [found[0].view(dtype), found[1]] if has_values else found[-1:]

    return Call(run)


def sum_of_products(x: Array, y: Array, dims: Ints, dtype: DType) -> Array:
    """Return the sums of `x * y`, for real numbers of one shape that is not empty."""
    summed_in = INT64 if dtype.kind == "b" else dtype
    sums: Array = _plan_sums(families.DOT, dims, summed_in, 1.0, 0, form_of(x), form_of(y)).run(
        x, y
    )
    return np.asarray(sums > 0) if dtype.kind == "b" else sums


def dot(x: Array, y: Array, dtype: DType) -> Any:
    """Return the sum of `conj(x) * y`, for numbers of one shape that is not empty."""
    dims = tuple(range(x.ndim))
    if dtype.kind not in "fc":
        return sum_of_products(x, y, dims, dtype)[()]
    if dtype.kind == "f":
        with np.errstate(all="ignore"):  # as for contiguous vectors, only the last cast warns
            total = float(sum_of_products(x, y, dims, _FLOAT64))
        return dtype.type(total)
    first, second = (_as_pairs(a) if a.dtype.kind == "c" else a[..., None] for a in (x, y))
    left, right = np.broadcast_arrays(first[..., None], second[..., None, :])
    sums = np.zeros((2, 2))
    with np.errstate(all="ignore"):
        sums[: first.shape[-1], : second.shape[-1]] = sum_of_products(left, right, dims, _FLOAT64)
    (real_real, real_imag), (imag_real, imag_imag) = sums.tolist()
    return dtype.type(complex(real_real + imag_imag, real_imag - imag_real))


def norm(x: Array) -> float:
    """Return the 2-norm of numbers, at least one, also where the squares overflow or underflow."""
    x = _as_pairs(x) if x.dtype.kind == "c" else x

    def squares(scale: float) -> float:
        option, dims = _as_word(scale, _FLOAT64), tuple(range(x.ndim))
        with np.errstate(all="ignore"):
            return float(
                _plan_sums(families.SQUARES, dims, _FLOAT64, 1.0, option, form_of(x)).run(x)
            )

    if SAFE_SQUARES[0] < (plain := squares(1)) < SAFE_SQUARES[1] or x.dtype.char != "d":
        return math.sqrt(plain)
    scale = RESCALE if plain < 1 else 1 / RESCALE
    return math.sqrt(squares(scale)) / scale


def softmax(x: Array, dim: int) -> Array:
    """Return `exp(x)` over its sums along a dimension, for real floats."""
    if not x.size:
        return np.empty(x.shape, _native(x.dtype))
    if x.itemsize < 4:  # whose sum may overflow
        return converted(softmax(converted(x, _FLOAT32), dim), _native(x.dtype))
    if x.size >= ENGINE_FROM_ITEMS:  # before a long search for the maxima
        require_memory(x.nbytes, f"a result of shape {x.shape}")
    result: Array = _plan_softmax(form_of(x), dim).run(x)
    return result


@planner
def _plan_softmax(x: Form, dim: int) -> Call:
    kept, dtype = (*(slice(None),) * dim, None), _native(x.dtype)
    whole, shape = new_form(dtype, x.shape), (*x.shape[:dim], 1, *x.shape[dim + 1 :])
    largest, sums = plan_extreme(x, (dim,), False), plan_total(whole, (dim,), None)
    shifted = pointwise.plan(np.subtract, np.subtract, True, x, line := new_form(dtype, shape))
    exponentiate = pointwise.plan_update(np.exp, pointwise.in_place(np.exp), whole)
    divide = pointwise.plan_update(np.divide, operator.itruediv, whole, line)

    @np.errstate(all="ignore")
    def run(items: Array) -> Array:
        result: Array = shifted.run(items, largest.run(items)[kept])
        exponentiate.run(result)
        divide.run(result, sums.run(result)[kept])
        return result

    return Call(run)
