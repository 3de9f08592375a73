"""Checked products of an operator with dense arrays: shapes, dtypes, `out` and scaling."""

from typing import Any

import numpy as np

from jitstride._arrays import as_ndarray, checked_output, checked_scalar, for_kernel
from jitstride._dtypes import (
    DType,
    accumulator_dtype,
    is_neutral,
    kernel_scalars,
    scaled,
    value_dtype,
)
from jitstride._kernels import Array
from jitstride._operators.operator import Operator
from jitstride._passes.forms import planner
from jitstride._strided.copying import assign
from jitstride._strided.protocols import ArrayProtocols

_SCALED_IN_KERNELS = frozenset(map(np.dtype, "fdFD"))


def like(operand: Any, result: Array) -> Any:
    """Return a dense result as a Tensor for a Tensor operand, and else as it is."""
    return operand._adopt(result) if isinstance(operand, ArrayProtocols) else result


@planner
def _with_factor(dtype: DType, factor: type[Any]) -> DType:
    """Return the dtype of an array times a number of some type."""
    return np.result_type(dtype, factor(1))


def _run(operator: Operator, x: Array, y: Array, alpha: Any, beta: Any) -> None:
    if x.ndim == 1:
        operator.apply(x, y, alpha, beta)
    elif x.shape[1] == 1:
        operator.apply(x[:, 0], y[:, 0], alpha, beta)
    else:
        operator.apply_block(x, y, alpha, beta)


def product(operator: Operator, x: Array, out: Any = None, alpha: Any = 1, beta: Any = 0) -> Array:
    """Return the ndarray that holds `alpha * A @ x + beta * out`."""
    rows, cols = operator.shape
    if not 1 <= x.ndim <= 2 or len(x) != cols:
        raise ValueError(
            f"cannot multiply a ({rows}, {cols}) matrix by an operand of shape {x.shape}: "
            f"expected ({cols},) or ({cols}, k)"
        )
    result_dtype = dtype = operator.dtype
    if x.dtype is not dtype:
        result_dtype = dtype = np.promote_types(dtype, value_dtype(x.dtype, "the dense operand"))
    summed_in, shape = accumulator_dtype(dtype), (rows, *x.shape[1:])
    if (
        out is None
        and type(alpha) is type(beta) is int
        and alpha == 1
        and not beta
        and summed_in is dtype
    ):
        if (result := np.empty(shape, dtype)).size:
            _run(operator, for_kernel(x, dtype), result, 1.0, 0.0)
        return result
    if not is_neutral(alpha):
        result_dtype = _with_factor(dtype, type(alpha := checked_scalar(alpha, "alpha")))
    if (beta := checked_scalar(beta, "beta")) != 0:
        if out is None:
            raise ValueError(f"beta is {beta}, so `out` must be given to be scaled and added")
        result_dtype = result_dtype if is_neutral(beta) else _with_factor(result_dtype, type(beta))
    target = (
        np.empty(shape, result_dtype) if out is None else checked_output(out, shape, result_dtype)
    )
    if 0 in shape[1:]:
        return target

    x, is_scaled = for_kernel(x, summed_in), not is_neutral(alpha) or beta != 0
    is_direct = result_dtype == summed_in and (not is_scaled or dtype in _SCALED_IN_KERNELS)
    if is_direct and out is not None:
        is_direct = target.dtype == summed_in and target.flags.carray
        is_direct = is_direct and not np.may_share_memory(target, x) and not operator.reads(target)
    if is_direct:
        a, b = kernel_scalars(dtype, alpha, beta) if is_scaled else (1.0, 0.0)
        _run(operator, x, target, a, b)
        return target
    _run(operator, x, y := np.empty(shape, summed_in), 1.0, 0.0)
    y = scaled(alpha, y)
    if beta != 0:
        y = y + scaled(beta, target.astype(accumulator_dtype(target.dtype), copy=False))
    elif result_dtype.char == "e":
        y = y.astype(result_dtype)
    assign(target, y)
    return target


def times_vector(operator: Operator, x: Any, out: Any, alpha: Any, beta: Any) -> Any:
    """Return what `mv` does."""
    array = as_ndarray(x, "x")
    if array.ndim == 2 and array.shape[1] != 1:
        raise ValueError(f"x has shape {array.shape}, expected (n,) or (n, 1): use mm for blocks")
    result = product(operator, array, out, alpha, beta)
    return like(x, result) if out is None else out


def times_block(operator: Operator, x: Any, out: Any, alpha: Any, beta: Any) -> Any:
    """Return what `mm` does for a dense operand."""
    array = as_ndarray(x, "x")
    if array.ndim != 2:
        raise ValueError(f"x has shape {array.shape}, expected (n, k): use mv for vectors")
    result = product(operator, array, out, alpha, beta)
    return like(x, result) if out is None else out
