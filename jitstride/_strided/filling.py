"""The scalar that `full`, `fill_` and `masked_fill` write. As in PyTorch, it must fit the dtype."""

import functools
import math
from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray
from jitstride._dtypes import DType, is_other_float
from jitstride._kernels import Array
from jitstride._strided.layout import MismatchError


class DoesNotFitError(OverflowError, RuntimeError):
    """Raised where NumPy raises the first, or wraps around, and PyTorch raises the second."""


def _fits(number: Any, dtype: DType) -> bool:
    if number.imag and dtype.kind != "c":
        return False
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return bool(limits.min - 1 < number.real < limits.max + 1)
    with np.errstate(all="ignore"):
        parts = np.array([number.real, number.imag], np.longdouble)
        stored = (parts if dtype.kind in "fc" else parts.astype(float)).astype(
            np.empty(0, dtype).real.dtype
        )
    return all(
        np.isfinite(new) or not math.isfinite(old) for old, new in zip(parts, stored, strict=True)
    )


def fill_value(value: Any, dtype: DType) -> Array:
    """Return a scalar as a 0-d array of a dtype, which must not be written to.

    A fraction may be rounded, but nothing else.
    """
    # 0.0 equals -0.0, so a float that is zero cannot be a key.
    is_key = type(value) in (int, bool) or (type(value) is float and value != 0)
    return _remembered_value(value, dtype) if is_key else _checked_value(value, dtype)


def _checked_value(value: Any, dtype: DType) -> Array:
    is_python_number = type(value) in (int, float, complex)
    scalar = np.asarray(value) if is_python_number else as_ndarray(value, "value", dtype)
    if scalar.ndim:
        raise MismatchError(f"value must be a scalar, got shape {scalar.shape}")
    is_numeric = is_python_number or scalar.dtype.kind in "iufc"
    if is_numeric and scalar.dtype != dtype and (dtype.kind in "iufc" or is_other_float(dtype)):
        if not _fits(number := scalar.item(), dtype):
            raise DoesNotFitError(
                f"the value {number} cannot be converted to {dtype} without overflow"
            )
        return np.array(number if dtype.kind == "c" else number.real, dtype)
    return as_ndarray(value, "value", dtype).astype(dtype)


_remembered_value = functools.lru_cache(maxsize=256, typed=True)(_checked_value)
