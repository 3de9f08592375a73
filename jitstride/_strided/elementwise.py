"""Any function of scalars over operands of any layouts."""

from collections.abc import Callable
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jitstride._arrays import checked_output, fixed_size_dtype
from jitstride._dtypes import DType
from jitstride._kernels import Array
from jitstride._kernels.map.tiled import MAX_OPERANDS
from jitstride._passes import cast_into, converted
from jitstride._passes.choice import is_number
from jitstride._passes.copy.plan import may_overlap_itself
from jitstride._passes.forms import Call, Form, form_of, planner
from jitstride._passes.map.run import run_pass
from jitstride._passes.moving import apart
from jitstride._strided import functions
from jitstride._strided.base import operand
from jitstride._strided.compute.pointwise import plan_loop
from jitstride._strided.copying import Out
from jitstride._strided.layout import broadcast_shape
from jitstride._strided.tensor import Tensor

_UINT8 = np.dtype(np.uint8)


def _operand(array: Array, name: str) -> Array:
    if array.dtype.kind in "mM":
        return array
    if np.can_cast(array.dtype, np.float32, "safe"):  # such as bfloat16
        return converted(array, np.dtype(np.float32))
    raise TypeError(
        f"{name} has dtype {array.dtype}: expected bool, an integer, float16/32/64, complex64/128 "
        "or a time. Pass the fields of a record one by one"
    )


def _can_store(result: DType, *casts: DType) -> bool:
    return all(dtype == result or (is_number(result) and is_number(dtype)) for dtype in casts)


@planner
def _plan_result(function: functions.Function, dtype: DType, is_tensor: bool, *forms: Form) -> Call:
    """Plan a new result. The cache keeps the function, and so its compiled loop, alive."""
    stored = dtype if _can_store(function.dtype, dtype) else function.dtype
    loop = function.loop(stored, stored)
    call = plan_loop(loop.address, stored, not is_tensor, *forms, is_serial=loop.calls_python)
    return call if stored == dtype else Call(lambda *arrays: converted(call.run(*arrays), dtype))


@overload
def elementwise(
    f: Callable[..., Any],
    first: Tensor,
    /,
    *others: ArrayLike,
    out: None = None,
    dtype: DTypeLike | None = None,
) -> Tensor: ...
@overload
def elementwise(
    f: Callable[..., Any], *operands: ArrayLike, out: None = None, dtype: DTypeLike | None = None
) -> Array: ...
@overload
def elementwise(
    f: Callable[..., Any], *operands: ArrayLike, out: Out, dtype: DTypeLike | None = None
) -> Out: ...
def elementwise(
    f: Any, *operands: Any, out: Out | None = None, dtype: Any = None
) -> Out | Tensor | Array:
    """Apply a function of scalars to broadcast operands, in one threaded pass.

    Args:
        f: A plain or `@njit` function with one argument for each operand.
        operands: At most 63 arrays or numbers, of any layouts and numeric dtypes.
        out: Takes the result, and may overlap the operands. By default it is new: a C-ordered
            ndarray, or if an operand is a tensor, a tensor laid out as those of operators are.
        dtype: What the result is cast to. By default, the type that `f` returns.

    Raises:
        TypeError: Numba cannot compile `f`, or `out` cannot hold the result.
        ValueError: The operands do not broadcast, or `out` has another shape.

    >>> M = np.array([[1, 2], [3, 4]])
    >>> js.elementwise(lambda a, b: a - b, M, M.T).tolist()
    [[0, -1], [1, 0]]
    """
    if not callable(f):
        raise TypeError(f"f must be a function, got {type(f).__name__}")
    if not 0 < len(operands) < MAX_OPERANDS:
        raise TypeError(f"expected 1 to {MAX_OPERANDS - 1} operands, got {len(operands)}")
    arrays, forms, dtypes, is_tensor = [], [], [], False
    for number, data in enumerate(operands):
        array, form = operand(data, f"operand {number}")
        if not is_number(form.dtype):
            form = form_of(array := _operand(array, f"operand {number}"))
        is_tensor = is_tensor or isinstance(data, Tensor)
        arrays.append(array)
        forms.append(form)
        dtypes.append(form.dtype)
    function = functions.compiled(f, tuple(dtypes))
    dtype = function.dtype if dtype is None else fixed_size_dtype(dtype)
    if out is not None:
        shape = broadcast_shape([array.shape for array in arrays])
        # Unsigned operands are signed inside `f`, but may go back to where they came from.
        is_signed_here = dtype.kind == "i" and any(array.dtype.kind == "u" for array in arrays)
        target = checked_output(out, shape, _UINT8 if is_signed_here else dtype)
        is_distinct = not may_overlap_itself(shape, target.strides, target.itemsize)
        if is_distinct and _can_store(function.dtype, dtype, target.dtype):
            loop, arrays = function.loop(dtype, target.dtype), apart(target, *arrays)
            run_pass(
                loop.address, target, arrays, may_fail=loop.may_fail, is_serial=loop.calls_python
            )
            return out
    result: Array = _plan_result(function, dtype, is_tensor, *forms).run(*arrays)
    if out is None:
        return Tensor._adopt(result) if is_tensor else result
    cast_into(target, result)
    return out
