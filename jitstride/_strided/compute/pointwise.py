"""Ufuncs with NumPy's values and PyTorch's layouts: large ones in a tiled pass on all threads.

An operand is a plain ndarray or a number. Results are dense, so `ravel("K")` is a view of them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitstride._dtypes import DType, raw_items
from jitstride._kernels import Array
from jitstride._kernels.map import loops
from jitstride._memory.fresh import new_array
from jitstride._passes import converted, copy_into, gathered
from jitstride._passes.axes import broadcast_strides
from jitstride._passes.casting import PASS_FROM_ITEMS, chain, is_number, suits_a_pass
from jitstride._passes.float_errors import UMATH
from jitstride._passes.map.run import run_pass
from jitstride._passes.moving import apart
from jitstride._passes.ufuncs import InnerLoop, find_loop, run_ufunc
from jitstride._runtime.machine import require_memory
from jitstride._strided.layout import Ints, broadcast_shape, dense_strides, fastest_first

_WEAK = int, float, complex  # these take the dtype of the arrays beside them
_SPECIAL_POWERS = {(int, 2): np.square, (float, 0.5): np.sqrt, (int, -1): np.reciprocal}


class _Result(NamedTuple):
    shape: Ints
    size: int
    strides: Ints  # in items
    is_row_major: bool


@functools.lru_cache(maxsize=1024)
def _result(*layouts: tuple[Ints, Ints]) -> _Result:
    shape = broadcast_shape([own for own, _ in layouts] or [()])
    steps = [broadcast_strides(*layout, len(shape)) for layout in layouts]
    order = [dim for dim in fastest_first(shape, *steps) if shape[dim] > 1]
    is_row_major = 0 in shape or order == sorted(order, reverse=True)
    order += [dim for dim, extent in enumerate(shape) if extent < 2]
    strides = dense_strides(shape, reversed(range(len(shape))) if is_row_major else order)
    return _Result(shape, math.prod(shape), strides, is_row_major)


def _result_of(operands: Sequence[Any], is_row_major: bool = False) -> _Result:
    result = _result(*[(a.shape, a.strides) for a in operands if type(a) is np.ndarray])
    return result._replace(is_row_major=True) if is_row_major else result


@functools.lru_cache(maxsize=1024)
def _in_bytes(strides: Ints, itemsize: int) -> Ints:
    return tuple([stride * itemsize for stride in strides])


def _allocate(result: _Result, dtype: DType) -> Array:
    require_memory(result.size * dtype.itemsize, f"a result of shape {result.shape}")
    memory = new_array(result.shape, dtype, recycles=True)
    if result.is_row_major:
        return memory
    return np.ndarray(result.shape, dtype, memory, 0, _in_bytes(result.strides, dtype.itemsize))


def new_result(operands: Sequence[Any], dtype: DType, is_row_major: bool = False) -> Array:
    """Return an uninitialised array of the operands' broadcast shape, with their order of axes."""
    return _allocate(_result_of(operands, is_row_major), dtype)


def _laid_out(values: Any, result: _Result) -> Any:
    """Return what NumPy computed, moved if NumPy chose another order of axes."""
    values = np.asarray(values)
    if result.is_row_major:
        return values if values.flags.c_contiguous else gathered(values)
    if (strides := _in_bytes(result.strides, values.itemsize)) == values.strides:
        return values
    if result.size < PASS_FROM_ITEMS:
        (moved := np.ndarray(result.shape, values.dtype, None, 0, strides))[...] = values
        return moved
    dims = zip(result.shape, strides, values.strides, strict=True)
    if all(wanted == stride or extent == 1 for extent, wanted, stride in dims):
        return values
    copy_into(moved := _allocate(result, values.dtype), values)
    return moved


def _find(ufunc: np.ufunc, operands: Sequence[Any]) -> tuple[InnerLoop, list[Array]] | None:
    """Return a loop that workers can run, with the operands as arrays; None leaves it to NumPy."""
    if ufunc is np.power:
        base, exponent = operands
        if type(base) is np.ndarray and base.dtype.kind in "fc" and type(exponent) in _WEAK:
            special = _SPECIAL_POWERS.get((type(exponent), exponent))  # as `**` has them
            ufunc, operands = (special, [base]) if special else (ufunc, operands)
    try:
        arrays = [
            np.asarray(x, np.result_type(*operands) if type(x) in _WEAK else None) for x in operands
        ]
        loop = find_loop(ufunc, *[array.dtype for array in arrays])
    except (TypeError, OverflowError):
        return None
    may_raise = ufunc is np.power and loop.result_dtype.kind in "iu"  # for a negative exponent
    if may_raise and (arrays[0].dtype.kind == "b" or arrays[1].size > 1 or arrays[1] < 0):
        return None
    return (loop, arrays) if loop.function else None


def apply(
    ufunc: np.ufunc, in_numpy: Callable[..., Any], *operands: Any, is_row_major: bool = False
) -> Array:
    """Return `in_numpy(*operands)`, a call that comes down to this ufunc."""
    result = _result_of(operands, is_row_major)
    if result.size >= PASS_FROM_ITEMS and (found := _find(ufunc, operands)):
        loop, arrays = found
        target = _allocate(result, loop.result_dtype)
        if suits_a_pass(target, *arrays, effort=loop.effort):
            run_ufunc(loop, target, arrays, is_fresh=True)
            return target
        del target
    return _laid_out(in_numpy(*operands), result)


def update(ufunc: np.ufunc, in_numpy: Callable[..., Any], target: Array, *others: Any) -> None:
    """Do `in_numpy(target, *others)`, which comes down to this ufunc with `out=target`."""
    operands = target, *others
    is_large = target.size >= PASS_FROM_ITEMS and target.flags.writeable
    fits = is_large and _result_of(operands).shape == target.shape
    if fits and (found := _find(ufunc, operands)):
        loop, arrays = found
        can_hold = np.can_cast(loop.result_dtype, target.dtype, "same_kind")
        if can_hold and suits_a_pass(target, *arrays, effort=loop.effort):
            run_ufunc(loop, target, [target, *apart(target, *arrays[1:])], is_fresh=False)
            return
    in_numpy(*operands)


def clamp(values: Array, least: Any, most: Any) -> Array:
    """Return `np.clip(values, least, most)`. One of the bounds may be None."""
    if most is None:
        return apply(np.maximum, lambda x, low: np.clip(x, low, None), values, least)
    if least is None:
        return apply(np.minimum, lambda x, high: np.clip(x, None, high), values, most)
    return apply(UMATH.clip, np.clip, values, least, most)


def where(condition: Array, chosen: Any, other: Any, is_row_major: bool = False) -> Array:
    """Return `np.where(condition, chosen, other)` for a boolean condition."""
    result = _result_of((condition, chosen, other), is_row_major)
    dtype = np.result_type(chosen, other)
    # NumPy's own would wrap an integer that does not fit.
    choices = [np.asarray(x, dtype if type(x) in _WEAK else None) for x in (chosen, other)]
    if result.size < PASS_FROM_ITEMS or not is_number(dtype):
        return _laid_out(np.where(condition, *choices), result)
    target = _allocate(result, dtype)
    choices = [x if x.dtype == dtype else converted(x, dtype) for x in choices]
    bits = chain(raw_items(target).dtype)
    loop = loops.loop_address(loops.choice, f"?,{bits},{bits}", bits)
    run_pass(loop, target, [condition, *choices], is_fresh=True)
    return target
