"""What the dense reductions share. Each reduces ascending `dims` to a contiguous array.

NumPy gets small inputs, and dtypes that kernels lack.
"""

import math
from typing import Any

import numpy as np

from jitstride._dtypes import (
    FLOAT64,
    DType,
    is_other_float,
)
from jitstride._kernels import Array
from jitstride._passes.choice import is_number
from jitstride._passes.float_errors import INVALID, OVERFLOW, report
from jitstride._passes.forms import Call, Form, by_numpy
from jitstride._strided.layout import Ints

ENGINE_FROM_ITEMS = 2048


def is_small(x: Array | Form) -> bool:
    """Return whether NumPy should reduce an array."""
    return x.size < ENGINE_FROM_ITEMS or not is_number(x.dtype)


def as_result(values: Any, dtype: DType | None = None) -> Array:
    """Return what NumPy computed as a C-contiguous array in native byte order."""
    if dtype is None and not values.dtype.isnative:
        dtype = native(values.dtype)
    return np.asarray(values, dtype, "C")


def native(dtype: DType) -> DType:
    """Return a dtype in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def wide_dtype(dtype: DType) -> Any:
    """Return the dtype in which NumPy should sum."""
    if dtype.kind == "m":
        return None
    if is_other_float(dtype):
        return FLOAT64
    return np.promote_types(dtype, FLOAT64) if dtype.kind in "fc" else dtype


def item_count(x: Array | Form, dims: Ints) -> int:
    """Return how many items go into each output."""
    return x.shape[dims[0]] if len(dims) == 1 else math.prod([x.shape[dim] for dim in dims])


def as_pairs(x: Array) -> Array:
    """View complex numbers with a last axis of their two parts."""
    return x[..., None].view(x.real.dtype)


def as_word(number: Any, dtype: DType) -> int:
    """Return the word that is filled with copies of a number: a family's option."""
    return int(np.full(8 // dtype.itemsize, number, dtype).view(np.intp)[0])


def report_flags(flags: int, result: Array) -> None:
    """Report, as `np.errstate` says, those of a kernel's flags that its result bears out."""
    if flags & (OVERFLOW | INVALID) and not np.isfinite(result).all():
        report("reduce", flags & (OVERFLOW | INVALID * bool(np.isnan(result).any())))


def by_numpys_reduction(ufunc: np.ufunc, dims: Ints, in_dtype: Any, dtype: DType | None) -> Call:
    """Plan NumPy's own reduction, with a C-contiguous result of a dtype."""
    reduce = ufunc.reduce
    return by_numpy(lambda x: reduce(x, dims, in_dtype), lambda y: np.asarray(y, dtype, "C"))
