"""Plan once, and call many times.

An array's *form* is all that a plan may depend on: its dtype, shape, strides and flags, but not its
address or its values. Equal forms are one object, so a form is a key that hashes at once. A
*planner* is a cached function from forms and options to a `Call`, which takes the arrays
themselves. All checks that the forms can answer are made by the planner, and so only once.

The caches are bounded, hold no arrays of users, and take no lock that a fork could leave held.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from jitstride._kernels import Array
from jitstride._memory.fresh import LARGE_BYTES, new_result_array

Ints = tuple[int, ...]
DType = np.dtype[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_PLANS_KEPT = 512  # by each planner
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400  # NumPy's bits
_FLAGS = _C_CONTIGUOUS | _ALIGNED | _WRITEABLE
_planners: list[Any] = []


class Form:
    """Use `form_of` or `new_form`, which return the same object for equal forms."""

    __slots__ = ("dtype", "is_aligned", "is_row_major", "is_writable", "shape", "size", "strides")

    def __init__(self, dtype: DType, shape: Ints, strides: Ints, flags: int) -> None:
        self.dtype, self.shape, self.strides, self.size = dtype, shape, strides, math.prod(shape)
        self.is_row_major = bool(flags & _C_CONTIGUOUS)
        self.is_aligned, self.is_writable = bool(flags & _ALIGNED), bool(flags & _WRITEABLE)

    @property
    def nbytes(self) -> int:
        """The bytes of all items."""
        return self.size * self.dtype.itemsize


_interned = functools.lru_cache(maxsize=4 * _PLANS_KEPT, typed=True)(Form)


def form_of(array: Array) -> Form:
    """Return an array's form."""
    return _interned(array.dtype, array.shape, array.strides, array.flags.num & _FLAGS)


def new_form(dtype: DType, shape: Ints, strides: Ints | None = None) -> Form:
    """Return the form of an array that is yet to be allocated; by default, a C-contiguous one."""
    own = tuple(dtype.itemsize * math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
    strides = own if strides is None else strides
    return _interned(dtype, shape, strides, _FLAGS - _C_CONTIGUOUS * (strides != own))


def allocator(form: Form) -> Callable[[], Array]:
    """Return a function that makes results of a form without gaps. Large ones are recycled."""
    shape, dtype, strides = form.shape, form.dtype, form.strides
    if form.nbytes < LARGE_BYTES:
        if form.is_row_major:
            return functools.partial(np.empty, shape, dtype)
        return lambda: np.ndarray(shape, dtype, None, 0, strides)
    allocate = functools.partial(new_result_array, shape, dtype, True)
    return (
        allocate if form.is_row_major else lambda: np.ndarray(shape, dtype, allocate(), 0, strides)
    )


class Call:
    """`run(*arrays)` does an operation.

    All its results have one form. Its caller may note that in `form`, and what follows from it in
    `layout`.
    """

    __slots__ = ("form", "layout", "run")

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run
        self.form: Form | None = None
        self.layout: Any = None


def planned_on_first_run(plan: Callable[..., Callable[..., Any]]) -> Call:
    """Return a call whose plan is easier to make from arrays than from their forms.

    `plan(*arrays)` returns the function to run. It must not keep them, or read their items.
    """

    def run(*arrays: Any) -> Any:
        call.run = function = plan(*arrays)
        return function(*arrays)

    call = Call(run)
    return call


def by_numpy(function: Callable[..., Any], finish: Callable[[Any], Array]) -> Call:
    """Return the call `finish(function(*arrays))`, where `finish` mends a dtype or a layout.

    Those follow from the forms. So once it has had nothing to mend, the call is NumPy's alone.
    """

    def run(*arrays: Any) -> Array:
        if (result := finish(raw := function(*arrays))) is raw:
            call.run = function
        return result

    call = Call(run)
    return call


def planner(function: Function) -> Function:
    """Cache a function of forms and of immutable options. `1`, `1.0` and `True` are told apart."""
    cached: Any = functools.lru_cache(maxsize=_PLANS_KEPT, typed=True)(function)
    _planners.append(cached)
    return cached


def forget_plans() -> None:
    """Empty all planners' caches, as a test must that changes a threshold."""
    for cached in _planners:
        cached.cache_clear()
