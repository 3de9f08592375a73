"""The rules for value, index, accumulator and scalar dtypes, for dense and sparse data alike."""

import functools
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.simd.half import HALF

DType = np.dtype[Any]
Number = bool | int | float | complex | np.number[Any] | np.bool_
INT16, INT32, INT64 = map(np.dtype, ("int16", "int32", "int64"))
USER_DEFINED = 2  # what `isbuiltin` says of a dtype such as bfloat16
INDEX_LIMIT = 2**63 - 1
RESCALE = 2.0**600  # brings float64 squares that left the next range back into it
SAFE_SQUARES = 1e-250, 1e300  # a sum of squares in this range lost nothing to under- or overflow
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_NATIVE_VALUES = {d: d for d in (np.dtype(np.dtype(code).str) for code in "?bhiqBHIQefdFD")}
_RAW = {dtype.itemsize: dtype for dtype in map(np.dtype, ("i1", "i2", "i4", "i8", "c16"))}


def value_dtype(dtype: Any, name: str) -> DType:
    """Return the native form of a dtype that kernels can compute with."""
    result = dtype if isinstance(dtype, np.dtype) else np.dtype(dtype)
    if (native := _NATIVE_VALUES.get(result)) is not None:
        return native
    if result.char not in "?bhilqpBHILQPefdFD" or result.kind not in "biufc":
        raise TypeError(
            f"{name} has dtype {result}: expected bool, an integer, float16/32/64 or complex64/128"
        )
    return np.dtype(f"{result.kind}{result.itemsize}")


def index_dtype(largest: int, at_least: DType = INT32) -> DType:
    """Return the narrowest index dtype, from `at_least` up, that holds `largest`."""
    needed = INT16 if largest < 2**15 else INT32 if largest < 2**31 else INT64
    return needed if needed.itemsize > at_least.itemsize else at_least


def accumulator_dtype(dtype: DType) -> DType:
    """Return the dtype in which a product is summed."""
    return FLOAT32 if dtype.char == "e" else dtype


def inexact_dtype(dtype: DType) -> DType:
    """Return a float or complex dtype as it is, and float64 for the others."""
    return dtype if dtype.kind in "fc" else FLOAT64


@functools.lru_cache(maxsize=64)
def sum_dtype(dtype: DType) -> DType:
    """Return the dtype that NumPy gives a sum."""
    return np.add.reduce(np.empty(0, dtype), keepdims=True).dtype


@functools.lru_cache(maxsize=64)
def real_dtype(dtype: DType) -> DType:
    """Return the dtype of a norm or a variance."""
    return np.finfo(inexact_dtype(dtype)).dtype


def kernel_scalars(dtype: DType, *numbers: Any) -> list[Any]:
    """Return numbers in one type, so that few signatures are compiled."""
    if dtype.kind == "c" and any(number.imag for number in numbers):
        return [complex(number) for number in numbers]
    return [float(number.real) for number in numbers]


def is_neutral(factor: Any) -> bool:
    """Return whether a factor is the integer 1, which is not applied and promotes nothing."""
    return type(factor) is int and factor == 1


def scaled(factor: Any, array: Array) -> Array:
    """Return `factor * array`, unless the factor is neutral."""
    return array if is_neutral(factor) else factor * array


def kernel_view(values: Array) -> Array:
    """Return values as Numba can take them, which for float16 is in disguise."""
    return values.view(HALF) if values.dtype.char == "e" else values


def ordered_view(values: Array) -> Array:
    """Return values as `kernel_view` does, but booleans as numbers, which can be compared."""
    return values.view(np.uint8) if values.dtype.kind == "b" else kernel_view(values)


def raw_items(values: Array) -> Array:
    """View values as one dtype per item size, for kernels that only move them."""
    return values.view(_RAW[values.itemsize])


def is_other_float(dtype: DType) -> bool:
    """Return whether a dtype is another library's narrow float, such as bfloat16."""
    is_foreign = dtype.isbuiltin == USER_DEFINED
    return is_foreign and np.can_cast(dtype, FLOAT32) and not np.can_cast(dtype, INT64)
