"""Changes in place. Each writes to a matrix's values where it can, and else returns new entries."""

from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray
from jitstride._dtypes import DType, value_dtype
from jitstride._entries import combine, convert, diagonal, values
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._memory.fresh import empty, new_array
from jitstride._passes import cast_into, converted, float_errors
from jitstride._runtime.machine import require_memory
from jitstride._sparse import arithmetic
from jitstride._strided.copying import assign


def _fits(array: Array, dtype: DType) -> bool:
    """Return whether a cast changes no value, beyond rounding a float that stays finite."""
    if array.dtype == dtype or (dtype.char in "fdFD" and array.dtype.kind in "biu"):
        return True
    if array.dtype.kind == "c" and dtype.kind != "c":
        if array.imag.any():
            return False
        array = array.real
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    if dtype.kind in "fc":
        return bool((np.isfinite(cast) == np.isfinite(array)).all())
    return bool((cast == array).all())


def _cast_from(array: Array, dtype: DType) -> Array:
    return array.real if array.dtype.kind == "c" and dtype.kind != "c" else array


def assign_values(matrix: Entries, new: Any) -> Entries:
    """Take new values. An array needs its own dtype, and Python's numbers only room."""
    array = as_ndarray(new, "values")
    dtype = value_dtype(array.dtype, "values")
    if hasattr(new, "dtype"):
        is_held = bool(np.can_cast(dtype, matrix.dtype))
    else:
        is_held = _fits(array, matrix.dtype)
    target = matrix.values if is_held else new_array(matrix.values.shape, dtype)
    assign(target, _cast_from(array, target.dtype))
    return matrix.with_values(target)


def scale(matrix: Entries, ufunc: np.ufunc, factor: Any) -> Entries:
    """Multiply or divide. A scalar leaves floats their precision, as in SciPy."""
    items = matrix.values
    if type(factor) in (int, float) and items.dtype.kind in "fc" and not float_errors.may_raise():
        values.apply(ufunc, items, factor, out=items)
        return matrix
    factor = arithmetic.dense_factor(factor)
    is_scalar, dtype = type(factor) is not np.ndarray or not factor.ndim, matrix.values.dtype
    is_kept = values.result_dtype(ufunc, dtype, factor) == dtype
    if is_scalar and is_kept and not float_errors.may_raise():
        number = factor[()] if isinstance(factor, np.ndarray) else factor  # it may view a value
        values.apply(ufunc, items, number, out=items)
        return matrix
    result = arithmetic.scale(ufunc, matrix, factor)
    is_rounded = is_scalar and matrix.dtype.kind == result.dtype.kind and matrix.dtype.kind in "fc"
    if not is_kept and not is_rounded:
        return result
    cast_into(matrix.values, result.values)
    return matrix


def with_diagonal(matrix: Entries, new: Array, shift: int) -> Entries:
    """Set a diagonal to a scalar, or to an array of its length."""
    length, dtype = diagonal.diagonal_length(matrix.shape, shift), value_dtype(new.dtype, "values")
    require_memory(length * (16 + dtype.itemsize), f"a diagonal of {length} elements")
    if length and not _fits(new, matrix.dtype):
        matrix = convert.without_duplicates(matrix)
        wider = np.promote_types(matrix.dtype, dtype)
        matrix = matrix.with_values(converted(matrix.values, wider))
    items = empty(length, matrix.dtype)
    with np.errstate(all="ignore"):
        cast_into(items, _cast_from(new, matrix.dtype))
    if not diagonal.try_set_diagonal(matrix, items, shift):
        if matrix.pattern.is_compressed or matrix.pattern.is_canonical:
            add = combine.add if matrix.pattern.is_compressed else combine.add_triplets
            matrix = add(matrix, diagonal.stored_zeros(matrix, shift), subtracts=False)
        else:
            matrix = diagonal.with_missing_zeros(matrix, shift)
        diagonal.try_set_diagonal(matrix, items, shift)
    return matrix
