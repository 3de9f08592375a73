"""Sums, variances, extremes and dot products over ascending `dims`, as contiguous arrays.

Floats are summed in double precision. NumPy gets small inputs, and dtypes that kernels lack.
"""

import contextlib
import functools
import math
import operator
from typing import Any

import numpy as np

from jitstride._dtypes import (
    INT64,
    RESCALE,
    SAFE_SQUARES,
    DType,
    inexact_dtype,
    is_other_float,
    real_dtype,
)
from jitstride._kernels import Array
from jitstride._kernels.reduce import families
from jitstride._passes import converted
from jitstride._passes.casting import is_number
from jitstride._passes.float_errors import INVALID, OVERFLOW, report
from jitstride._passes.reduce.run import Reduction, run_reduction
from jitstride._runtime.machine import require_memory
from jitstride._strided.compute import pointwise
from jitstride._strided.layout import Ints

ENGINE_FROM_ITEMS = 8192
_BOOL, _UINT8, _FLOAT32, _FLOAT64 = map(np.dtype, "?Bfd")
_EXACT_INTEGERS, _LOW_BITS = (
    2**53,
    2**11 - 1,
)  # without those bits, float64 holds any 64-bit integer


def _is_small(x: Array) -> bool:
    return x.size < ENGINE_FROM_ITEMS or not is_number(x.dtype)


def _result(values: Any, dtype: DType | None = None) -> Array:
    return np.asarray(values, _native(values.dtype) if dtype is None else dtype, order="C")


def _native(dtype: DType) -> DType:
    return dtype.newbyteorder("=")


def _wide(dtype: DType) -> DType:
    """Return the dtype in which NumPy should sum."""
    if is_other_float(dtype):
        return _FLOAT64
    return np.promote_types(dtype, _FLOAT64) if dtype.kind in "fc" else dtype


def _count(x: Array, dims: Ints) -> int:
    return math.prod([x.shape[dim] for dim in dims])


def _as_pairs(x: Array) -> Array:
    """View complex numbers with a last axis of their two parts."""
    return x[..., None].view(x.real.dtype)


