"""Copies that convert. Numbers are cast in the same pass that moves them; the rest by NumPy."""

import functools
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.map import loops
from jitstride._memory.fresh import new_array
from jitstride._passes import float_errors
from jitstride._passes.copy.plan import may_overlap_itself
from jitstride._passes.map.run import run_pass
from jitstride._passes.moving import apart, copy_into, detached, gathered, overlaps

DType = np.dtype[Any]

PASS_FROM_ITEMS = 32 * 1024  # NumPy finishes fewer before a pass has started
# For contiguous operands, NumPy's loop is vectorised unless they are float16. A pass then needs so
# many times more items to pay.
_FLAT_FACTOR = 8
_BUFFERED_ITEMS = 8192


def is_number(dtype: DType) -> bool:
    """Return whether kernels can cast a dtype."""
    return dtype.kind in "biufc" and dtype.char in "?bhilqpBHILQPefdFD"


@functools.lru_cache(maxsize=256)
def chain(*dtypes: DType) -> str:
    """Return a series of casts as the string that `_kernels/map/loops.py` takes."""
    return " ".join(dtype.str for dtype in dtypes)


def _is_worth_a_pass(size: int, is_flat: bool, *dtypes: DType) -> bool:
    if size < PASS_FROM_ITEMS or not all(map(is_number, dtypes)):
        return False
    if size < _FLAT_FACTOR * PASS_FROM_ITEMS and is_flat and all(d.char != "e" for d in dtypes):
        return False
    return not float_errors.may_raise()


def suits_a_pass(target: Array, *operands: Array, effort: int = 1) -> bool:
    """Return whether a pass can, and should, take the place of a NumPy call that fills `target`.

    `effort` is how many times longer the call takes than a copy.
    """
    is_dense = target.flags.forc
    is_flat = effort == 1 and all(
        (is_dense and (operand.strides == target.strides or not any(operand.strides)))
        or (
            target.flags.c_contiguous and operand.flags.c_contiguous and operand.size == target.size
        )
        for operand in operands
    )
    dtypes = [array.dtype for array in (target, *operands)]
    return _is_worth_a_pass(target.size, is_flat, *dtypes) and (
        is_dense or not may_overlap_itself(target.shape, target.strides, target.itemsize)
    )


def _try_cast(source: Array, dtype: DType) -> None:
    """Raise whatever casting would, a buffer at a time."""
    flags: Any = ["buffered", "external_loop", "zerosize_ok"]
    for piece in np.nditer(source, flags, buffersize=_BUFFERED_ITEMS):
        np.asarray(piece).astype(dtype)


def _may_fail(*dtypes: DType) -> bool:
    """Return whether a cast can fail for some values only, as parsing does."""
    return float_errors.may_raise() or any(dtype.kind in "SU" or dtype.names for dtype in dtypes)


def _cast_by_pass(target: Array, source: Array, where: Array | None, is_fresh: bool) -> None:
    if source.dtype.kind == "c":
        np.empty(0, source.dtype).astype(target.dtype)  # warns if imaginary parts are dropped
    kept = chain(target.dtype)
    loads, operands = chain(source.dtype, target.dtype), [source]
    if where is None:
        loop = loops.loop_address(loops.same, loads, kept)
    else:
        loop = loops.masked_loop_address(loads, kept, source.itemsize)
        operands.append(where)
    operands, is_masked = apart(target, *operands), where is not None
    flags = run_pass(
        loop, target, operands, is_fresh=is_fresh, is_watched=True, is_masked=is_masked
    )
    reported = float_errors.INVALID if target.dtype.kind in "iu" else float_errors.OVERFLOW
    float_errors.report("cast", flags & reported)


def cast_into(target: Array, source: Array, where: Array | None = None) -> None:
    """Cast an array of the target's shape. Nothing is written unless all of it can be."""
    if where is None and source.dtype == target.dtype:
        copy_into(target, source)
    elif suits_a_pass(target, source):
        _cast_by_pass(target, source, where, is_fresh=False)
    else:
        if source.dtype != target.dtype and _may_fail(source.dtype, target.dtype):
            _try_cast(source if where is None else source[where], target.dtype)
        source = detached(source) if overlaps(target, source) else source
        if where is not None and overlaps(target, where):
            where = detached(where)
        np.copyto(target, source, "unsafe", True if where is None else where)


def converted(source: Array, dtype: DType, *, recycles: bool = False) -> Array:
    """Return a C-contiguous copy in a dtype."""
    if source.dtype == dtype:
        return gathered(source, recycles=recycles)
    if not _is_worth_a_pass(source.size, source.flags.c_contiguous, source.dtype, dtype):
        return source.astype(dtype, order="C")
    target = new_array(source.shape, dtype, recycles=recycles)
    _cast_by_pass(target, source, None, is_fresh=True)
    return target
