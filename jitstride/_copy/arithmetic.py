"""Scaled sums and conjugates, in one pass over any layouts."""

from typing import Any

import numpy as np

from jitstride._copy.casting import PASS_FROM_ITEMS, DType, chain, is_number
from jitstride._copy.fresh import new_array
from jitstride._copy.moving import apart
from jitstride._copy.passes import run_pass
from jitstride._kernels import Array
from jitstride._kernels.copy import loops


def _computed_in(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype.char == "e" else dtype


def scale_and_add(a: Any, x: Array, b: Any, y: Array, dtype: DType) -> None:
    """Set `y = a * x + b * y`, computed in `dtype`. A `b` of 0 and an `a` of 1 are not applied."""
    wide = _computed_in(dtype)
    operands = [x] if a == 1 else [np.asarray(a), x]
    if b != 0:
        operands += np.asarray(b), y
    function = (loops.same, loops.times, loops.plus_multiple, loops.sum_of_multiples)[
        len(operands) - 1
    ]
    loads = (chain(v.dtype, wide) if v is x or v is y else chain(v.dtype) for v in operands)
    loop = loops.loop_address(function, ",".join(loads), chain(wide, y.dtype))
    run_pass(loop, y, apart(y, *operands))


def conjugated(source: Array, dtype: DType) -> Array:
    """Return the conjugates of complex numbers, C-contiguous."""
    if source.size < PASS_FROM_ITEMS or not is_number(dtype):
        return np.conjugate(source, out=np.empty(source.shape, dtype))
    loop = loops.loop_address(np.conjugate, chain(source.dtype), chain(dtype))
    run_pass(loop, result := new_array(source.shape, dtype), [source], is_fresh=True)
    return result
