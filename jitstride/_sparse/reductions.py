"""The arguments and the shapes of reductions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from jitstride._dtypes import real_dtype, sum_dtype, value_dtype
from jitstride._entries import reduce
from jitstride._entries.entries import Entries
from jitstride._kernels import Array
from jitstride._memory.fresh import new_array
from jitstride._passes import gathered
from jitstride._strided.copying import copyto
from jitstride._strided.creation import as_tensor

Axis = int | tuple[int, ...] | None
_FLAGS, _FLAGS_OR_INTEGERS = (bool, np.bool_), (bool, np.bool_, int, np.integer)


def _axes(axis: Any) -> tuple[int, ...]:
    if axis is None or (type(axis) is int and 0 <= axis < 2):
        return (0, 1) if axis is None else (axis,)
    axes = normalize_axis_tuple(axis, 2)
    if not axes:
        raise ValueError("axis is empty, expected 0, 1, both or None")
    return axes


def one_axis(axis: Axis, dim: Axis) -> Axis:
    """Return the axis that was given under either of its names."""
    if axis is not None and dim is not None:
        raise TypeError("give either axis or dim, not both")
    return dim if axis is None else axis


def reduced(
    reduction: Callable[..., Array],
    matrix: Entries,
    axis: Axis,
    keepdims: bool | None,
    out: Any,
    *options: Any,
) -> Any:
    """Run a reduction. One axis is kept unless `keepdims` is False; both, only if it is True."""
    axes = _axes(axis)
    # NumPy has `dtype` in this place, and `var` might be given `ddof`. `sum` always took 0 and 1.
    kinds = _FLAGS_OR_INTEGERS if reduction is reduce.sums else _FLAGS
    if keepdims is not None and not isinstance(keepdims, kinds):
        raise TypeError(f"keepdims is {keepdims!r}, expected True or False: name other arguments")
    result: Any
    if len(axes) == 2:
        result = reduction(matrix, None, *options)
        result = result.reshape(1, 1) if keepdims else result[0]
    else:
        result = reduction(matrix, axes[0], *options)
        if keepdims or keepdims is None:
            result = result[:, None] if axes[0] else result[None]
    return result if out is None else _delivered(result, out)


def sums_with_dense_dims(
    matrix: Entries, axis: Axis, keepdims: bool | None, out: Any, dtype: Any
) -> Any:
    """Return `sum` for values of shape (nnz, ...): that of one matrix for each trailing index."""
    dense = matrix.values.shape[1:]
    shape = (*matrix.shape, *dense)
    axes = normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape))
    if not (sparse := [a for a in axes if a < 2]):
        raise ValueError(f"axis is {axis}: a sum over dense dimensions must include axis 0 or 1")
    kept = [1 if a in sparse else shape[a] for a in (0, 1)]
    result = new_array((*kept, math.prod(dense)), dtype or sum_dtype(matrix.dtype))
    line = sparse[0] if len(sparse) == 1 else None
    for k, values in enumerate(gathered(matrix.values.reshape(matrix.nnz, math.prod(dense)).T)):
        copyto(result[..., k], reduce.sums(matrix.with_values(values), line, dtype).reshape(kept))
    result = result.reshape(*kept, *dense)
    if others := tuple(a for a in axes if a > 1):
        result = as_tensor(result).sum(others, keepdim=True, dtype=result.dtype).numpy()
    is_kept = len(axes) == 1 if keepdims is None else keepdims
    return _delivered(result if is_kept else result.squeeze(axes)[()], out)


def _delivered(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if np.shape(out) != result.shape:
        raise ValueError(f"out has shape {np.shape(out)}, expected {result.shape}")
    copyto(out, result)
    return out


def optional_dtype(dtype: Any) -> Any:
    """Return a `dtype=` argument as kernels can take it, or None."""
    return None if dtype is None else value_dtype(dtype, "the result")


def norm(matrix: Entries, order: Any, axis: Axis) -> Any:
    """Return a matrix norm, or the vector norm of each row or column."""
    axes, dtype = _axes(axis), real_dtype(matrix.dtype)
    if len(axes) == 1:
        if isinstance(order, str):
            raise ValueError(f"ord is {order!r}, but a vector norm takes a number")
        norms = reduce.vector_norms(matrix, axes[0], 2.0 if order is None else float(order))
        return norms.astype(dtype, copy=False)
    if order in (None, "fro", "f"):
        return dtype.type(reduce.vector_norms(matrix, None, 2).item())
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError(
            f"ord is {order!r}, expected None, 'fro', 1, -1, inf or -inf. For singular values, "
            "pass the matrix to jitstride.linalg.svds"
        )
    sums = reduce.vector_norms(matrix, axes[abs(order) != 1], 1)
    return dtype.type(sums.max(initial=0) if order > 0 else sums.min())
