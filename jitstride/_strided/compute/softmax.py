"""The softmax along one dimension."""

import operator

import numpy as np

from jitstride._dtypes import (
    FLOAT32,
)
from jitstride._kernels import Array
from jitstride._kernels.softmax import softmax_of_rows
from jitstride._passes import converted
from jitstride._passes.forms import Call, Form, allocator, form_of, new_form, planner
from jitstride._passes.ufuncs import find_loop
from jitstride._runtime.machine import require_memory
from jitstride._runtime.threads import tasks_for
from jitstride._strided.compute import pointwise
from jitstride._strided.compute.extremes import plan_extreme
from jitstride._strided.compute.reducing import (
    ENGINE_FROM_ITEMS,
    native,
)
from jitstride._strided.compute.sums import plan_total

_CACHED_ITEMS, _FEW_ROWS = 2**15, 16


def softmax(x: Array, dim: int) -> Array:
    """Return `exp(x)` over its sums along a dimension, for real floats."""
    if not x.size:
        return np.empty(x.shape, native(x.dtype))
    if x.itemsize < 4:  # whose sum may overflow
        return converted(
            softmax(converted(x, FLOAT32, recycles=True), dim), native(x.dtype), recycles=True
        )
    if x.size >= ENGINE_FROM_ITEMS:  # before a long search for the maxima
        require_memory(x.nbytes, f"a result of shape {x.shape}")
    result: Array = _plan_softmax(form_of(x), dim).run(x)
    return result


def _plan_rows(x: Form) -> Call | None:
    """Plan the fused kernel, unless the rows are so few and long that threads must share each."""
    width, dtype, exp = x.shape[-1], x.dtype, find_loop(np.exp, x.dtype)
    is_plain = x.is_row_major and x.is_aligned and dtype.isnative and exp.function
    if not is_plain or (width > _CACHED_ITEMS and x.size < _FEW_ROWS * width):
        return None
    allocate = allocator(new_form(dtype, x.shape))

    def run(items: Array) -> Array:
        result, loop = allocate(), (exp.function, exp.data)
        softmax_of_rows(tasks_for(x.size), items.ravel(), width, loop, result.ravel())
        return result

    return Call(run)


@planner
def _plan_softmax(x: Form, dim: int) -> Call:
    if dim == len(x.shape) - 1 and (call := _plan_rows(x)):
        return call
    kept, dtype = (*(slice(None),) * dim, None), native(x.dtype)
    whole, shape = new_form(dtype, x.shape), (*x.shape[:dim], 1, *x.shape[dim + 1 :])
    largest, sums = plan_extreme(x, (dim,), False), plan_total(whole, (dim,), None)
    shifted = pointwise.plan(np.subtract, np.subtract, True, x, line := new_form(dtype, shape))
    exponentiate = pointwise.plan_update(np.exp, pointwise.in_place(np.exp), whole)
    divide = pointwise.plan_update(np.divide, operator.itruediv, whole, line)

    @np.errstate(all="ignore")
    def run(items: Array) -> Array:
        result: Array = shifted.run(items, largest.run(items)[kept])
        exponentiate.run(result)
        divide.run(result, sums.run(result)[kept])
        return result

    return Call(run)
