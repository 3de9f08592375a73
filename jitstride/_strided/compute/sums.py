"""Sums, means, dot products and norms. Floats are added in double precision."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._dtypes import (
    FLOAT64,
    INT64,
    RESCALE,
    SAFE_SQUARES,
    DType,
    real_dtype,
    sum_dtype,
)
from jitstride._kernels import Array
from jitstride._kernels.reduce import families
from jitstride._passes.choice import is_number
from jitstride._passes.forms import Call, Form, form_of, new_form, planner
from jitstride._passes.reduce.run import Reduction, ReductionLaunch
from jitstride._strided.compute.reducing import (
    ENGINE_FROM_ITEMS,
    as_pairs,
    as_result,
    as_word,
    by_numpys_reduction,
    item_count,
    native,
    report_flags,
    wide_dtype,
)
from jitstride._strided.layout import Ints


def _pairs_form(x: Form) -> Form:
    part = np.empty(0, x.dtype).real.dtype
    return new_form(part, (*x.shape, 2), (*x.strides, part.itemsize))


@planner
def _plan_sums(
    family: families.Family, dims: Ints, dtype: DType, divisor: float, option: int, *forms: Form
) -> Call:
    wide = (FLOAT64 if dtype.kind == "f" else INT64,)
    reduction = Reduction(family, wide, wide, (dtype,))
    launch = ReductionLaunch(reduction, dims, *forms, option=option, divisor=divisor)

    def run(x: Array, y: Array | None = None) -> Array:
        (totals,), flags = launch.run(x, x if y is None else y)
        if flags:
            report_flags(flags, totals)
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


@planner
def plan_total(x: Form, dims: Ints, dtype: DType | None) -> Call:
    """Plan the sums; by default in the dtype that NumPy gives them."""
    dtype = sum_dtype(x.dtype) if dtype is None else dtype
    if x.size >= ENGINE_FROM_ITEMS and _suits_sums(x.dtype, dtype):
        return _plan_sums_of_numbers(x, dims, native(dtype))
    return by_numpys_reduction(np.add, dims, wide_dtype(dtype), dtype)


def total(x: Array, dims: Ints, dtype: DType | None = None) -> Array:
    """Return those sums."""
    result: Array = plan_total(form_of(x), dims, dtype).run(x)
    return result


@planner
def plan_mean(x: Form, dims: Ints, dtype: DType | None) -> Call:
    """Plan the means."""
    stored = dtype or (FLOAT64 if x.dtype.kind in "biu" else native(x.dtype))
    wide, count = wide_dtype(stored), float(item_count(x, dims))
    if stored.kind in "fc" and x.size and _suits_sums(x.dtype, stored):
        if x.size >= ENGINE_FROM_ITEMS:
            return _plan_sums_of_numbers(x, dims, native(stored), count)
        if stored.kind == "f":
            return Call(lambda y: np.asarray(np.add.reduce(y, dims, wide) / count, stored, "C"))
    if x.dtype.kind == stored.kind == "c":  # part by part, or an infinite one would spoil the other
        parts = plan_mean(_pairs_form(x), dims, real_dtype(stored))
        return Call(lambda items: parts.run(as_pairs(items)).view(stored)[..., 0])
    return Call(lambda items: as_result(items.mean(dims, wide), stored))


def plan_products(x: Form, y: Form, dims: Ints, dtype: DType) -> Callable[[Array, Array], Array]:
    """Plan the sums of `x * y`, for real numbers of one shape that is not empty."""
    run = _plan_sums(families.DOT, dims, INT64 if dtype.kind == "b" else dtype, 1.0, 0, x, y).run
    return (lambda first, second: np.asarray(run(first, second) > 0)) if dtype.kind == "b" else run


def sum_of_products(x: Array, y: Array, dims: Ints, dtype: DType) -> Array:
    """Return those sums."""
    return plan_products(form_of(x), form_of(y), dims, dtype)(x, y)


def dot(x: Array, y: Array, dtype: DType) -> Any:
    """Return the sum of `conj(x) * y`, for numbers of one shape that is not empty."""
    dims = tuple(range(x.ndim))
    if dtype.kind not in "fc":
        return sum_of_products(x, y, dims, dtype)[()]
    if dtype.kind == "f":
        with np.errstate(all="ignore"):  # as for contiguous vectors, only the last cast warns
            total = float(sum_of_products(x, y, dims, FLOAT64))
        return dtype.type(total)
    first, second = (as_pairs(a) if a.dtype.kind == "c" else a[..., None] for a in (x, y))
    left, right = np.broadcast_arrays(first[..., None], second[..., None, :])
    sums = np.zeros((2, 2))
    with np.errstate(all="ignore"):
        sums[: first.shape[-1], : second.shape[-1]] = sum_of_products(left, right, dims, FLOAT64)
    (real_real, real_imag), (imag_real, imag_imag) = sums.tolist()
    return dtype.type(complex(real_real + imag_imag, real_imag - imag_real))


def norm(x: Array) -> float:
    """Return the 2-norm of numbers, at least one, also where the squares overflow or underflow."""
    x = as_pairs(x) if x.dtype.kind == "c" else x

    def squares(scale: float) -> float:
        option, dims = as_word(scale, FLOAT64), tuple(range(x.ndim))
        with np.errstate(all="ignore"):
            return float(
                _plan_sums(families.SQUARES, dims, FLOAT64, 1.0, option, form_of(x)).run(x)
            )

    if SAFE_SQUARES[0] < (plain := squares(1)) < SAFE_SQUARES[1] or x.dtype.char != "d":
        return math.sqrt(plain)
    scale = RESCALE if plain < 1 else 1 / RESCALE
    return math.sqrt(squares(scale)) / scale
