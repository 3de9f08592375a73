"""The strided copy between ndarrays of one dtype, which may broadcast and overlap."""

import functools
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.map import loops
from jitstride._memory.addresses import DATA_FIELD, address
from jitstride._memory.fresh import LARGE_BYTES, new_array, touched
from jitstride._passes.axes import broadcast_strides
from jitstride._passes.copy.plan import CopyPlan, plan_copy
from jitstride._passes.forms import Form
from jitstride._passes.map.run import run_pass
from jitstride._runtime.machine import PAGE_BYTES
from jitstride._runtime.threads import BYTES_PER_WORK, tasks_for

_PLANNED_FROM_BYTES = 8 * 1024  # NumPy finishes a smaller copy before a plan could be found
# On AMD, memcpy slows tenfold if the target lies just further into its page than the source.
_ALIASED_BYTES, _ALIASED_FROM_BYTES = 32, 16 * 1024
_MAPPED_BYTES = 128 * 1024
_OVERLAP_SEARCH_STEPS: Any = 100
_TWO_STEPS_FROM_BYTES = 1 << 20


def _run(plan: CopyPlan, target: Array, source: Array) -> None:
    if plan.detour is not None and target.nbytes >= _TWO_STEPS_FROM_BYTES:
        bits = f"u{target.itemsize}"
        run_pass(loops.loop_address(loops.same, bits, bits), target, [source], lead=plan.detour)
        return
    tasks = tasks_for(target.nbytes // BYTES_PER_WORK, per_thread=1)  # few share a fresh page
    plan.run(tasks, plan.table, id(target) + DATA_FIELD, id(source) + DATA_FIELD)


def _as_raw(array: Array) -> Array:
    """NumPy would skip the padding between the fields of a record."""
    return array.view((np.void, array.itemsize))


def is_numpys_move(target: Form, source: Form) -> bool:
    """Return whether `_move` would leave a copy to NumPy, wherever the two arrays may lie."""
    if (nbytes := target.nbytes) < _PLANNED_FROM_BYTES:
        return True
    strides = broadcast_strides(source.shape, source.strides, len(target.shape))
    if plan_copy(target.shape, target.strides, strides, target.dtype.itemsize):
        return False
    # Blocks of whole pages that are allocated in turn lie just a header apart in their pages.
    may_alias = nbytes >= _MAPPED_BYTES or not -nbytes % PAGE_BYTES > _ALIASED_BYTES
    return nbytes < _ALIASED_FROM_BYTES or source.size < target.size or not may_alias


def _move(target: Array, source: Array) -> None:
    plan = None
    if (nbytes := target.nbytes) >= _PLANNED_FROM_BYTES:
        shape, strides = target.shape, source.strides
        if source.shape != shape:
            strides = broadcast_strides(source.shape, strides, len(shape))
        layouts = shape, target.strides, strides, target.itemsize
        if not (plan := plan_copy(*layouts)) and nbytes >= _ALIASED_FROM_BYTES:
            distance = (address(target) - address(source)) % PAGE_BYTES
            plan = plan_copy(*layouts, is_forced=True) if 0 < distance < _ALIASED_BYTES else None
    if plan:
        _run(plan, target, source)
    elif target.dtype.names:
        _as_raw(target)[...] = _as_raw(source)
    else:
        target[...] = source


def gathered(source: Array, *, recycles: bool = False) -> Array:
    """Return a C-contiguous, bit-for-bit copy."""
    dtype = source.dtype
    if source.nbytes < _PLANNED_FROM_BYTES:
        return _as_raw(source).copy().view(dtype) if dtype.names else source.copy()
    target = new_array(source.shape, dtype, recycles=recycles)
    if target.nbytes >= LARGE_BYTES:
        plan = plan_copy(target.shape, target.strides, source.strides, target.itemsize)
        if plan and plan.is_scattered:
            touched(target)
    _move(target, source)
    return target


def detached(source: Array) -> Array:
    """Return a copy with the same shape, whose broadcast axes still have a stride of 0."""
    once: Any = (slice(None if stride else 1) for stride in source.strides)
    return np.broadcast_to(gathered(source[(*once, ...)]), source.shape)


def overlaps(first: Array, second: Array) -> bool:
    """Return whether two arrays have a byte in common; True if that is not quick to decide."""
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_SEARCH_STEPS)
    except np.exceptions.TooHardError:
        return True


def _is_same_view(first: Array, second: Array) -> bool:
    """Return whether each item of one array has the bytes of the other's item at that index."""
    layouts = ((a.shape, a.strides, a.itemsize, address(a)) for a in (first, second))
    return first is second or next(layouts) == next(layouts)


def apart(target: Array, *operands: Array) -> list[Array]:
    """Return operands that a pass can read while it writes the target.

    An operand that overlaps the target is copied, unless it is the very same view.
    """
    ready = [*operands]
    for i, operand in enumerate(operands):
        if (
            operand is not target
            and np.may_share_memory(target, operand)
            and overlaps(target, operand)
        ):
            ready[i] = target if _is_same_view(target, operand) else detached(operand)
    return ready


@functools.lru_cache(maxsize=64)
def _has_gaps(dtype: np.dtype[Any]) -> bool:
    """Return whether some byte of a record belongs to none of its fields."""
    if dtype.fields is None:
        return False
    covered = 0
    for field, start, *_ in sorted(dtype.fields.values(), key=lambda field: field[1]):
        if start > covered or _has_gaps(field.base):
            return True
        covered = max(covered, start + field.itemsize)
    return covered < dtype.itemsize


def copy_into(target: Array, source: Array) -> None:
    """Copy bit for bit, as if the whole source were read before the target is written."""
    if np.may_share_memory(target, source) and overlaps(target, source):
        if _is_same_view(target, source):
            return
        source = detached(source)
    if (names := target.dtype.names) is not None and _has_gaps(target.dtype):
        for name in names:  # in a view of some fields, the gaps hold the others
            copy_into(target[name], source[name])
        return
    _move(target, source)
