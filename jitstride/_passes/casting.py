"""Copies that convert. Numbers are cast in the same pass that moves them; the rest by NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.map import loops
from jitstride._memory.fresh import new_array
from jitstride._passes import float_errors
from jitstride._passes.choice import SLOW_FROM_ITEMS, is_number, suits_a_pass
from jitstride._passes.copy.plan import may_overlap_itself
from jitstride._passes.forms import DType, Form, form_of, planner
from jitstride._passes.map.run import Launch, run_pass
from jitstride._passes.moving import apart, copy_into, detached, gathered, is_numpys_move

_BUFFERED_ITEMS = 8192
_MASKED_EFFORT = 64  # NumPy branches on each item of a mask


@functools.lru_cache(maxsize=256)
def chain(*dtypes: DType) -> str:
    """Return a series of casts as the string that `_kernels/map/loops.py` takes."""
    return " ".join(dtype.str for dtype in dtypes)


@planner
def suits_a_cast(target: Form, source: Form, effort: int = 1) -> bool:
    """Return whether a pass should cast one array into another."""
    overlaps_itself = may_overlap_itself(target.shape, target.strides, target.dtype.itemsize)
    return suits_a_pass(target, source, effort=effort) and not overlaps_itself


def _is_cast_by_pass(target: Array, source: Array, is_masked: bool) -> bool:
    if target.size < SLOW_FROM_ITEMS:
        return False
    return suits_a_cast(form_of(target), form_of(source), _MASKED_EFFORT if is_masked else 1)


def is_numpys_copy(target: Form, source: Form) -> bool:
    """Return whether NumPy's plain assignment is the best way to copy or cast numbers."""
    if not (is_number(target.dtype) and is_number(source.dtype)):
        return False
    return (
        is_numpys_move(target, source)
        if target.dtype == source.dtype
        else not suits_a_cast(target, source)
    )


def _try_cast(source: Array, dtype: DType) -> None:
    """Raise whatever casting would, a buffer at a time."""
    flags: Any = ["buffered", "external_loop", "zerosize_ok"]
    for piece in np.nditer(source, flags, buffersize=_BUFFERED_ITEMS):
        np.asarray(piece).astype(dtype)


def _may_fail(source: DType, target: DType) -> bool:
    """Return whether a cast can fail for some values only, as parsing does."""
    is_parsed = source.kind in "SU" or target.kind in "SU" or source.names or target.names
    return bool(is_parsed) or float_errors.may_raise()


def _report(flags: int, dtype: DType) -> None:
    reported = float_errors.INVALID if dtype.kind in "iu" else float_errors.OVERFLOW
    float_errors.report("cast", flags & reported)


def _warn_of_lost_parts(source: DType, target: DType) -> None:
    if source.kind == "c" != target.kind:
        np.empty(0, source).astype(target)


def _cast_by_pass(target: Array, source: Array, where: Array | None) -> None:
    _warn_of_lost_parts(source.dtype, target.dtype)
    kept = chain(target.dtype)
    loads, operands = chain(source.dtype, target.dtype), [source]
    if where is None:
        loop = loops.loop_address(loops.same, loads, kept)
    else:
        loop = loops.masked_loop_address(loads, kept, source.itemsize)
        operands.append(where)
    operands, is_masked = apart(target, *operands), where is not None
    if flags := run_pass(loop, target, operands, is_watched=True, is_masked=is_masked):
        _report(flags, target.dtype)


@planner
def plan_cast(target: Form, source: Form) -> Callable[[Array, Array], None]:
    """Plan `cast_into` for a new array of another dtype."""
    if not suits_a_cast(target, source):
        return functools.partial(np.copyto, casting="unsafe")
    launch, dtype = Launch([target, source]), target.dtype
    loop = loops.loop_address(loops.same, chain(source.dtype, dtype), chain(dtype))

    def cast(fresh: Array, items: Array) -> None:
        _warn_of_lost_parts(source.dtype, dtype)
        if flags := launch.run(loop, (fresh, items), True):
            _report(flags, dtype)

    return cast


def cast_into(target: Array, source: Array, where: Array | None = None) -> None:
    """Cast an array that broadcasts to the target. Nothing is written unless all of it can be."""
    if where is None and source.dtype == target.dtype:
        copy_into(target, source)
    elif _is_cast_by_pass(target, source, where is not None) and not float_errors.may_raise():
        _cast_by_pass(target, source, where)
    else:
        if source.dtype != target.dtype and _may_fail(source.dtype, target.dtype):
            chosen = source if where is None else np.broadcast_to(source, where.shape)[where]
            _try_cast(chosen, target.dtype)
        source = detached(source) if np.may_share_memory(target, source) else source
        if where is not None and np.may_share_memory(target, where):
            where = detached(where)
        np.copyto(target, source, "unsafe", True if where is None else where)


def converted(source: Array, dtype: DType, *, recycles: bool = False) -> Array:
    """Return a C-contiguous copy in a dtype."""
    if source.dtype == dtype:
        return gathered(source, recycles=recycles)
    if source.size < SLOW_FROM_ITEMS or not is_number(dtype):
        return source.astype(dtype, order="C")
    target = new_array(source.shape, dtype, recycles=recycles)
    plan_cast(form_of(target), form_of(source))(target, source)
    return target