def _as_word(number: Any, dtype: DType) -> int:
    return int(np.full(8 // dtype.itemsize, number, dtype).view(np.intp)[0])


def _report(flags: int, result: Array) -> None:
    """Report, as `np.errstate` says, those of a kernel's flags that its result bears out."""
    if flags & (OVERFLOW | INVALID) and not np.isfinite(result).all():
        report("reduce", flags & (OVERFLOW | INVALID * bool(np.isnan(result).any())))


def _summed(
    family: families.Family, operands: tuple[Array, ...], dims: Ints, dtype: DType, **options: Any
) -> Array:
    wide = (_FLOAT64 if dtype.kind == "f" else INT64,)
    (totals,), counts, flags = run_reduction(
        Reduction(family, wide, wide, (dtype,)), operands, dims, **options
    )
    _report(flags, totals)
    if counts is None:
        return totals
    totals = totals.sum(0)
    return np.asarray(totals / options["divisor"] if "divisor" in options else totals).astype(dtype)


def _sum_of_numbers(x: Array, dims: Ints, dtype: DType, **options: Any) -> Array:
    if x.dtype.kind != "c":
        return _summed(families.SUM, (x,), dims, dtype, **options)
    pairs = _summed(families.SUM, (_as_pairs(x),), dims, real_dtype(dtype), **options)
    return pairs.view(dtype)[..., 0]


def _suits_sums(x: Array, dtype: DType) -> bool:
    """Return whether items can be summed as they are, and only the total cast."""
    kinds = x.dtype.kind + dtype.kind
    is_alike = kinds in ("ff", "cc", "bi", "bu", "bf") or (kinds[0] in "iu" and kinds[1] in "iuf")
    return is_alike and is_number(dtype) and not _is_small(x)


@functools.cache
def _sum_dtype(dtype: DType) -> DType:
    return np.add.reduce(np.empty(0, dtype), keepdims=True).dtype


def total(x: Array, dims: Ints, dtype: DType | None = None) -> Array:
    """Return the sums; by default in the dtype that NumPy gives them."""
    dtype = _sum_dtype(x.dtype) if dtype is None else dtype
    if _suits_sums(x, dtype):
        return _sum_of_numbers(x, dims, _native(dtype))
    return _result(np.add.reduce(x, dims, _wide(dtype) if dtype.kind != "m" else None), dtype)


def mean(x: Array, dims: Ints, dtype: DType | None = None) -> Array:
    """Return the means."""
    if dtype is None:
        dtype = _FLOAT64 if x.dtype.kind in "biu" else _native(x.dtype)
    if dtype.kind in "fc" and _suits_sums(x, dtype):
        return _sum_of_numbers(x, dims, _native(dtype), divisor=float(_count(x, dims)))
    if x.dtype.kind == dtype.kind == "c":  # part by part, or an infinite one would spoil the other
        return mean(_as_pairs(x), dims, real_dtype(dtype)).view(dtype)[..., 0]
    return _result(x.mean(dims, _wide(dtype) if dtype.kind != "m" else None), dtype)


def _first_items(x: Array, dims: Ints) -> Array:
    return x[(*[slice(1 if dim in dims else None) for dim in range(x.ndim)], ...)]


def _small_variance(x: Array, dims: Ints, correction: float) -> Array:
    x = x.astype(_wide(inexact_dtype(x.dtype) if x.dtype.kind in "biu" else x.dtype))
    if x.size:
        x -= _first_items(x, dims)
    return np.var(x, dims, ddof=correction)


def _real_variance(x: Array, dims: Ints, divisor: float, is_root: bool, dtype: DType) -> Array:
    reduction = Reduction(families.MOMENTS, (_FLOAT64,), (_FLOAT64,) * 3, (dtype,))
    planes, counts, flags = run_reduction(reduction, (x,), dims, 0, divisor, is_root)
    _report(flags, planes[0])
    if counts is None:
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
    pointwise.update(np.subtract, operator.isub, high, _first_items(high, dims).copy())
    pointwise.update(np.add, operator.iadd, high, low)
    return high


def variance(x: Array, dims: Ints, correction: float, is_root: bool = False) -> Array:
    """Return the variances, or their roots. The divisor is the count less the correction."""
    dtype = x.dtype if is_other_float(x.dtype) else _native(real_dtype(x.dtype))
    if x.dtype.kind in "iu" and x.itemsize == 8:
        x = _without_offset(x, dims)
    with (
        contextlib.suppress(FloatingPointError),
        np.errstate(over="raise", invalid="ignore", under="ignore"),
    ):
        return _variance(x, dims, correction, is_root, dtype)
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


def _extreme(x: Array, dims: Ints, is_least: bool, dtype: DType) -> Array:
    held, flip = _ordered(dtype, is_least)
    stored = held if dtype.kind == "b" else dtype
    casts = (dtype, held) if dtype.kind == "b" else (held,)
    (best,), counts, _ = run_reduction(
        Reduction(families.EXTREME, casts, (held,), (stored,)), (x,), dims, flip
    )
    if counts is not None:
        best = _result(best.min(0) if is_least else best.max(0), stored)
    return best.view(dtype)


def extreme(x: Array, dims: Ints, is_least: bool) -> Array:
    """Return the maxima or the minima, over dimensions that are not empty."""
    if _is_small(x) or x.dtype.kind == "c":
        return _result((np.minimum if is_least else np.maximum).reduce(x, dims))
    return _extreme(x, dims, is_least, _native(x.dtype))


def truth(x: Array, dims: Ints, is_all: bool) -> Array:
    """Return whether any item is other than zero, or all are."""
    if _is_small(x):
        return _result(x.all(dims) if is_all else x.any(dims))
    if x.dtype.kind == "c":
        x = pointwise.apply(np.not_equal, np.not_equal, x, 0)
    return _extreme(x, dims, is_all, _BOOL)


def located(x: Array, dim: int | None, is_least: bool, has_values: bool) -> list[Array]:
    """Return the extremes, if they are wanted, and where each first occurs: along a dimension
    that is not empty, or among all items in row-major order. A NaN beats every number."""
    if _is_small(x) or x.dtype.kind == "c":
        indices = _result(x.argmin(dim) if is_least else x.argmax(dim))
        if not has_values or dim is None:
            return [indices]
        return [
            _result(np.take_along_axis(x, np.expand_dims(indices, dim), dim).squeeze(dim)),
            indices,
        ]
    dtype, (held, flip) = _native(x.dtype), _ordered(x.dtype, is_least)
    stored = held if dtype.kind == "b" else dtype
    results = stored if has_values else None, INT64
    dims = tuple(range(x.ndim)) if dim is None else (dim,)
    found, counts, _ = run_reduction(
        Reduction(families.LOCATED, (held,), (held, INT64), results), (x,), dims, flip
    )
    if counts is not None:
        values, indices = found
        best = values.min(0) if is_least else values.max(0)
        is_best = (values == best) | (values != values)
        first = indices.min(0, where=is_best, initial=np.iinfo(INT64).max)
        found = [_result(best, stored), _result(first)]
    return [found[0].view(dtype), found[1]] if has_values else found[-1:]


def sum_of_products(x: Array, y: Array, dims: Ints, dtype: DType) -> Array:
    """Return the sums of `x * y`, for real numbers of one shape that is not empty."""
    if dtype.kind != "b":
        return _summed(families.DOT, (x, y), dims, dtype)
    return np.asarray(_summed(families.DOT, (x, y), dims, INT64) > 0)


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
            return float(_summed(families.SQUARES, (x,), dims, _FLOAT64, option=option))

    if SAFE_SQUARES[0] < (plain := squares(1)) < SAFE_SQUARES[1] or x.dtype.char != "d":
        return math.sqrt(plain)
    scale = RESCALE if plain < 1 else 1 / RESCALE
    return math.sqrt(squares(scale)) / scale


def softmax(x: Array, dim: int) -> Array:
    """Return `exp(x)` over its sums along a dimension, for real floats."""
    if not x.size:
        return np.empty(x.shape, _native(x.dtype))
    require_memory(x.nbytes, f"a result of shape {x.shape}")  # before a long search for the maxima
    if x.itemsize < 4:  # whose sum may overflow
        return converted(softmax(converted(x, _FLOAT32), dim), _native(x.dtype))
    with np.errstate(all="ignore"):
        largest = np.expand_dims(extreme(x, (dim,), False), dim)
        result = pointwise.apply(np.subtract, np.subtract, x, largest, is_row_major=True)
        pointwise.update(np.exp, lambda items: np.exp(items, items), result)
        pointwise.update(
            np.divide, operator.itruediv, result, np.expand_dims(total(result, (dim,)), dim)
        )
    return result
