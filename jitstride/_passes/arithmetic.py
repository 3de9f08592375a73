"""Scaled sums and conjugates, in one pass over any layouts."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from jitstride._kernels import Array
from jitstride._kernels.copy.accumulate import BAND, CHUNK, EXTENT, accumulate_bands
from jitstride._kernels.map import loops
from jitstride._memory.fresh import new_array
from jitstride._passes.axes import ascending, fused
from jitstride._passes.casting import chain
from jitstride._passes.choice import PASS_FROM_ITEMS, is_number
from jitstride._passes.forms import DType
from jitstride._passes.map.plan import evened
from jitstride._passes.map.run import run_pass
from jitstride._passes.moving import apart
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for


def _computed_in(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype.char == "e" else dtype


_BAND_COLUMNS = 16, 64  # least and most


def _span(array: Array) -> Array:
    last = sum(
        (extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)
    )
    return as_strided(array, (last // array.itemsize + 1,), (array.itemsize,))


def _band_axes(x: Array, y: Array) -> Array | None:
    """Return the table for `accumulate_bands`, if that suits the layouts."""
    size = y.itemsize
    if x.shape != y.shape or y.size < PASS_FROM_ITEMS or not (x.flags.aligned and y.flags.aligned):
        return None
    if any(stride <= 0 or stride % size for stride in x.strides + y.strides):
        return None
    cols, *others = fused(ascending(y.shape, (y.strides, x.strides), 0)[0], 0)
    others.sort(key=lambda axis: axis.strides[1])
    if not others or (cols.strides[0], others[0].strides[1]) != (size, size):
        return None
    if cols.extent < _BAND_COLUMNS[0] or others[0].extent < BAND:
        return None
    axes = others[0], cols, *others[1:]
    table = np.array([(n, 1, in_y // size, in_x // size) for n, (in_y, in_x) in axes], np.intp)
    table[:2, CHUNK] = BAND, evened(cols.extent, _BAND_COLUMNS[1])
    return table


def scale_and_add(a: Any, x: Array, b: Any, y: Array, dtype: DType) -> None:
    """Set `y = a * x + b * y`, computed in `dtype`. A `b` of 0 and an `a` of 1 are not applied."""
    (x,), wide = apart(y, x), _computed_in(dtype)
    is_wide = b != 0 and x.dtype == y.dtype == dtype and dtype.char == "D"
    if is_wide and (axes := _band_axes(x, y)) is not None:
        bands = int((-(-axes[:, EXTENT] // axes[:, CHUNK])).prod())
        tasks = min(bands, tasks_for(2 * y.nbytes // BYTES_PER_WORK))
        accumulate_bands(tasks, axes, bands, a, _span(x), b, _span(y))
        return
    operands = [x] if a == 1 else [np.asarray(a), x]
    if b != 0:
        operands += np.asarray(b), y
    function = (loops.same, loops.times, loops.plus_multiple, loops.sum_of_multiples)[
        len(operands) - 1
    ]
    loads = (chain(v.dtype, wide) if v is x or v is y else chain(v.dtype) for v in operands)
    loop = loops.loop_address(function, ",".join(loads), chain(wide, y.dtype))
    run_pass(loop, y, operands)


def conjugated(source: Array, dtype: DType, *, recycles: bool = False) -> Array:
    """Return the conjugates of complex numbers, C-contiguous."""
    if source.size < PASS_FROM_ITEMS or not is_number(dtype):
        return np.conjugate(source, out=np.empty(source.shape, dtype))
    loop = loops.loop_address(np.conjugate, chain(source.dtype), chain(dtype))
    run_pass(
        loop, result := new_array(source.shape, dtype, recycles=recycles), [source], is_fresh=True
    )
    return result
