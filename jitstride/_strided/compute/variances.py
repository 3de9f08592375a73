"""Variances and standard deviations, in one pass that a large mean does not spoil."""

import functools
from typing import Any

import numpy as np

from jitstride._dtypes import (
    FLOAT64,
    RESCALE,
    DType,
    inexact_dtype,
    is_other_float,
    real_dtype,
)
from jitstride._kernels import Array
from jitstride._kernels.reduce import families
from jitstride._passes import converted
from jitstride._passes.forms import Form, form_of, planner
from jitstride._passes.reduce.run import Reduction, ReductionLaunch
from jitstride._strided.compute import pointwise
from jitstride._strided.compute.extremes import extreme
from jitstride._strided.compute.reducing import (
    as_pairs,
    as_result,
    is_small,
    item_count,
    native,
    report_flags,
    wide_dtype,
)
from jitstride._strided.compute.sums import total
from jitstride._strided.layout import Ints

_EXACT_INTEGERS = 2**53
_LOW_BITS = 2**11 - 1  # without these, float64 holds any 64-bit integer


@functools.lru_cache(maxsize=256)
def _first_key(dims: Ints, rank: int) -> Any:
    return *[slice(1 if dim in dims else None) for dim in range(rank)], ...


def _first_items(x: Array, dims: Ints) -> Array:
    return x[_first_key(dims, x.ndim)]


def _small_variance(x: Array, dims: Ints, correction: float) -> Array:
    wide, count = (
        wide_dtype(inexact_dtype(x.dtype) if x.dtype.kind in "biu" else x.dtype),
        item_count(x, dims),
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
    reduction = Reduction(families.MOMENTS, (FLOAT64,), (FLOAT64,) * 3, (dtype,))
    return ReductionLaunch(reduction, dims, x, divisor=divisor, is_root=is_root)


def _real_variance(x: Array, dims: Ints, divisor: float, is_root: bool, dtype: DType) -> Array:
    planes, flags = (launch := _moments(form_of(x), dims, divisor, is_root, dtype)).run(x, x)
    report_flags(flags, planes[0])
    if (counts := launch.counts) is None:
        return planes[0]
    squares, items, means = planes
    weights = counts.reshape(-1, *[1] * (squares.ndim - 1))
    means += items - items[0]
    means -= (weights * means).sum(0) / counts.sum()
    result = (squares + weights * means * means).sum(0) / divisor
    return as_result(np.sqrt(result) if is_root else result, dtype)


def _variance(x: Array, dims: Ints, correction: float, is_root: bool, dtype: DType) -> Array:
    if is_small(x) or item_count(x, dims) <= correction:
        result = _small_variance(x, dims, correction)
        return as_result(np.sqrt(result) if is_root else result, dtype)
    divisor = float(item_count(x, dims) - correction)
    if x.dtype.kind != "c":
        return _real_variance(x, dims, divisor, is_root, dtype)
    parts = _real_variance(as_pairs(x), dims, divisor, False, FLOAT64)
    result = total(parts, (parts.ndim - 1,), FLOAT64 if is_root else dtype)
    return as_result(pointwise.apply(np.sqrt, np.sqrt, result), dtype) if is_root else result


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
    high = converted(pointwise.apply(np.subtract, np.subtract, x, low), FLOAT64)
    pointwise.update(np.subtract, high, _first_items(high, dims).copy())
    pointwise.update(np.add, high, low)
    return high


def variance(x: Array, dims: Ints, correction: float, is_root: bool = False) -> Array:
    """Return the variances, or their roots. The divisor is the count less the correction."""
    dtype = x.dtype if is_other_float(x.dtype) else native(real_dtype(x.dtype))
    if x.dtype.kind in "iu" and x.itemsize == 8:
        x = _without_offset(x, dims)
    try:
        return _strict_variance(x, dims, correction, is_root, dtype)
    except FloatingPointError:
        pass
    # Squares have overflowed. Scaled items show whether the result itself does.
    wide = real_dtype(wide_dtype(x.dtype))
    with np.errstate(all="ignore"):
        result = _variance(x, dims, correction, is_root, wide)
        scaled = pointwise.apply(np.multiply, np.multiply, x, np.float64(1 / RESCALE))
        scaled = _variance(scaled, dims, correction, is_root, wide)
    scaled = np.where(np.isfinite(result), 0, scaled) * RESCALE * (1 if is_root else RESCALE)
    return as_result(np.where(np.isfinite(result), result, scaled), dtype)
